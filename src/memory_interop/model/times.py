"""Times: aware UTC datetimes outside, whole microseconds since 1970 inside."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

from .checks import Rule, brief, check_count, check_number
from .errors import InvalidInput

Time: TypeAlias = datetime | str
AsOf: TypeAlias = int | datetime | str
Duration: TypeAlias = float | timedelta
Clock: TypeAlias = Callable[[], datetime | float]

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
LAST_MICROS = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
CLOCK_SKEW = 5 * 60 * SECOND


class Moment(NamedTuple):
    """The events up to `position`, with expiry judged at `time`."""

    position: int
    time: Annotated[int, Rule(wire=datetime)]

    def to_dict(self) -> dict[str, Any]:
        return {"position": self.position, "time": to_iso(to_datetime(self.time))}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(data["position"], to_micros(data["time"], "time"))


def to_datetime(micros: int) -> datetime:
    return _EPOCH + _MICROSECOND * micros


def optional_datetime(micros: int | None) -> datetime | None:
    return None if micros is None else _EPOCH + _MICROSECOND * micros


def to_iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def check_time(moment: object, what: str) -> datetime:
    """An aware datetime, or ISO 8601 text, as UTC. Text with no offset is UTC."""
    if isinstance(moment, str):
        try:
            parsed = datetime.fromisoformat(moment.strip().upper())
        except ValueError:
            raise InvalidInput(
                f"{what} is {brief(moment)}, which is not an ISO 8601 time. Write it like 2025-03-01T09:30:00Z."
            ) from None
        moment = parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    if not isinstance(moment, datetime):
        raise InvalidInput(f"{what} must be a datetime or ISO 8601 text, not {brief(moment)}.")
    if moment.utcoffset() is None:
        raise InvalidInput(f"{what} has no time zone, so it could mean several moments. Add tzinfo=datetime.UTC.")
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise InvalidInput(f"{what} is outside the years 1 to 9999 in UTC. Use a nearer time.") from None


def to_micros(moment: object, what: str) -> int:
    return (check_time(moment, what) - _EPOCH) // _MICROSECOND


def optional_micros(moment: object, what: str) -> int | None:
    return None if moment is None else to_micros(moment, what)


def check_ttl(ttl: object, what: str = "ttl") -> int | None:
    """Seconds or a timedelta, as microseconds."""
    if ttl is None:
        return None
    seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else check_number(ttl, what)
    if seconds <= 0:
        raise InvalidInput(f"{what} must be above zero, not {seconds:g} seconds. A ttl of None never ends.")
    return max(1, round(min(seconds * SECOND, LAST_MICROS)))


def check_valid_from(valid_from: int, now: int) -> int:
    if valid_from > now + CLOCK_SKEW:
        raise InvalidInput(
            f"The time {to_iso(to_datetime(valid_from))} is in the future, and a memory cannot be valid from then. "
            "Check its time zone, or put the date in the value."
        )
    return min(valid_from, now)


def check_as_of(as_of: object, what: str = "as_of") -> int | datetime | None:
    if as_of is None:
        return None
    return check_time(as_of, what) if isinstance(as_of, str | datetime) else check_count(as_of, what)


def position_or_time(text: str | None) -> AsOf | None:
    """An `as_of` that came as text, on a command line or in an address."""
    return int(text) if text and text.isdecimal() and len(text) < 20 else text


def read_clock(clock: Clock) -> int:
    now = clock()
    if not isinstance(now, float | int):
        return to_micros(now, "The clock's time")
    if not 0 <= now * SECOND <= LAST_MICROS:
        raise InvalidInput(f"The clock returned {brief(now)}. It must give seconds since 1970, or a datetime.")
    return round(now * SECOND)
