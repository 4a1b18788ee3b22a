"""A transcript that its framework saves elsewhere and later loads, perhaps in another process."""

import functools
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from ...model.results import Memory
from ...requests.writes import Delete, Put, Write
from ..common.transcript import T, Transcript, signature_of

_ORIGIN = "restored_from"  # in the context of a loaded copy: the id of the message that was first saved
_DROPPED = "dropped"


class RestorableTranscript(Transcript[T]):
    """Loading undoes the transcript's own clears and loads, but no one else's correction, deletion or erasure."""

    def save(self) -> tuple[list[T], list[tuple[str, str]]]:
        """The items, and the id and signature of each."""
        entries = self.entries(shown=False)
        return [entry.item for entry in entries], [(_origin(e.memory), self._signature(e.row)) for e in entries]

    def load(self, items: Iterable[T], sources: Iterable[tuple[str, str]]) -> None:
        """Takes what `save` gave. The caller may have edited the items."""
        origins: defaultdict[str, deque[str]] = defaultdict(deque)
        for origin, signature in sources:
            origins[signature].append(origin)
        with self._lock:
            stored, dropped = self._entries(None), functools.cache(self._dropped)
            copies = {origin: id for id, origin in dropped(self.agent_id, self.session_id).items()}
            copies |= {_origin(entry.memory): entry.memory.id for entry in stored}
            wanted = []
            for message in self._messages(items):
                if not (same := origins[signature_of(message)]):
                    wanted.append(message)
                    continue
                origin = same.popleft()
                id = copies.get(origin, origin)
                memory = self._quiet.get(id=id)
                if memory is None and (events := self._quiet.history(id=id)):
                    first, last = events[0], [event for event in events if event.operation != "redact"][-1]
                    if last.operation != "delete" or id not in dropped(first.agent_id, first.context.get("session_id")):
                        continue
                    memory = self._quiet.get(id=id, as_of=last.position - 1)
                    if memory is None:
                        continue
                now = self._messages([self._item(memory, self._quiet)]) if memory and memory.version > 1 else [message]
                # With this id the store refuses a second copy, if the first has been deleted or erased.
                wanted += [{**each, "id": id, _ORIGIN: origin} for each in now]
            self._rewrite(wanted, stored)

    def _dropped(self, agent_id: str, session_id: str) -> dict[str, str]:
        """The origins of what a transcript has itself deleted, by id, oldest first."""
        events = self._quiet.history(agent_id, self._notes_of(session_id) + _DROPPED)
        own = (event for event in events if event.context.get("session_id") == session_id)  # see SessionState
        return {id: origin for event in own for id, origin in event.value or ()}

    def _deletions(self, own: Sequence[Memory], force: bool) -> list[Write]:
        if not own:
            return []
        # The note is needed only as history, so that a cleared session leaves nothing live.
        note = [[memory.id, _origin(memory)] for memory in own]
        return [
            *super()._deletions(own, force),
            Put(**self._state.item(self._notes + _DROPPED, note)),
            Delete(agent_id=self.agent_id, key=self._notes + _DROPPED),
        ]


def _origin(memory: Memory) -> str:
    return str(memory.context.get(_ORIGIN, memory.id))
