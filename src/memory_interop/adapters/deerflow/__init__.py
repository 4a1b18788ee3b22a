"""DeerFlow. Its configuration names the classes of this module, and it builds them itself."""

from typing import TYPE_CHECKING, Any

from ..common.extras import BuiltInAdapter, lazy_exports
from ..common.spaces import USER_SPACE

if TYPE_CHECKING:
    from .manager import MemoryManager
    from .middleware import MemoryMiddleware
    from .storage import MemoryStorage

__all__ = ["DeerFlowAdapter", "MemoryManager", "MemoryMiddleware", "MemoryStorage"]


class DeerFlowAdapter(BuiltInAdapter):
    """A store for DeerFlow.

    Each method raises FrameworkMissing if the framework is not installed, and InvalidInput for a wrong argument.
    """

    framework = "deerflow"

    def run_event_store(self, *, space: str = USER_SPACE) -> Any:
        """Returns a `RunEventStore`. `space` is the template that names the space of each user's events."""
        from .event_store import RunEventStore

        return RunEventStore(self.store, space)

    @classmethod
    def install_advice(cls, feature: str) -> str:
        return (
            f"{feature} needs DeerFlow 2.1, which no extra can install. "
            "Install memory-interop into the environment of a DeerFlow checkout."
        )


__getattr__ = lazy_exports(
    DeerFlowAdapter, MemoryManager="manager", MemoryMiddleware="middleware", MemoryStorage="storage"
)
