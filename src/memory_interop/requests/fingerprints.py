"""Tells a retry of a commit from another commit under the same idempotency key. Fingerprints are stored in the log."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from ..model.checks import to_canonical_json
from ..model.times import check_ttl, to_micros
from .writes import Write

# Stored fingerprints were made of these fields. Any other counts only when it is set, so that they stay the same.
_ALWAYS = {
    "Put": "address value context schema kind text vector vector_model ttl expires_at valid_from derived_from "
    "expected_version on_conflict actor import_id",
    "Delete": "address expected_version actor",
    "Touch": "address ttl actor",
    "AddMessages": "messages session_id agent_id mode context ttl actor",
    "Reinstate": "id source seen valid_from expires_at actor",
    "Guard": "session_id",
}
_NEVER = ("agent_id", "key", "id", "idempotency_key", "fingerprint")  # but for those that are listed above


def fingerprint(writes: Iterable[Write]) -> str:
    parts = [getattr(write, "fingerprint", None) or _fingerprint(write) for write in writes]
    return parts[0] if len(parts) == 1 else _digest(parts)


def _fingerprint(write: Write) -> str:
    kind = type(write).__name__
    given = (name for name, value in vars(write).items() if name not in _NEVER and value != write.fields[name].default)
    return _digest([kind, {name: _stored_form(write, name) for name in (*_ALWAYS[kind].split(), *given)}])


def _stored_form(write: Any, name: str) -> Any:
    if name == "address":
        return write.id or (write.agent_id, write.key)
    value = getattr(write, name)
    if name == "ttl":
        return check_ttl(value)
    return to_micros(value, name) if isinstance(value, datetime) else None if callable(value) else value


def _digest(data: Any) -> str:
    return hashlib.blake2b(to_canonical_json(data).encode(), digest_size=16).hexdigest()
