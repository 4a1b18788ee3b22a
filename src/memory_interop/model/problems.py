"""Errors on the wire: RFC 9457 problems that name the class to raise again."""

from collections.abc import Mapping
from typing import Any

from . import errors
from .conflicts import VersionConflict
from .results import Memory

PROBLEM_TYPE = "application/problem+json"

# Each class comes before those that it derives from.
_ERRORS: dict[str, tuple[type[errors.MemoryInteropError], int]] = {
    "schema_violation": (errors.SchemaViolation, 422),
    "limit_exceeded": (errors.LimitExceeded, 413),
    "invalid_input": (errors.InvalidInput, 400),
    "not_found": (errors.NotFound, 404),
    "version_conflict": (VersionConflict, 409),
    "permission_denied": (errors.PermissionDenied, 403),
    "backend_unavailable": (errors.BackendUnavailable, 503),
    "incompatible_store": (errors.IncompatibleStore, 503),
    "store_unavailable": (errors.StoreUnavailable, 503),
}
_ONLY_OVER_HTTP: dict[str, type[errors.MemoryInteropError]] = {
    "unauthenticated": errors.PermissionDenied,
    "rate_limited": errors.LimitExceeded,
    "no_such_route": errors.IncompatibleStore,
    "internal_error": errors.StoreUnavailable,
}
CODES = (*_ERRORS, *_ONLY_OVER_HTTP)


def make_problem(code: str, status: int, detail: str) -> dict[str, Any]:
    title = code.replace("_", " ").capitalize()
    return {"type": f"urn:memory-interop:{code}", "title": title, "status": status, "detail": detail, "code": code}


def to_problem(error: errors.MemoryInteropError) -> dict[str, Any]:
    known = ((code, status) for code, (kind, status) in _ERRORS.items() if isinstance(error, kind))
    problem = make_problem(*next(known, ("store_unavailable", 503)), str(error))
    if isinstance(error, VersionConflict):
        current = error.current and error.current.to_dict()
        problem |= {"expected": error.expected, "actual": error.actual, "current": current, "index": error.index}
    return problem


def from_problem(problem: Mapping[str, Any]) -> errors.MemoryInteropError:
    code, detail = problem["code"], problem["detail"]
    if code == "version_conflict":
        current = problem["current"] and Memory.from_dict(problem["current"])
        return VersionConflict(detail, problem["expected"], problem["actual"], current, problem["index"])
    return (_ERRORS[code][0] if code in _ERRORS else _ONLY_OVER_HTTP.get(code, errors.MemoryInteropError))(detail)
