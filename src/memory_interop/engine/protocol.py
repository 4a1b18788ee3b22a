"""What a store asks of whatever stands behind it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

from ..model.blocks import Block, PromptBlock
from ..model.phrases import Phrase
from ..model.read_records import Reading, Showing
from ..model.reads import Erasure, Search, Selection
from ..model.records import Address
from ..model.results import Change, ErasureReceipt, Event, Health, Hits, Holdings, Memory, Page
from ..model.writes import Stamp, Write

Progress = Callable[[int, int], None]
"""Called with how many are done, and how many there are."""


class Engine(Protocol):
    """Arguments arrive checked. Every method is safe to call from any thread."""

    def write(
        self, space: str, writes: Sequence[Write], stamp: Stamp, idempotency_key: str | None
    ) -> list[list[Memory]]:
        """Commits all or nothing. For each write: the memories that it stored, found stored, touched or deleted."""

    def get(
        self, space: str, address: Address, as_of: int | datetime | None, valid_at: int | None, with_vector: bool
    ) -> Memory | None: ...

    def search(self, space: str, request: Search) -> Hits: ...

    def prompt_block(self, searches: Mapping[str, Search], block: Block) -> PromptBlock:
        """One block from the search of each space. The first is the store's own."""

    def profile(self, searches: Mapping[str, Search], block: Block) -> PromptBlock: ...

    def similarities(self, space: str, query: str, texts: Sequence[str]) -> list[float] | None:
        """Each text's cosine with the query, by the store's embedder. None if there is none, or it fails."""

    def query(
        self, space: str, selection: Selection, order_by: str, limit: int | None, offset: int, cursor: str | None
    ) -> Page: ...

    def count(self, space: str, selection: Selection) -> int: ...

    def history(self, space: str, address: Address) -> list[Event]: ...

    def history_page(self, space: str, address: Address, after: int, limit: int) -> tuple[list[Event], int | None]:
        """At most `limit` events past the position `after`, and the next page's `after` if there is one."""

    def events(self, space: str, after: int, wait: float) -> tuple[list[Event], int]:
        """A page of the next events and the position that it reaches, waiting up to `wait` seconds for the first."""

    def head(self, space: str) -> int: ...

    def cursor(self, space: str, position: int | None) -> str:
        """That of the event at a position, by default the head. Raises InvalidInput past the head."""

    def last_erasure(self, space: str) -> int:
        """The position of the latest erasure or redaction, or 0."""

    def diff(self, space: str, start: int | datetime, end: int | datetime | None) -> list[Change]: ...

    def spaces(self, prefix: str) -> list[str]: ...

    def spaces_after(self, prefix: str, after: str) -> Iterator[str]:
        """Those that sort after a name, for a reader that may stop early."""

    def erase(self, space: str, erasure: Erasure, stamp: Stamp) -> ErasureReceipt: ...

    def redact(self, space: str, phrase: Phrase, dry_run: bool, stamp: Stamp) -> ErasureReceipt: ...

    def holdings(self, space: str) -> Holdings:
        """What the store has of the user whose space this is, beside that space."""

    def sweep(self, space: str) -> int: ...

    def register_schema(self, name: str, definition: dict[str, Any], replace: bool, space: str | None = None) -> int:
        """Returns the revision. Without `replace`, a schema that exists is left as it is.

        A tenant's schema binds only `space`, and an operator's the whole store.
        """

    def schemas(self, space: str | None = None) -> dict[str, dict[str, Any]]:
        """The whole store's, and those of that space."""

    def reindex(self, space: str, rebuild: bool, progress: Progress | None) -> int: ...

    def dump(self, space: str, after: int) -> list[dict[str, Any]]:
        """A page of the next events in the export format, which holds all that `restore` needs."""

    def restore(self, space: str, events: Sequence[dict[str, Any]]) -> int:
        """Appends dumped events, skipping those that the space has. Returns how many were new."""

    def versions(self, space: str, positions: Sequence[int]) -> list[Memory]:
        """The versions that were written at these positions, current or not, in order. Erased ones are left out."""

    def position_at(self, space: str, as_of: int | datetime | None) -> tuple[int, int]:
        """The position, and the time in microseconds, that an `as_of` stands for. None is now, by the store's clock."""

    def record_read(self, space: str, showing: Showing) -> None:
        """Stores a read record, unless a memory that it showed has been erased meanwhile."""

    def reads(self, space: str, agent_id: str | None, memory_id: str | None, after: str) -> list[Reading]:
        """A page of the read records past the id `after`, which is "" at first. It is empty only at the end."""

    def restore_reads(self, space: str, records: Sequence[Reading]) -> int:
        """Stores another store's read records, after its events. Returns how many were new."""

    def drop_reads(self, space: str, before: int | None) -> int:
        """Removes the read records made before a time in microseconds, or all. Returns how many."""

    def health(self, space: str | None) -> Health: ...

    def close(self) -> None: ...
