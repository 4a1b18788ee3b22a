"""Publishes a store as canonical agent events, and imports them. It runs apart from writes, so it can fail none."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..model.checks import SYSTEM_SPACE, check_name, check_object
from ..model.errors import NotFound, StoreUnavailable
from ..model.names import PUBLICATIONS
from ..model.records import digest_text
from ..requests.upkeep import Progress
from ..store.stores import MemoryStore
from ..store.views import in_any_space
from . import canonical
from .agent_streams import AgentStreams, open_streams
from .canonical import AgentEvent
from .imports import import_items, outline_of_file
from .item_writer import ImportReport
from .items import Item, ItemReader
from .lines import at
from .suspect_texts import Consent, Doubts

DEFAULT_APP = "memory_interop"

_LISTED = "SessionPublished"
_EMPTIED = canonical.new_event("StreamEmptied", "", {}, {"app": "", "space": ""})
_ATTEMPTS = 20


@dataclass(frozen=True)
class PublishReport:
    """`withdrawn` counts the events that are no longer current. `too_large` has the ids of memories left out."""

    added: int
    withdrawn: int
    too_large: tuple[str, ...]


def publish_events(
    store: MemoryStore,
    target: str | os.PathLike[str],
    *,
    app_name: str = DEFAULT_APP,
    spaces: Iterable[str] | None = None,
) -> PublishReport:
    """Makes a file or a KurrentDB hold the current facts and messages of `spaces` (by default, of all).

    The schema cannot retract, so a stream with something since corrected, deleted or erased is rewritten without it.
    `target` is a path or a kurrentdb:// URL, and `app_name` is part of each stream's name. Returns the counts. Raises
    InvalidInput if a file holds something else, and StoreUnavailable if the target cannot be written.
    """
    check_name(app_name, "app_name")
    with open_streams(target, must_exist=False) as streams:
        publisher = _Publisher(streams, app_name)
        if store.engine.log is None:
            warnings.warn("Published through a server, these copies are not named in erasure receipts.", stacklevel=2)
        for space in store.spaces() if spaces is None else spaces:
            view = store.space(space)  # checks the name
            if store.engine.log:
                _note_publication(store, space, f"{streams.name} (app {app_name})")
            publisher.publish(view)
    return PublishReport(publisher.added, publisher.withdrawn, tuple(publisher.too_large))


def _note_publication(store: MemoryStore, space: str, place: str) -> None:
    """So that an erasure's receipt can name the copy."""
    system, key = in_any_space(store, SYSTEM_SPACE), f"{digest_text(space)}/{digest_text(place)}"
    if system.get(PUBLICATIONS, key) is None:
        system.put(PUBLICATIONS, key, place, kind="state")


def import_events(
    store: MemoryStore,
    source: str | os.PathLike[str],
    *,
    app_name: str = DEFAULT_APP,
    space: str | None = None,
    include_withheld: Consent = False,
    progress: Progress | None = None,
) -> ImportReport:
    """Imports an app's facts and messages, each user's into the space of that name, or only the user `space`'s.

    `source` is a path or a kurrentdb:// URL. All of it is checked before any is stored. Run again, it adds only what
    is missing. `include_withheld`, `progress` and the result are as for `import_file`. Raises NotFound if the source
    has nothing of the app, and InvalidInput for a malformed event.
    """
    with open_streams(source, must_exist=True) as streams:
        found = _lines(streams, check_name(app_name, "app_name"), space or store.space_name)
        lines = [(place, event, line) for place, event, line in found if space in (None, line["space"])]
    if not lines:
        raise NotFound(f"{streams.name} has no facts or messages of the app {app_name!r}. Check --app and --space.")
    outline = outline_of_file(Path(streams.name)) if os.path.isfile(streams.name) else None
    doubts = Doubts(streams.name, outline, include_withheld)

    def read(reader: ItemReader) -> Iterator[Item]:
        for place, event, line in lines:
            with at(place):
                view = reader.view(line["space"])
                # What this store published is in it already, or has since been deleted or erased.
                is_own = event.ours and view.history(id=event.ours["id"])
                yield Item(view.require_space()) if is_own else reader.read(line, place)

    reader = ItemReader(store, Path(streams.name), doubts, chosen_session="default", keep=True)
    return import_items(reader, read, ImportReport(), progress)


