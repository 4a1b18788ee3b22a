"""What hooks keep between events: each session's progress, and each client's last capture and failure."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import apsw

_KEPT_SECONDS = 30 * 86_400
_WAIT_MS = 2000


@dataclass
class Session:
    """None of it is a memory's text. `sent` names the sentences that the model still has."""

    is_briefed: bool = False
    sent: list[str] = field(default_factory=list)
    compacted_at: int = 0  # the space's position
    hidden: list[int] = field(default_factory=list)
    is_muted: bool = False


class Status(NamedTuple):
    captured_at: float | None = None
    failed_at: float | None = None
    failure: str | None = None


def own_folder() -> Path:
    """It depends on no variable but the home, since a client that starts from the desktop has no others."""
    return Path.home() / ".memory-interop"


@contextmanager
def session_state(key: str) -> Iterator[Session]:
    """Holds a lock, as a client runs a plugin's hook and its own at the same time. Keep the block short."""
    with _entry(f"session {key}") as saved:
        yield (session := Session(**{name: saved[name] for name in Session.__annotations__ if name in saved}))
        saved.update(asdict(session))


def hidden_in(prefix: str) -> set[int]:
    """The private words of all sessions whose keys start so."""
    with closing(_connect()) as db:
        rows = db.execute("SELECT value FROM entries WHERE instr(key, ?) = 1", [f"session {prefix}"]).fetchall()
    return {word for (value,) in rows for word in json.loads(str(value)).get("hidden", ())}


def status_of(client: str) -> Status:
    if not (own_folder() / "hooks.db").exists():
        return Status()
    with _entry(f"client {client}") as saved:
        return Status(*map(saved.get, Status._fields))


def note_capture(client: str) -> None:
    with _entry(f"client {client}") as saved:
        saved["captured_at"] = time.time()


def note_failure(client: str, failure: str) -> None:
    with _entry(f"client {client}") as saved:
        saved.update(failed_at=time.time(), failure=failure)


@contextmanager
def _entry(key: str) -> Iterator[dict[str, Any]]:
    with closing(_connect()) as db:
        saved = json.loads(before := db.execute("SELECT value FROM entries WHERE key = ?", [key]).get or "{}")
        yield saved
        if (after := json.dumps(saved)) != before:
            db.execute("DELETE FROM entries WHERE key LIKE 'session %' AND time < ?", [time.time() - _KEPT_SECONDS])
            db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", (key, time.time(), after))
        db.execute("COMMIT")


def _connect() -> apsw.Connection:
    """It starts a transaction. Nothing here is worth waiting for the disk, and a damaged file is started afresh."""
    own_folder().mkdir(0o700, parents=True, exist_ok=True)
    db = apsw.Connection(str(path := own_folder() / "hooks.db"))
    db.set_busy_timeout(_WAIT_MS)
    try:
        db.pragma("synchronous", "off")
        db.execute("BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, time, value)")
    except (apsw.CorruptError, apsw.NotADBError):
        db.close()
        path.unlink()
        return _connect()
    return db
