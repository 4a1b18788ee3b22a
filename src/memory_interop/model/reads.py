"""The questions that a caller can ask, checked."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from .checks import (
    MAX_ITEMS,
    MAX_QUERY_BYTES,
    MAX_TOP_K,
    brief,
    check_count,
    check_kinds,
    check_name,
    check_names,
    check_number,
    check_text,
    check_vector,
    optional_name,
)
from .errors import InvalidInput
from .filters import Filter, all_of, check_filter
from .times import check_as_of, optional_micros


class Moment(NamedTuple):
    """The events up to `position`, with expiry judged at `time`."""

    position: int
    time: int


@dataclass(frozen=True, slots=True)
class Selection:
    """Which memories a listing, count or search covers. None puts no restriction."""

    filter: Filter | None = None
    agent_ids: tuple[str, ...] | None = None
    kinds: tuple[str, ...] | None = None
    as_of: int | datetime | None = None


@dataclass(frozen=True, slots=True)
class Search:
    selection: Selection
    query: str | None
    vector: list[float] | None
    vector_model: str | None
    top_k: int
    valid_at: int | None
    min_score: float | None
    rerank: bool
    explain: bool
    with_vector: bool
    tool_output: bool = True
    within: Filter | None = None  # all that the caller may see: nothing else affects a score


@dataclass(frozen=True, slots=True)
class Erasure:
    """Which memories to erase: those that fit all that is given. With nothing given, the whole space.

    With `user`, the spaces below it go too, and the tokens and consents. No memory goes that is not of the `kinds`.
    """

    address: tuple[str, str] | None = None
    ids: tuple[str, ...] | None = None
    filter: Filter | None = None
    dry_run: bool = False
    keep_derived: bool = False
    user: bool = False
    kinds: frozenset[str] | None = None

    @property
    def is_everything(self) -> bool:
        return self.address is None and self.ids is None and self.filter is None


def check_order(order_by: object) -> str:
    if not isinstance(order_by, str) or order_by.removeprefix("-") not in ("created", "updated", "key"):
        raise InvalidInput(
            f"order_by must be created, updated or key, with '-' in front to reverse, not {brief(order_by)}."
        )
    return order_by


def make_erasure(filter: Any, ids: Any, session_id: Any, dry_run: Any, keep_derived: Any) -> Erasure:
    session = None if session_id is None else {"context.session_id": check_name(session_id, "session_id")}
    named, checked = check_names(ids, "ids", MAX_ITEMS), check_filter(all_of(filter, session))
    if named is None and (checked is None or checked.is_vacuous):
        raise InvalidInput(
            "erase_where needs ids, a session_id or a filter that rules something out, which one that is built "
            "from an empty list, an empty text or None does not. To erase everything, use erase_space()."
        )
    return Erasure(None, named, checked, bool(dry_run), bool(keep_derived))


def make_selection(filter: Any, agent_ids: Any, kinds: Any, as_of: Any) -> Selection:
    return Selection(check_filter(filter), check_names(agent_ids, "agent_ids"), check_kinds(kinds), check_as_of(as_of))


def make_search(
    query: Any = None,
    *,
    vector: Any = None,
    vector_model: Any = None,
    agent_ids: Any = None,
    top_k: Any = 10,
    filter: Any = None,
    kinds: Any = None,
    as_of: Any = None,
    valid_at: Any = None,
    min_score: Any = None,
    rerank: Any = False,
    explain: Any = False,
    with_vector: Any = False,
    tool_output: Any = True,
    **unknown: Any,
) -> Search:
    if unknown:
        raise InvalidInput(f"Unknown option {min(unknown)!r}. See MemoryStore.search for the options.")
    if vector is None and vector_model is not None:
        raise InvalidInput("vector_model names the model of a vector. Give the vector too.")
    if rerank and query is None:
        raise InvalidInput("rerank compares the hits with the query's text. Give a query.")
    return Search(
        make_selection(filter, agent_ids, kinds, as_of),
        None if query is None else check_text(query, "The query", MAX_QUERY_BYTES),
        None if vector is None else check_vector(vector),
        optional_name(vector_model, "vector_model"),
        check_count(top_k, "top_k", 1, MAX_TOP_K),
        optional_micros(valid_at, "valid_at"),
        None if min_score is None else check_number(min_score, "min_score"),
        bool(rerank),
        bool(explain),
        bool(with_vector),
        bool(tool_output),
    )


def make_block_search(query: Any = None, **options: Any) -> Search:
    """The search behind a block: its budget is the limit, and tools' output has to be asked for."""
    request = make_search(query, **{"top_k": MAX_TOP_K, "tool_output": False} | options)
    if request.valid_at is not None and request.query is None and request.vector is None:
        raise InvalidInput("valid_at needs a query. Give one, or use as_of.")
    return request
