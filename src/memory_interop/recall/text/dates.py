"""Finds the dates in a text: absolute ones, and those relative to the day on which it was written."""

import calendar
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from ...model.patterns import lazy
from .words import STOP_TERMS, terms

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]}|\\.)?" for name in _MONTHS) + r"|sept\.?"
_DAY = r"([0-3]?\d)(?:st|nd|rd|th)?\b"
_YEAR = r"((?:19|20)\d\d)\b"
_SPELLED = lazy(
    rf"\b(?:{_DAY}\s+(?:of\s+)?)?({_MONTH})(?![a-z])(?:\s*{_DAY})?(?:,?\s*(?:of\s+)?{_YEAR})?", re.IGNORECASE
)
_NUMERIC = lazy(r"(?<![\w-])((?:19|20)\d\d)(?:[-/\u5e74]([01]?\d)(?:[-/\u6708]([0-3]?\d))?)?(?!\d)")
_BEFORE_A_MONTH = lazy(r"\b(?:in|of|during|since|last|early|late|mid)[ -]$", re.IGNORECASE)
MAX_DATES = 4

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNT = rf"\d{{1,3}}|an?|{'|'.join(_NUMBERS)}"
_DAYS_AWAY = {"day before yesterday": -2, "yesterday": -1, "last night": -1, "tomorrow": 1, "day after tomorrow": 2}
_DAYS_AWAY |= dict.fromkeys(("today", "tonight", "this morning", "this afternoon", "this evening"), 0)
_STEPS = {"last": -1, "this past": -1, "this": 0, "next": 1}
# "The last day" and "our next week there" count from some other day.
_RELATIVE = lazy(
    rf"""\b(?: (?P<day>{"|".join(map(re.escape, _DAYS_AWAY))})
    | (?<!the\s)(?<!my\s)(?<!our\s)(?<!his\s)(?<!her\s) (?P<step>{"|".join(map(re.escape, _STEPS))}) \s
      (?P<unit>weekend|week|month|year|(?:mon|tues|wednes|thurs|fri|satur|sun)day|fri|tues|thurs)
    | (?P<count>{_COUNT}) \s (?P<units>day|week|month|year)s? \s ago )\b""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_RELATIVE_HINT = lazy("day|night|morrow|last|this|next|ago")


class Relative(NamedTuple):
    """A phrase such as "last week", its end offset in the text, and the first and last day that it means."""

    words: str
    end: int
    first: date
    last: date

    @property
    def days(self) -> range:
        return range(self.first.toordinal(), self.last.toordinal() + 1)

    def __str__(self) -> str:
        if len(self.days) > 7:
            return self.first.isoformat()[: 4 if len(self.days) > 31 else 7]
        return {1: "", 2: "weekend of ", 7: "week of "}[len(self.days)] + self.first.isoformat()


class Period(NamedTuple):
    """A day, a month or a year. With no year, that day or month of any year."""

    year: int | None
    month: int | None
    day: int | None
    terms: list[int]  # of its words in the query, which a text about it would have

    def seconds(self, any_year: int) -> tuple[int, int]:
        """Its start and end, in seconds since 1970."""
        year = self.year or any_year
        days = calendar.monthrange(year, self.month or 12)[1]
        first = datetime(year, self.month or 1, min(self.day or 1, days), tzinfo=UTC)
        last = datetime(year, self.month or 12, min(self.day or days, days), tzinfo=UTC)
        return int(first.timestamp()), int(last.timestamp()) + 86_400


def periods_in(query: str) -> list[Period]:
    """The absolute dates in a query: those with English month names, and numeric ones that start with the year."""
    periods = []
    for match in _SPELLED.finditer(query):
        day_before, month, day_after, year = match.groups()
        day = day_before or day_after
        # Alone, "May" and "March" are as likely to be a name or a verb.
        if day or year or _BEFORE_A_MONTH.search(query[max(0, match.start() - 8) : match.start()]):
            number = [name[:3] for name in _MONTHS].index(month[:3].casefold()) + 1
            periods.append(Period(int(year) if year else None, number, int(day or 0) or None, _terms(match[0])))
    for match in _NUMERIC.finditer(_SPELLED.sub(" ", query)):
        year, month, day = match.groups()
        if int(month or 1) in range(1, 13):
            periods.append(Period(int(year), int(month) if month else None, int(day or 0) or None, _terms(match[0])))
    return periods[:MAX_DATES]


def relatives_in(text: str, today: date) -> Iterator[Relative]:
    """The relative dates in a text that was written on `today`."""
    if _RELATIVE_HINT.search(text.lower()):
        for match in _RELATIVE.finditer(text):
            try:
                yield Relative(match[0], match.end(), *_resolve(match, today))
            except (ValueError, OverflowError):  # outside the calendar
                continue


def _resolve(match: re.Match[str], today: date) -> tuple[date, date]:
    if match["day"]:
        return _counted(today, "day", _DAYS_AWAY[match["day"].lower()])
    if count := (match["count"] or "").lower():
        number = int(count) if count.isdecimal() else _NUMBERS.index(count) + 1 if count in _NUMBERS else 1
        return _counted(today, match["units"].lower(), -number)
    step, unit = _STEPS[match["step"].lower()], match["unit"].lower()
    if unit in ("week", "month", "year"):
        return _counted(today, unit, step)
    if unit == "weekend":
        sunday = _counted(today, "week", step)[1]
        return sunday - timedelta(1), sunday
    ahead = (_WEEKDAYS.index(unit[:3]) - today.weekday()) % 7
    return _counted(today, "day", ahead - 7 if step < 0 else ahead or 7 * step)


def _counted(today: date, unit: str, count: int) -> tuple[date, date]:
    """The first and last day of the day, week, month or year that is `count` from today's."""
    if unit == "day":
        return today + timedelta(count), today + timedelta(count)
    if unit == "week":
        monday = today + timedelta(7 * count - today.weekday())
        return monday, monday + timedelta(6)
    if unit == "year":
        return date(today.year + count, 1, 1), date(today.year + count, 12, 31)
    year, month = divmod(12 * today.year + today.month - 1 + count, 12)
    return date(year, month + 1, 1), date(year, month + 1, calendar.monthrange(year, month + 1)[1])


def _terms(written: str) -> list[int]:
    """The search terms of a date, without its year if it has more, since texts often leave the year out."""
    found = terms(written)
    return [term for term in terms(re.sub(rf",? +{_YEAR}", "", written)) if term not in STOP_TERMS] or found
