"""An A2A extension for Agent Stack: an agent demands memory, and the caller fulfils what the user has granted."""

from ..common.extras import needs

with needs("The Agent Stack extension", "agentstack"):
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
