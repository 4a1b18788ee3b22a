"""The event log, which is the source of truth. A log only stores and looks up records: the rules live above it."""

import os
from typing import Any

from ..model.checks import brief, check_text
from ..model.errors import InvalidInput, StoreUnavailable, missing_extra
from ..model.records import Record
from ..plugins import load_plugin
from .protocol import Derived, Head, Log, LogReader, ReadRecord, Scan, Transaction

__all__ = ["Derived", "Head", "Log", "LogReader", "ReadRecord", "Record", "Scan", "Transaction", "open_log"]


def open_log(location: Any) -> Log:
    """Opens the log at `location`, creating it if needed.

    A path or ":memory:" opens SQLite. A URL opens the `memory_interop.logs` entry point that its scheme names. A `Log`
    is returned as it is. Raises `InvalidInput` for any other value, `StoreUnavailable` if the log cannot be reached or
    its extra is not installed, and `IncompatibleStore` if the location holds other data or a newer format.
    """
    if isinstance(location, os.PathLike):
        location = os.fspath(location)
    if not isinstance(location, str) and hasattr(location, "transact"):
        return location  # type: ignore[no-any-return]
    if not isinstance(location, str) or not location or "\0" in location:
        raise InvalidInput(f"location must be a path, ':memory:' or a URL, not {brief(location)}.")
    scheme, is_url, _ = check_text(location, "location").partition("://")
    if not is_url:
        from .sqlite.log import SqliteLog

        return SqliteLog(location)
    try:
        return load_plugin("logs", scheme)(location)  # type: ignore[no-any-return]
    except ImportError as error:
        extra = {"postgres": "postgresql"}.get(scheme, scheme.partition("+")[0])
        raise StoreUnavailable(missing_extra(f"A {scheme}:// location", extra)) from error
