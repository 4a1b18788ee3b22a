"""Adapters import their framework only when it is used. A failed import names the extra to install."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ...model.errors import MemoryInteropError, missing_extra
from ..base import Adapter


class FrameworkMissing(MemoryInteropError, ImportError):
    """A native object was asked for, and its framework is not installed or is too old."""


@contextmanager
def importing(advice: str) -> Iterator[None]:
    """Turns an ImportError into FrameworkMissing. It is also a decorator."""
    try:
        yield
    except FrameworkMissing:
        raise
    except ImportError as error:
        raise FrameworkMissing(f"{advice} ({error})", name=error.name) from error


class BuiltInAdapter(Adapter):
    """Each method of a direct subclass imports the framework itself, and raises FrameworkMissing if that fails."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in list(vars(cls).items()):
            if BuiltInAdapter in cls.__bases__ and inspect.isfunction(method):
                setattr(cls, name, importing(cls.install_advice(f"{cls.__name__}.{name}()"))(method))

    @classmethod
    def install_advice(cls, feature: str) -> str:
        """How to install what `feature` needs. The extra has the framework's name."""
        return missing_extra(feature, str(cls.framework).replace("_", "-"))


def lazy_exports(adapter: type[BuiltInAdapter], **modules: str) -> Callable[[str], Any]:
    """A `__getattr__` for the adapter's package. `modules` has the module of each class that it exports."""

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {adapter.__module__!r} has no attribute {name!r}")
        with importing(adapter.install_advice(name)):
            return getattr(import_module(f"{adapter.__module__}.{modules[name]}"), name)

    return get
