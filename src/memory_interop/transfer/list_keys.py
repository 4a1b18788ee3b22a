"""Gives stable keys to the texts of a list that has no ids, and that may have changed since it was last imported.

A stored text is known by its content. Nothing of an erased one is kept but its number.
"""

import re
from typing import Any

from ..model.checks import to_canonical_json
from ..model.results import Event, Memory
from ..model.texts import text_of
from ..model.times import optional_micros, to_micros
from ..requests.writes import Put
from ..store.stores import MemoryStore
from .erased_sources import may_have_erasures, was_erased
from .identities import Tally, import_id
from .pages import pages, versions_in

_NUMBER = re.compile(r"[1-9][0-9]{0,17}")


class Numbering:
    """One pass over the list that is stored under the keys `prefix`1, `prefix`2 and so on."""

    def __init__(self, store: MemoryStore, agent_id: str, prefix: str, tally: Tally) -> None:
        self._store, self._agent_id, self._prefix = store, agent_id, prefix
        self._tally = tally.part("list", store.space_name, agent_id, prefix)
        self.has_erased = False
        self._highest = 0
        self._head = store.head()
        self._load()

    def knows(self, put: Put) -> bool:
        return self._tally.get(to_canonical_json(self._content(put))) is not None

    def new_key(self, put: Put | None = None) -> str:
        self._highest += 1
        if put:
            self._tally.set(self._highest, to_canonical_json(self._content(put)))
        return self.key(self._highest)

    def key(self, number: int) -> str:
        return f"{self._prefix}{number}"

    def twin_of(self, put: Put) -> Memory | None:
        """A memory under another key that already holds this text."""
        return None

    def _content(self, put: Put) -> Any:
        return put.value

    def _load(self) -> None:
        if not self._head:
            return
        for memory in pages(self._store, {"key_prefix": self._prefix}, agent_ids=[self._agent_id], order_by="key"):
            ending = memory.key.removeprefix(self._prefix)
            if _NUMBER.fullmatch(ending) and memory.version == 1:
                self._note(int(ending), memory)
                self._tally.set(1, "loaded", int(ending))
        has_erasures, number = may_have_erasures(self._store), 1
        while number <= self._highest + 2:  # format 1 leaves out single numbers
            if self._tally.get("loaded", number) or self._load_versions(number):
                self._highest = number
            elif has_erasures and was_erased(self._store, import_id("key", self._agent_id, self.key(number))):
                self.has_erased, self._highest = True, number
            number += 1

    def _load_versions(self, number: int) -> bool:
        """Deleted and expired ones too."""
        versions = versions_in(self._store.history(self._agent_id, self.key(number)))
        for event in versions:
            self._note(number, event)
        return bool(versions)

    def _note(self, number: int, stored: Memory | Event) -> None:
        self._tally.set(number, to_canonical_json(stored.value))


class RowNumbering(Numbering):
    """For the rows of a table, in which one text may stand for several things: `Paid`, by each customer on each day."""

    def knows(self, put: Put) -> bool:
        # A time just ahead of the store's clock was stored as the time of the write.
        undated = self._tally.get("undated", to_canonical_json(self._content(put)[:-1]))
        return super().knows(put) or undated is not None

    def twin_of(self, put: Put) -> Memory | None:
        """A row that is only a text is deduplicated, as `remember` would do."""
        rest = put.text, put.context, put.valid_from, put.kind, put.ttl, put.expires_at, put.schema, put.vector
        if not self._head or not isinstance(put.value, str) or any(rest) or put.derived_from:
            return None
        twins = self._store.query({"text": put.value}, agent_ids=[self._agent_id], kinds=["semantic"], limit=1)
        return twins[0] if twins else None

    def _content(self, put: Put) -> Any:
        since = optional_micros(put.valid_from, "valid_from")
        return [put.value, text_of(put.value) if put.text is None else put.text, put.context or {}, since]

    def _note(self, number: int, stored: Memory | Event) -> None:
        row = [stored.value, stored.text, stored.context]
        self._tally.set(number, to_canonical_json([*row, to_micros(stored.valid_from, "valid_from")]))
        if stored.valid_from == stored.updated_at:
            self._tally.set(number, "undated", to_canonical_json(row))
