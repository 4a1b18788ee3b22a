"""Parses times as people and spreadsheets write them. A time with no zone is UTC, and an ambiguous date is refused.

dateutil does not fit: it reverses the sign of `GMT+0100`, fills missing parts from today's date, and picks the century
of a two-digit year by the current year. A row's time is part of its identity, so it must be read the same on any day.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from ..model.checks import brief
from ..model.errors import InvalidInput

_MAX_CHARS = 100
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
)  # fmt: skip
_CLOCK = re.compile(
    r"(?:(?<=\d)t|,?\s+(?:at\s+)?)(?P<hour>\d{1,2})(?=:|\s*[ap]\.?m)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?P<offset>[+-]\d\d(?::?\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPREADSHEET_DAYS = (25_569, 73_051)  # 1970 to 2100
_UNIX_SECONDS = (1e8, 1e10)  # 1973 to 2286


class Dates:
    """Reads the times of one source. Any date like 25/03/2024 fixes the order of day and month for all of them.

    Before `settle`, an ambiguous date is read as the earlier day and sets `guessed`, so that the caller reads the
    source again. After it, such a date raises unless the order is known.
    """

    def __init__(self, order: str | None = None, *, is_settled: bool = False) -> None:
        if order not in (None, "dmy", "mdy"):
            raise InvalidInput(f"The date order must be dmy or mdy, not {brief(order)}.")
        self._order = order
        self._settled = is_settled
        self.guessed = False

    def settle(self) -> None:
        self._settled = True

    def read(self, written: Any, what: str) -> datetime | None:
        """Returns the time in UTC, or None for a blank. Raises InvalidInput, naming `what`, for anything else."""
        if written is None or (isinstance(written, str) and not written.strip()):
            return None
        if moment := self._parse_or_none(written, what):
            return moment
        raise InvalidInput(
            f"{what} is {brief(written)}, which is not a time that can be read. Write it like 2025-03-01T09:30:00Z."
        )

    def past(self, written: str, what: str) -> datetime | None:
        """Like `read`, but returns None for an unreadable or future time. An ambiguous date still raises."""
        moment = self._parse_or_none(written, what)
        return moment if moment and moment <= datetime.now(UTC) else None

    def _parse_or_none(self, written: Any, what: str) -> datetime | None:
        try:
            if isinstance(written, list | dict) or len(text := " ".join(str(written).split())) > _MAX_CHARS:
                return None
            return self._parse(text.lower()).astimezone(UTC)
        except InvalidInput as error:
            raise InvalidInput(f"{what} is {brief(written)}, {error}") from None
        except (ValueError, OverflowError):
            return None

    def _parse(self, text: str) -> datetime:
        if _NUMBER.fullmatch(text) and not (text.isdigit() and len(text) == 8):
            return _from_number(float(text.replace(",", ".")))
        try:
            moment = datetime.fromisoformat(text.upper())
        except ValueError:
            clock = _CLOCK.search(text)
            year, month, day = self._year_month_day(_WEEKDAY.sub("", text[: clock.start()] if clock else text))
            moment = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}{_iso_clock(clock) if clock else ''}")
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def _year_month_day(self, text: str) -> tuple[int, int, int]:
        parts = re.split(r"[\s,./-]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b(?: of)?", "", text).strip(" .,"))
        first, second, last = parts
        if len(first) == 4 and first.isdigit():
            return int(first), int(second) if second.isdigit() else _month(second), int(last)
        if len(last) not in (2, 4):
            raise ValueError(text)
        year = int(last) + (0 if len(last) == 4 else 2000 if int(last) < 69 else 1900)
        if not first.isdigit():
            return year, _month(first), int(second)
        if not second.isdigit():
            return year, _month(second), int(first)
        return year, *self._month_and_day(int(first), int(second), dotted="." in text)

    def _month_and_day(self, first: int, second: int, *, dotted: bool) -> tuple[int, int]:
        if min(first, second) <= 12 < max(first, second):
            shown = "dmy" if first > 12 else "mdy"
            if self._order not in (None, shown):
                raise InvalidInput(f"but the other dates are in the order {self._order}. Write them all alike.")
            self._order = shown
        if order := self._order or ("dmy" if dotted else None):
            return (second, first) if order == "dmy" else (first, second)
        if first != second and first <= 12:
            if self._settled:
                raise InvalidInput("which could have the day or the month first. Give --date-order dmy or mdy.")
            self.guessed = True
        return min(first, second), max(first, second)


def _from_number(number: float) -> datetime:
    """A spreadsheet's serial date, or Unix time in seconds, milliseconds, microseconds or nanoseconds."""
    if _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for unit in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] <= number / unit < _UNIX_SECONDS[1]:
            return datetime.fromtimestamp(number / unit, UTC)
    raise ValueError(number)


def _month(name: str) -> int:
    """The number of the month that starts with these three or more letters. Raises ValueError if none does."""
    return [len(name) >= 3 and month.startswith(name) for month in _MONTHS].index(True) + 1


def _iso_clock(clock: re.Match[str]) -> str:
    hour = int(clock["hour"])
    if clock["half"]:
        if hour > 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    seconds = f"{clock['second'] or '00'}.{clock['fraction'] or '0'}"
    return f"T{hour:02}:{clock['minute'] or '00'}:{seconds}{clock['offset'] or ''}"
