"""A space's sessions and their messages, found in the catalog. Only the messages that are shown come from the log."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...access.records import Token
from ...log import Log
from ...log.pages import fetch_all
from ...model.readable import INSTRUCTION_ROLES
from ...model.records import session_in
from ...model.results import Memory
from ...projections.catalog.cache import Catalog
from ...projections.catalog.columns import MAYBE, NOT_KEPT
from ...projections.catalog.table import columns_for
from ...requests.events import GetMoment
from ...requests.reads import GetVersions, Query
from ...store.stores import MemoryStore
from .previews import preview

_SESSION = "context.session_id"
_OPENING = 3  # messages, among which a title is looked for
_TITLE, _MESSAGE = 200, 4000  # characters
_AT_ONCE = 64


class Conversations:
    """The messages that were live at one moment, as far as `token` may read them. `store` is limited to `token`."""

    def __init__(self, log: Log, catalog: Catalog, store: MemoryStore, token: Token, as_of: int | None) -> None:
        store.run(Query(as_of=as_of, limit=0))  # refuses a token that cannot read, and a past that was compacted
        self._store, self._space, self._log = store, store.require_space(), log
        self._at = store.run(GetMoment(as_of=as_of))
        narrowing = token.reach(self._space, "read").as_filter()
        self._readable = {"kind": "episodic", **(narrowing.spec if narrowing else {})}
        self._table = catalog.table(self._space, self._at.position, columns_for({**self._readable, _SESSION: ""}))
        self._created = self._table.created()

    def listed(self, containing: str, offset: int, limit: int) -> dict[str, Any]:
        """A page of the sessions that have this in their id, by when their last message was said, newest first."""
        wanted = containing.casefold()
        found = {at[-1]: (id, at) for id, at in self._sessions({}).items() if wanted in id.casefold()}
        lasts = [(last.valid_from or 0, last.position) for last in fetch_all(self._log, self._space, sorted(found))]
        page = [found[last] for _, last in sorted(lasts, reverse=True)[offset : offset + limit]]
        ends = {each.position: each for each in self.versions(p for _, at in page for p in (*at[:_OPENING], at[-1]))}
        rows = []
        for id, positions in page:
            opening, last = [ends[p] for p in positions[:_OPENING] if p in ends], ends.get(positions[-1])
            if opening and last:  # else it was erased a moment ago
                title = next((m for m in opening if m.context.get("role") not in INSTRUCTION_ROLES), opening[0])
                shown = {"opening": preview(title, _TITLE), "last": preview(last, 0)}
                rows.append({"id": id, "count": len(positions), **shown})
        return {"sessions": rows, "total": len(found)}

    def excerpt(self, session: str, start: int | None, around: int, limit: int) -> dict[str, Any]:
        """Up to `limit` messages from the index `start`, or else around the memory that was created at `around`."""
        positions = self.messages(session)
        start = self.index_of(positions, around) - limit // 2 if start is None else start
        start = max(0, min(start, len(positions) - limit))
        shown = [preview(message, _MESSAGE) for message in self.versions(positions[start : start + limit])]
        return {"messages": shown, "start": start, "total": len(positions)}

    def messages(self, session: str) -> list[int]:
        """The positions of its messages' versions, in the order in which the messages were first written."""
        return self._sessions({_SESSION: session}).get(session, [])

    def index_of(self, positions: Sequence[int], created: int) -> int:
        """The place among `messages` of the memory that was created there, or the place that it would have."""
        return bisect_left(positions, created, key=self._created.__getitem__)

    def versions(self, positions: Iterable[int]) -> Iterator[Memory]:
        """In the order given."""
        wanted = list(positions)
        for start in range(0, len(wanted), _AT_ONCE):
            part = wanted[start : start + _AT_ONCE]
            found = {memory.position: memory for memory in self._store.run(GetVersions(positions=part))}
            yield from (found[position] for position in part if position in found)

    def _sessions(self, spec: dict[str, Any]) -> dict[str, list[int]]:
        if not self._table.position:
            return {}
        verdicts = self._table.verdicts({**self._readable, **spec}) * self._table.live(self._at.time)
        positions = np.flatnonzero(verdicts)
        ids = dict(zip(positions.tolist(), self._table.values_at(_SESSION, positions), strict=True))
        # The catalog keeps no long id. The store tells it, and only if the token may read the message.
        unsure = {*np.flatnonzero(verdicts == MAYBE).tolist(), *(p for p, id in ids.items() if id is NOT_KEPT)}
        ids |= dict.fromkeys(unsure)
        ids |= {memory.position: session_in(memory.context) for memory in self.versions(sorted(unsure))}
        sessions = defaultdict(list)
        for position in positions[self._created[positions].argsort()].tolist():
            if isinstance(id := ids[position], str) and id:
                sessions[id].append(position)
        return sessions
