"""A framework's own records, which are found by the start of their keys."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ...model.filters import FilterSpec, all_of
from ...model.records import digest_value
from ...model.results import Memory
from ...store.stores import MemoryStore
from .spaces import SpaceTemplate

_LONGEST_PART = 200
_LARGEST_PAGE = 500


def key_part(text: str) -> str:
    """Any text as a short piece of a key, with no '/' in it. Different texts give different pieces."""
    part = quote(text, safe=":|@")
    return part if len(part) <= _LONGEST_PART else f"#{digest_value(text)}"


def records(
    store: MemoryStore,
    agent_id: str,
    prefix: str,
    filter: FilterSpec | None = None,
    *,
    first: int = _LARGEST_PAGE,
    kinds: Sequence[str] = ("state",),
) -> Iterator[Memory]:
    """The state under a prefix, highest key first, as of one moment. The first page has `first` records."""
    wanted = all_of({"key_prefix": prefix}, filter)
    cursor, limit = None, first
    while True:
        page = store.query(wanted, agent_ids=[agent_id], kinds=kinds, order_by="-key", limit=limit, cursor=cursor)
        yield from page
        if (cursor := page.cursor) is None:
            return
        limit = min(8 * limit, _LARGEST_PAGE)


class SessionState:
    """One agent's `state` records in one session.

    A token for another conversation can write under any key, but only with its own session id in the context. So every
    read here checks that id.
    """

    def __init__(self, store: MemoryStore, agent_id: str, session_id: str) -> None:
        self.store = store
        self.agent_id = agent_id
        self.session_id = session_id

    def get(self, key: str) -> Memory | None:
        record = self.store.get(self.agent_id, key)
        return record if record and record.context.get("session_id") == self.session_id else None

    def records(self, prefix: str, filter: FilterSpec | None = None, **options: Any) -> Iterator[Memory]:
        own = {**(filter or {}), "context.session_id": self.session_id}
        return records(self.store, self.agent_id, prefix, own, **options)

    def item(self, key: str, value: Any, context: Mapping[str, Any] | None = None, **options: Any) -> dict[str, Any]:
        """The arguments of the `put` that stores a record."""
        context = {**(context or {}), "session_id": self.session_id}
        return {"agent_id": self.agent_id, "key": key, "value": value, "context": context, "kind": "state", **options}


def stores_holding(store: MemoryStore, template: SpaceTemplate, agent_id: str, prefix: str) -> list[MemoryStore]:
    """Views of the users' spaces that have state under a prefix. For calls in which a framework names no user."""
    return [view for view in map(store.space, template.users(store)) if any(records(view, agent_id, prefix, first=1))]