class _Publisher:
    def __init__(self, streams: AgentStreams, app_name: str) -> None:
        self._streams = streams
        self._app = app_name
        self.added = self.withdrawn = 0
        self.too_large: list[str] = []

    def publish(self, view: MemoryStore) -> None:
        app, space = self._app, view.require_space()
        facts = canonical.memory_stream(app, space)
        wanted: dict[str, list[AgentEvent]] = {facts: []}
        for memory in view.query(kinds=(*canonical.FACT_KINDS, "episodic")):
            if session_id := canonical.session_of(memory):
                events = wanted.setdefault(canonical.session_stream(app, space, session_id), [])
                events += [] if events else [canonical.started_event(app, memory, session_id)]
                events.append(canonical.message_event(app, memory, len(events) - 1))
            elif memory.kind in canonical.FACT_KINDS and memory.text:
                wanted[facts].append(canonical.fact_event(app, memory))
        # A session that has since been erased can only be found again by a list kept beside it.
        index = f"MemoryInteropSessions-{facts.removeprefix(canonical.MEMORY)}"
        earlier = [event.data["stream"] for event in self._streams.read(index) if self._is_own(event, space)]
        current = [stream for stream in wanted if stream != facts]
        self._mirror(index, space, self._listing(space, dict.fromkeys(earlier + current)))
        for stream in dict.fromkeys([*earlier, *wanted]):
            added, withdrawn = self._mirror(stream, space, self._fitting(wanted.get(stream, [])))
            self.added, self.withdrawn = self.added + added, self.withdrawn + withdrawn
        self._mirror(index, space, self._listing(space, current))

    def _listing(self, space: str, streams: Iterable[str]) -> list[AgentEvent]:
        ours = {"app": self._app, "space": space}
        return [canonical.new_event(_LISTED, stream, {"stream": stream}, ours) for stream in streams]

    def _fitting(self, events: list[AgentEvent]) -> list[AgentEvent]:
        large = {event.id: event.ours.get("id", event.id) for event in events if not self._streams.fits(event)}
        self.too_large += large.values()
        return [event for event in events if event.id not in large]

    def _is_own(self, event: AgentEvent, space: str) -> bool:
        return (event.ours.get("app"), event.ours.get("space")) == (self._app, space)

    def _mirror(self, stream: str, space: str, wanted: Sequence[AgentEvent]) -> tuple[int, int]:
        """Makes `wanted` this space's events in a stream, and keeps other writers'. Counts those added and removed."""
        wanted_ids = {event.id for event in wanted}
        for _ in range(_ATTEMPTS):
            unique = _unique(self._streams.read(stream))
            stale = {id for id, event in unique.items() if self._is_own(event, space) and id not in wanted_ids}
            new = [event for event in wanted if event.id not in unique]
            others = [event for event in unique.values() if not self._is_own(event, space)]
            # A scavenge spares a stream's last event, which must therefore not be one that is withdrawn.
            events = ([*others, *wanted] or [_EMPTIED]) if stale else new
            if not events or self._streams.write(stream, events, replace=bool(stale)):
                return len(new), len(stale)
        raise StoreUnavailable(f"Another writer keeps changing {stream} at {self._streams.name}. Publish again later.")


def _lines(streams: AgentStreams, app: str, unnamed: str | None) -> Iterator[tuple[str, AgentEvent, dict[str, Any]]]:
    """Each line for the importer, after its place and its event. `unnamed` is the space for a session with no user."""
    users: dict[str, str] = {}  # by the form that they take in a stream's name
    for stream in streams.names(canonical.SESSION):
        events = _unique(streams.read(stream)).values()
        start = next((event for event in events if event.type == canonical.SESSION_STARTED), None)
        about = check_object(start.data, f"{streams.name}: The start of {stream}") if start else {}
        if about.get("app_name", app) != app:
            continue
        user = about.get("user_id") or unnamed
        if isinstance(user, str):
            users[canonical.component(user)] = user
        session_id = (start and start.ours.get("session_id")) or unquote(stream.removeprefix(canonical.SESSION))
        uses = Counter[str]()
        for event in events:
            with at(place := f"{streams.name}, {stream}, event {event.id}"):
                message = canonical.message_fields(event)
            if message:
                # The parts of one reply share its id, and each is a message here.
                id = str(message["id"] or event.ours.get("id") or event.id)
                uses[id] += 1
                message["id"] = id if uses[id] == 1 else f"{id}/{uses[id]}"
                message["agent_id"] = message.get("agent_id") or about.get("agent_name")
                yield place, event, {**message, "session_id": session_id, "space": event.ours.get("space", user)}
    prefix = f"{canonical.MEMORY}{canonical.component(app)}-"
    for stream in streams.names(prefix):
        user = stream.removeprefix(prefix)
        for event in _unique(streams.read(stream)).values():
            with at(place := f"{streams.name}, {stream}, event {event.id}"):
                fact = event.ours.get("app", app) == app and canonical.fact_fields(event)
            if fact:
                yield place, event, {**fact, "space": event.ours.get("space") or users.get(user) or unquote(user)}


def _unique(events: list[AgentEvent]) -> dict[str, AgentEvent]:
    """By id. An interrupted rewrite leaves copies."""
    return {event.id: event for event in events}
