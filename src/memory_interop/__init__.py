"""One memory that agents of every framework share."""

from .model.conflicts import VersionConflict
from .model.errors import (
    BackendUnavailable,
    DegradedWarning,
    IncompatibleStore,
    InvalidInput,
    LimitExceeded,
    MemoryInteropError,
    NotFound,
    PermissionDenied,
    RewindWarning,
    SchemaViolation,
    StoreUnavailable,
)
from .model.results import Change, ErasureReceipt, Event, Health, Hit, Hits, Memory, Page, PromptBlock, Ref
from .store.stores import AsyncMemoryStore, MemoryStore

__version__ = "0.2.0"

__all__ = [
    "AsyncMemoryStore",
    "BackendUnavailable",
    "Change",
    "DegradedWarning",
    "ErasureReceipt",
    "Event",
    "Health",
    "Hit",
    "Hits",
    "IncompatibleStore",
    "InvalidInput",
    "LimitExceeded",
    "Memory",
    "MemoryInteropError",
    "MemoryStore",
    "NotFound",
    "Page",
    "PermissionDenied",
    "PromptBlock",
    "Ref",
    "RewindWarning",
    "SchemaViolation",
    "StoreUnavailable",
    "VersionConflict",
]
