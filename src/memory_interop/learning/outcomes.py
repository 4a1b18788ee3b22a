"""What decisions led to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ..model.checks import brief, check_name, check_object
from ..model.errors import InvalidInput
from ..model.filters import FilterSpec
from ..model.json_form import JsonForm
from ..model.results import Hit, Memory
from ..model.times import AsOf
from ..recall.weights import MIN_RELEVANCE
from ..requests.writes import Put, Source
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import actor_of
from .field_search import check_words, search_field

Relation = Literal["caused", "enabled", "prevented"]
RELATIONS: tuple[str, ...] = get_args(Relation)


@dataclass(frozen=True, slots=True)
class Causes(JsonForm):
    """Records by their relation, best first. Each one's value has `decision`, `outcome` and `relation`.

    `degraded`: search went without its embedder or backend, and may have missed some.
    """

    caused: tuple[Hit, ...]
    enabled: tuple[Hit, ...]
    prevented: tuple[Hit, ...]
    degraded: bool

    def __bool__(self) -> bool:
        return bool(self.caused or self.enabled or self.prevented)


def record_outcome(
    store: AnyStore,
    decision: str,
    outcome: str,
    relation: Relation = "caused",
    *,
    agent_id: str | None = None,
    context: Mapping[str, Any] | None = None,
    derived_from: Iterable[Source] | Source | None = None,
) -> Memory:
    """Stores what a decision led to, and returns the memory. An identical record of the agent's is not duplicated.

    Args:
        relation: Whether the decision caused, enabled or prevented the outcome.
        agent_id: Whose the record is. By default the acting agent's.
        context: Further fields to filter by.
        derived_from: The memories that it was made from. Erasing one erases it too.

    Raises:
        InvalidInput: The decision or the outcome is empty, or the relation is unknown.
    """
    store = sync_store(store)
    if relation not in RELATIONS:
        raise InvalidInput(f"relation must be one of {', '.join(RELATIONS)}, not {brief(relation)}.")
    value = {"decision": check_words(decision, "The decision"), "outcome": check_words(outcome, "The outcome")}
    put = Put(
        agent_id=writer_of(store, agent_id),
        value=value | {"relation": relation},
        context=check_object({} if context is None else context, "context") | {"type": "outcome"},
        kind="procedural",
        text=f"{value['decision']} -> {relation}: {value['outcome']}",
        derived_from=derived_from,
    )
    return store.commit([put])[0][0]


def why(
    store: AnyStore,
    outcome: str,
    *,
    top_k: int = 5,
    min_score: float = MIN_RELEVANCE,
    filter: FilterSpec | None = None,
    as_of: AsOf | None = None,
) -> Causes:
    """Returns the decisions that caused, enabled or prevented a similar outcome.

    `filter` and `as_of` are as for `search`. Raises InvalidInput if `outcome` is empty.

    Args:
        top_k: The most to return for each relation.
        min_score: The least similarity, from 0 to 1.
    """
    return _causes(sync_store(store), "why", "outcome", outcome, top_k, min_score, filter=filter, as_of=as_of)


def what_if(
    store: AnyStore,
    action: str,
    *,
    top_k: int = 5,
    min_score: float = MIN_RELEVANCE,
    filter: FilterSpec | None = None,
    as_of: AsOf | None = None,
) -> Causes:
    """Returns what similar decisions have caused, enabled or prevented.

    The options are `why`'s. Raises InvalidInput if `action` is empty.
    """
    return _causes(sync_store(store), "what_if", "decision", action, top_k, min_score, filter=filter, as_of=as_of)


def writer_of(store: MemoryStore, agent_id: str | None) -> str:
    return actor_of(store, "default") if agent_id is None else check_name(agent_id, "agent_id")


def _causes(
    store: MemoryStore, verb: str, field: str, query: str, top_k: int, min_score: float, **options: Any
) -> Causes:
    query = check_words(query, f"The {field}")
    hits = search_field(store, "outcome", field, query, top_k, min_score, **options)
    groups = [tuple(hit for hit in hits if hit.value.get("relation") == relation)[:top_k] for relation in RELATIONS]
    store.record_read(verb, [hit for group in groups for hit in group], query, options["as_of"])
    caused, enabled, prevented = groups
    return Causes(caused, enabled, prevented, hits.degraded)
