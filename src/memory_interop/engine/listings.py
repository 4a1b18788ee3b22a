"""Listing, counting and comparing what a space held at a moment."""

import base64
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from ..log import LogReader, Scan
from ..log.pages import PAGE, read_between, scan_all
from ..log.protocol import Order, sort_key
from ..model.checks import MAX_INTEGER, check_choice, check_count, check_name, to_json
from ..model.errors import InvalidInput
from ..model.records import session_in, text_digest, to_memory
from ..model.results import Change, Page
from ..model.times import Moment
from ..projections.catalog.cache import Catalog
from ..requests.reads import ORDERS, Query, Selection
from .appender import current_version
from .selection import Selector


def list_page(log: LogReader, catalog: Catalog, space: str, query: Query, at: Moment) -> Page:
    order_by, limit, offset, cursor = query.order_by, query.limit, query.offset, query.cursor
    after, before = None, 0
    if cursor is not None:
        (at, before, order_by, after), offset = _read_cursor(log, space, cursor), 0
    scan = replace(_scan_for(query, at), order=cast(Order, order_by.removeprefix("-")), descending=order_by[0] == "-")
    selector = Selector(log, catalog, space, scan, query.filter)
    matches = islice(selector.matches(after, PAGE if limit is None else offset + limit + 1, before), offset, None)
    listed = list(islice(matches, limit))
    page = Page(memory for _, memory in listed)
    if listed and limit is not None and next(matches, None):
        state = [space, *at, before + offset + len(listed), order_by, *sort_key(listed[-1][0], scan.order)]
        page.cursor = base64.urlsafe_b64encode(to_json(state).encode()).decode()
    return page


def count(log: LogReader, catalog: Catalog, space: str, selection: Selection, at: Moment) -> int:
    return Selector(log, catalog, space, _scan_for(selection, at), selection.filter).count()


def diff(log: LogReader, space: str, start: Moment, end: Moment) -> list[Change]:
    early, late = sorted((start, end))
    touched = {record.created for record in scan_all(log, space, Scan(early, expiring_by=late.time))}
    touched.update(record.created for record in read_between(log, space, early.position, late.position))
    changes = []
    for created in sorted(touched):
        old, new = (
            current_version(log, space, log.latest(space, created, at.position), at.time) for at in (start, end)
        )
        if (old and old.position) != (new and new.position):
            changes.append(Change(old and to_memory(space, old), new and to_memory(space, new)))
    return changes


def _scan_for(selection: Selection, at: Moment) -> Scan:
    """As much of the selection as a log can apply. The filter still judges each record."""

    def required(field: str) -> str | None:
        value = selection.filter.required(field) if selection.filter else None
        return value if isinstance(value, str) and "\0" not in value else None

    def narrowed(names: Sequence[str] | None, field: str) -> Sequence[str] | None:
        return [name] if names is None and (name := required(field)) else names

    kinds, text = narrowed(selection.kinds, "kind"), required("text")
    digests = {text_digest(kind, text) for kind in kinds} if text and kinds else set()
    return Scan(
        at,
        agent_ids=narrowed(selection.agent_ids, "agent_id"),
        kinds=kinds,
        text_digest=digests.pop() if len(digests) == 1 else None,
        key=required("key"),
        key_prefix=required("key_prefix"),
        session_id=session_in({"session_id": required("context.session_id")}),
    )


def _read_cursor(log: LogReader, space: str, cursor: str) -> tuple[Moment, int, str, Sequence[Any]]:
    try:
        cursor_space, position, time, listed, order_by, *after = json.loads(base64.urlsafe_b64decode(cursor))
        at = Moment(check_count(position, "position"), check_count(time, "time", -MAX_INTEGER))
        listed = check_count(listed, "listed")
        if cursor_space != space or at.position > log.head(space).position:
            raise ValueError
        if check_choice(order_by, "order_by", ORDERS).endswith("key"):
            key, agent_id = after
            return at, listed, order_by, (check_name(key, "key"), check_name(agent_id, "agent_id"))
        (last,) = after
        return at, listed, order_by, (check_count(last, "position"),)
    except (ValueError, TypeError, RecursionError):
        raise InvalidInput("The cursor is not from a listing of this space. Pass a page's .cursor unchanged.") from None
