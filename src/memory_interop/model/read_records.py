"""Read records: which versions an agent was shown. They stand beside the log, and take no position in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from .checks import MAX_QUERY_BYTES, check_count, check_name, check_space, check_text, optional_name
from .errors import InvalidInput
from .times import check_as_of, check_time, to_iso


class Shown(NamedTuple):
    """A version, and the position at which it was written."""

    space: str
    id: str
    version: int
    position: int


@dataclass(frozen=True, slots=True)
class Showing:
    """What one read returned. `position` is the head that it saw; None leaves that to the engine."""

    agent_id: str
    run_id: str | None
    verb: str
    query: str | None
    as_of: int | datetime | None
    shown: tuple[Shown, ...]
    position: int | None

    def to_dict(self) -> dict[str, Any]:
        data = {name: getattr(self, name) for name in self.__match_args__}
        data |= {name: to_iso(item) for name, item in data.items() if isinstance(item, datetime)}
        return data | {"shown": [version._asdict() for version in self.shown]}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`, with every field checked."""
        try:
            return cls(**{name: _CHECKS[name](data[name], name) for name in cls.__match_args__})
        except (KeyError, TypeError) as error:
            problem = f"has no {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
            raise InvalidInput(f"The read record {problem}. Pass it as the store gave it.") from None


@dataclass(frozen=True, slots=True)
class Reading(Showing):
    """A stored read record. A space's records sort by `id`: by position, then by time.

    A read through `also_read` leaves a record in each other space that it showed memories of. That record has no
    query, and names the full one by `origin_space` and `origin_id`.
    """

    position: int
    id: str
    recorded_at: datetime
    origin_space: str | None = None
    origin_id: str | None = None


def _check_shown(versions: Any, _: str) -> tuple[Shown, ...]:
    return tuple(
        Shown(
            check_space(version["space"]),
            check_name(version["id"], "id"),
            check_count(version["version"], "version", 1),
            check_count(version["position"], "position", 1),
        )
        for version in versions
    )


_CHECKS: dict[str, Any] = {
    **dict.fromkeys(("agent_id", "verb", "id"), check_name),
    **dict.fromkeys(("run_id", "origin_space", "origin_id"), optional_name),
    "query": lambda query, name: None if query is None else check_text(query, name, MAX_QUERY_BYTES),
    "position": lambda position, name: None if position is None else check_count(position, name),
    "as_of": check_as_of,
    "shown": _check_shown,
    "recorded_at": check_time,
}
