"""Read records: which versions an agent was shown. They stand beside the log, and take no position in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from .checks import MAX_QUERY_BYTES, brief, check_count, check_list, check_name, check_space, check_text, optional_name
from .errors import InvalidInput
from .json_form import JsonForm
from .times import check_as_of, check_time


class Shown(NamedTuple):
    """One version that a `Reading` showed, with the position at which it was written."""

    space: str
    id: str
    version: int
    position: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading(JsonForm):
    """A read record: what one read showed an agent. A log stores it as the body of a `log.ReadRecord`.

    `position` is the head that the read saw. Records sort by `id`: by position, then by time.

    A read through `also_read` leaves a record in each other space that it showed memories of. That record has no
    query, and names the full one by `origin_space` and `origin_id`.
    """

    agent_id: str
    run_id: str | None = None
    verb: str
    query: str | None = None
    as_of: int | datetime | None = None
    shown: tuple[Shown, ...]
    position: int = 0
    id: str
    recorded_at: datetime
    origin_space: str | None = None
    origin_id: str | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`, with every field checked."""
        try:
            return cls(**{name: check(data.get(name), name) for name, check in _CHECKS.items()})
        except (AttributeError, InvalidInput) as error:
            raise InvalidInput(f"The read record is malformed ({error}). Pass it as the store gave it.") from None


def check_shown(versions: object, what: str) -> tuple[Shown, ...]:
    return tuple(map(_to_shown, check_list(versions, what)))


def _to_shown(version: Any) -> Shown:
    if not isinstance(version, Shown | Mapping):
        raise InvalidInput(f"What was shown must have a space, an id, a version and a position, not {brief(version)}.")
    space, id, number, position = version if isinstance(version, Shown) else map(version.get, Shown._fields)
    return Shown(
        check_space(space),
        check_name(id, "id"),
        check_count(number, "version", 1),
        check_count(position, "position", 1),
    )


_CHECKS: dict[str, Any] = {
    **dict.fromkeys(("agent_id", "verb", "id"), check_name),
    **dict.fromkeys(("run_id", "origin_space", "origin_id"), optional_name),
    "query": lambda query, name: None if query is None else check_text(query, name, MAX_QUERY_BYTES),
    "position": check_count,
    "as_of": check_as_of,
    "shown": check_shown,
    "recorded_at": check_time,
}
