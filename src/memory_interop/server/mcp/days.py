"""Times as models give them. A model knows today's date and not the hour, and by the date it means now."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from ...model.results import TIME_FIELDS
from ...model.times import AsOf, position_or_time, to_datetime, to_iso
from ...store.views import now_of
from .arguments import is_blank
from .scopes import Scopes

_NOW = ("now", "today", "current", "latest", "present")
_FIRST_ZONE, _LAST_ZONE = timedelta(hours=14), timedelta(hours=-12)


def known_at(scopes: Scopes, as_of: str) -> AsOf | None:
    moment = position_or_time(as_of)
    return true_at(scopes, moment) if isinstance(moment, str) else moment


def true_at(scopes: Scopes, moment: str) -> str | None:
    """None for now. Another date means that day's end."""
    start = true_from(scopes, moment)
    return _end(day) if (day := _day(start)) else start


def true_from(scopes: Scopes, moment: str) -> str | None:
    """None for now. As midnight, today would be before all that was written today."""
    if not moment or moment.strip().lower() in _NOW:
        return None
    try:
        exact = datetime.fromisoformat(moment.strip().upper())
    except ValueError:  # the store says how to write one
        return moment
    return None if exact.time() == time.min and _is_today(scopes, exact.date()) else moment


def whole_days(scopes: Scopes, filter: Mapping[str, Any]) -> dict[str, Any]:
    """A filter less its blank conditions, in which a date covers its whole day."""
    meant: dict[str, Any] = {}
    for field, condition in filter.items():
        if field in ("$and", "$or") and isinstance(condition, list):
            condition = [whole_days(scopes, part) if isinstance(part, dict) else part for part in condition]
        elif isinstance(condition, dict):
            condition = {name: item for name, item in condition.items() if name == "$ne" or not is_blank(item)}
        if not is_blank(condition):
            meant[field] = _spanning(scopes, condition) if field in TIME_FIELDS else condition
    return meant


def _spanning(scopes: Scopes, condition: Any) -> dict[str, Any]:
    spanning: dict[str, Any] = {}
    for name, operand in (condition if isinstance(condition, dict) else {"$eq": condition}).items():
        start = end = operand
        if day := _day(operand):
            end = _end(day)
            if _is_today(scopes, day):  # in a zone where that is not UTC's date
                now = _now(scopes)
                start, end = min(day, now.date()).isoformat(), _end(max(day, now.date()))
        if name == "$eq" and day:
            spanning |= {"$gte": start, "$lte": end}
        else:
            spanning[name] = end if name in ("$lte", "$gt") else start
    return spanning


def _is_today(scopes: Scopes, day: date) -> bool:
    now = _now(scopes)
    if scopes.is_local:
        return day in (now.date(), now.astimezone().date())
    return (now + _LAST_ZONE).date() <= day <= (now + _FIRST_ZONE).date()


def _now(scopes: Scopes) -> datetime:
    return to_datetime(now_of(scopes.store))


def _day(moment: object) -> date | None:
    try:
        return date.fromisoformat(moment.strip()) if isinstance(moment, str) else None
    except ValueError:
        return None


def _end(day: date) -> str:
    return to_iso(datetime.combine(day, time.max, UTC))
