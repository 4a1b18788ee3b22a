"""What happens when a framework is not installed."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any

from ...model.errors import MemoryInteropError, missing_extra

Guard = AbstractContextManager[None]


class FrameworkMissing(MemoryInteropError, ImportError):
    """A native object was asked for, and its framework is not installed or is too old."""


def needs(what: str, extra: str) -> Guard:
    """Goes round the import of a framework, so that a failure names the extra."""
    return importing(missing_extra(what, extra))


@contextmanager
def importing(advice: str) -> Iterator[None]:
    try:
        yield
    except FrameworkMissing:
        raise
    except ImportError as error:
        raise FrameworkMissing(f"{advice} ({error})", name=error.name) from error


def lazy_exports(package: str, guard: Callable[[str], Guard], **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, for the classes that a framework's configuration names. `modules` has each one's."""

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with guard(name):
            return getattr(import_module(f"{package}.{modules[name]}"), name)

    return get
