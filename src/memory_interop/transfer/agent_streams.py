"""Where canonical events are kept: in KurrentDB, or in a file of JSON Lines."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from ..model.checks import check_name
from ..model.errors import InvalidInput, StoreUnavailable, missing_extra
from .canonical import AgentEvent
from .lines import at, json_lines, line_of, replacing


class AgentStreams(Protocol):
    name: str

    def names(self, prefix: str) -> list[str]: ...

    def read(self, stream: str) -> list[AgentEvent]: ...

    def fits(self, event: AgentEvent) -> bool: ...

    def write(self, stream: str, events: Sequence[AgentEvent], replace: bool) -> bool:
        """Follows a `read` of the stream. False if another writer came between."""


@contextmanager
def open_streams(location: str | os.PathLike[str], *, must_exist: bool) -> Iterator[AgentStreams]:
    """A file is saved when the block ends without an error."""
    scheme, is_url, _ = os.fspath(location).partition("://")
    if not is_url:
        yield (file := _File(Path(location).expanduser().absolute(), must_exist))
        file.save()
        return
    if scheme not in ("kurrentdb", "kurrentdb+discover"):
        raise InvalidInput("Canonical events are kept in a file or at a kurrentdb:// URL. Name one of those.")
    try:
        from .kurrentdb_streams import KurrentdbStreams
    except ImportError as error:
        raise StoreUnavailable(missing_extra("A kurrentdb:// location", "kurrentdb")) from error
    with closing(KurrentdbStreams(os.fspath(location))) as streams:
        yield streams


class _File:
    def __init__(self, path: Path, must_exist: bool) -> None:
        self.name = str(path)
        self._path = path
        self._streams: dict[str, list[AgentEvent]] = {}
        self._is_changed = not path.exists()
        if not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise InvalidInput(f"Cannot use {path}. Name a file in a folder that exists.")
        for number, line in json_lines(path) if must_exist or path.exists() else ():
            with at(line_of(path, number)):
                if not {"stream", "type", "data"} <= line.keys():
                    raise InvalidInput("It is not a canonical event, which has stream, type and data.")
                events = self._streams.setdefault(check_name(line["stream"], "stream"), [])
                id = check_name(line.get("id") or f"{len(events)}@{line['stream']}", "id")
                events.append(AgentEvent(id, check_name(line["type"], "type"), line["data"], line.get("metadata", {})))

    def names(self, prefix: str) -> list[str]:
        return [name for name in self._streams if name.startswith(prefix)]

    def read(self, stream: str) -> list[AgentEvent]:
        return self._streams.get(stream, [])

    def fits(self, event: AgentEvent) -> bool:
        return True

    def write(self, stream: str, events: Sequence[AgentEvent], replace: bool) -> bool:
        self._streams[stream] = [*(() if replace else self.read(stream)), *events]
        self._is_changed = True
        return True

    def save(self) -> None:
        if not self._is_changed:
            return
        path = self._path
        try:
            with replacing(path, path.stat().st_mode if path.exists() else 0o600) as out:
                for stream, events in self._streams.items():
                    out.writelines(f"{json.dumps({'stream': stream, **event._asdict()})}\n" for event in events)
        except OSError as error:
            raise StoreUnavailable(f"Cannot write {path}: {error.strerror}. Check the folder and the disk.") from None
