"""The types of argument that several requests take."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from ..model import checks
from ..model.checks import MAX_QUERY_BYTES, Kind, Rule
from ..model.cursors import check_after
from ..model.errors import InvalidInput
from ..model.filters import Filter, check_filter
from ..model.records import Address
from ..model.times import check_as_of, check_time, check_ttl
from .base import Arguments

PAGE, LARGEST_PAGE, MOST_ALSO_READ = 100, 1000, 100  # in one request over HTTP


def _check_seconds(duration: Any, name: str) -> float:
    if check_ttl(duration, name) is None:
        raise InvalidInput(f"{name} is missing. Give it in seconds.")
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


def each(check: Callable[[Any, str], Any]) -> Callable[[Any, str], list[Any]]:
    """A check of a list, from that of its items."""
    return lambda items, name: [check(item, f"Each of {name}") for item in checks.check_list(items, name)]


def one_of(*choices: Any) -> Rule:
    return Rule(lambda value, name: checks.check_choice(value, name, choices), wire=Literal[choices])


Name = Annotated[str, Rule(checks.check_name)]
Names = Annotated[Sequence[str], Rule(checks.check_names)]
Kinds = Annotated[Sequence[Kind], Rule(lambda kinds, _: checks.check_kinds(kinds))]
Text = Annotated[str, Rule(checks.check_text)]
QueryText = Annotated[str, Rule(lambda text, _: checks.check_text(text, "The query", MAX_QUERY_BYTES))]
Number = Annotated[float, Rule(checks.check_number)]
Whole = Annotated[int, Rule(checks.check_count)]
Position = Annotated[int, Rule(checks.check_count, limits={"ge": 0, "le": checks.MAX_INTEGER})]
Json = Annotated[Any, Rule(checks.check_json)]
Object = Annotated[dict[str, Any], Rule(checks.check_object)]
Vector = Annotated[list[float], Rule(lambda vector, _: checks.check_vector(vector))]
Time = Annotated[datetime, Rule(check_time)]
Seconds = Annotated[float | timedelta, Rule(_check_seconds, "Seconds.", wire=float)]
AsOf = Annotated[int | datetime, Rule(check_as_of, "What the store knew then: a position or a time.")]
ValidAt = Annotated[datetime, Rule(check_time, "What was true then.")]
_Limit = Annotated[int, Rule(lambda n, name: checks.check_count(n, name, 1), limits={"ge": 1, "le": LARGEST_PAGE})]
_EXAMPLE = {"examples": [{"context.confidence": {"$gte": 0.8}}]}
Where = Annotated[Filter, Rule(lambda spec, _: check_filter(spec), wire=dict[str, Any], limits=_EXAMPLE)]


class Addressed(Arguments):
    """A memory's `agent_id` and `key`, or its `id`."""

    agent_id: Name | None = None
    key: Name | None = None
    id: Name | None = None

    def check(self) -> None:
        if self.id is None:
            if self.agent_id is None:
                checks.check_name(self.agent_id, "agent_id")
            if self.key is None:
                raise InvalidInput("The key is missing. Name the memory by agent_id and key, or pass its id as id=.")
        elif self.agent_id is not None or self.key is not None:
            raise InvalidInput("Name the memory by agent_id and key, or by id, not by both.")

    @property
    def address(self) -> Address:
        return self.id or (self.agent_id or "", self.key or "")


class Paged(Arguments):
    """With `limit=None`, a client asks a server for one page after another."""

    limit: _Limit | None = PAGE
    cursor: Annotated[str, Rule(lambda text, name: checks.check_text(text, name, MAX_QUERY_BYTES))] | None = None


class SessionSince(Arguments):
    """A session's memories of these `kinds`, and the cursor up to which the caller knows them."""

    session_id: Name
    kinds: Kinds | None = None
    after: Annotated[str, Rule(lambda cursor, _: check_after(cursor))] | None = None


class WithVector(Arguments):
    vector: Vector | None = None
    vector_model: Name | None = None

    def check(self) -> None:
        if self.vector is None and self.vector_model is not None:
            raise InvalidInput("vector_model names the model of a vector. Give the vector too.")
