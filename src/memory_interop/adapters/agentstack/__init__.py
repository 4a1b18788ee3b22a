"""An A2A extension for Agent Stack: an agent demands memory, and the caller fulfils what the user has granted."""

from ...model.errors import missing_extra
from ..common.extras import importing

with importing(missing_extra("The Agent Stack extension", "agentstack")):
    from .client import MemoryExtensionClient
    from .server import MemoryExtensionServer
    from .spec import MemoryDemand, MemoryExtensionParams, MemoryExtensionSpec, MemoryFulfillment

__all__ = [
    "MemoryDemand",
    "MemoryExtensionClient",
    "MemoryExtensionParams",
    "MemoryExtensionServer",
    "MemoryExtensionSpec",
    "MemoryFulfillment",
]
