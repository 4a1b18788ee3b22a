"""A framework's own records, which are found by the start of their keys."""

from collections.abc import Iterator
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
    store: MemoryStore, agent_id: str, prefix: str, filter: FilterSpec | None = None, *, first: int = _LARGEST_PAGE
) -> Iterator[Memory]:
    """The state under a prefix, highest key first, as of one moment. Little more than `first` is read unasked."""
    cursor, limit = None, first
    while True:
        page = store.query(
            all_of({"key_prefix": prefix}, filter),
            agent_ids=[agent_id],
            kinds=["state"],
            order_by="-key",
            limit=limit,
            cursor=cursor,
        )
        yield from page
        if (cursor := page.cursor) is None:
            return
        limit = min(8 * limit, _LARGEST_PAGE)


def session_record(store: MemoryStore, agent_id: str, session_id: str, key: str) -> Memory | None:
    """A token for one conversation can write under any key, but only with its own session in the context."""
    record = store.get(agent_id, key)
    return record if record and record.context.get("session_id") == session_id else None


def spaces_holding(store: MemoryStore, template: SpaceTemplate, agent_id: str, prefix: str) -> list[str]:
    """Of the users' spaces, those with state under a prefix. For calls in which a framework names no user."""
    return [name for name in template.users(store) if next(records(store.space(name), agent_id, prefix, first=1), None)]
