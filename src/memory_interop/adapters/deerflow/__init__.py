"""DeerFlow. Its configuration names the classes of this module, and it builds them itself."""

from typing import TYPE_CHECKING, Any

from ..base import Adapter
from ..common.extras import Guard, importing, lazy_exports
from ..common.spaces import USER_SPACE

if TYPE_CHECKING:
    from .manager import MemoryManager
    from .middleware import MemoryMiddleware
    from .storage import MemoryStorage

__all__ = ["DeerFlowAdapter", "MemoryManager", "MemoryMiddleware", "MemoryStorage"]


class DeerFlowAdapter(Adapter):
    framework = "deerflow"

    def run_event_store(self, *, space: str = USER_SPACE) -> Any:
        """A `RunEventStore` that keeps each user's runs in the space that the template names."""
        with _needs_deerflow("RunEventStore"):
            from .event_store import RunEventStore
        return RunEventStore(self.store, space)


def _needs_deerflow(name: str) -> Guard:
    return importing(
        f"DeerFlow's {name} needs DeerFlow 2.1, which no extra can install. "
        "Install memory-interop into the environment of a DeerFlow checkout."
    )


__getattr__ = lazy_exports(
    __name__, _needs_deerflow, MemoryManager="manager", MemoryMiddleware="middleware", MemoryStorage="storage"
)
