"""Every error and warning that the library raises."""


class MemoryInteropError(Exception):
    """The root of all errors."""


class InvalidInput(MemoryInteropError, ValueError):
    """An argument or an input file is wrong. Nothing was stored."""


class SchemaViolation(InvalidInput):
    """A value does not fit the schema that it names."""


class LimitExceeded(InvalidInput):
    """An input is past one of the documented limits, or a write is past a server's quota."""


class NotFound(MemoryInteropError, LookupError):
    """The memory or schema that a call needs does not exist."""


class PermissionDenied(MemoryInteropError):
    """The caller's token does not allow the call."""


class StoreUnavailable(MemoryInteropError):
    """The log cannot be reached, read or written."""


class BackendUnavailable(MemoryInteropError):
    """A search backend or a model cannot be used."""


class IncompatibleStore(MemoryInteropError):
    """The location holds something else, or a store in a newer format. It was left untouched."""


class DegradedWarning(RuntimeWarning):
    """A search went on without its embedder or backend."""


class RewindWarning(MemoryInteropError, RuntimeWarning):
    """The log went back past a running subscriber, which goes on from where the old and the new log part."""


def missing_extra(what: str, extra: str) -> str:
    """The message for a feature whose optional packages are not installed."""
    return f"{what} needs packages that are not installed. Install them with: pip install 'memory-interop[{extra}]'"
