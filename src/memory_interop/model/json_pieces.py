"""Large JSON, read and written a piece at a time.

The `json` module keeps the interpreter's lock for a whole call, which for a large value stops every other thread for
most of a second. Between two pieces they can run. The results are the same as that module's.
"""

import functools
import heapq
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from sys import getsizeof
from typing import Any

PIECE = 64 * 1024  # characters that are read in one call
_READ_WHOLE = 16 * PIECE  # up to here, pieces are not worth their cost
_PIECE_IN_MEMORY = 256 * 1024  # bytes of objects that are written in one call
_MOST_ITEMS = 512
_MATCHED_DEPTH = 12

_scan = json.JSONDecoder().raw_decode
_blanks = re.compile(r"[ \t\n\r]*").match
_is_sharing = ContextVar("is_sharing", default=False)
_is_hurried = ContextVar("is_hurried", default=False)


class NeedsThread(Exception):
    """Work that was `hurried` met a large text."""


@contextmanager
def _set(flag: ContextVar[bool]) -> Iterator[None]:
    before = flag.set(True)
    try:
        yield
    finally:
        flag.reset(before)


sharing = functools.partial(_set, _is_sharing)
"""In this block large values are written in pieces too. Telling a value's size takes time, so only a server asks."""

hurried = functools.partial(_set, _is_hurried)
"""In this block, reading more than one piece raises `NeedsThread`."""


def raw_decode(text: str) -> tuple[Any, int]:
    """The value that the text starts with, and where it ends."""
    if len(text) > PIECE and _is_hurried.get():
        raise NeedsThread
    return _scan(text) if len(text) <= _READ_WHOLE else _read(text, 0)


def loads(data: bytes) -> Any:
    text = data.decode(json.detect_encoding(data), "surrogatepass")
    value, end = _read(text, _skip(text, 0))
    if _skip(text, end) != len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def encoder(**options: Any) -> Callable[[Any], str]:
    """A function that writes compact JSON, with these options of `json.JSONEncoder`."""
    whole = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), **options)
    at_once, is_sharing = whole.encode, _is_sharing.get

    def encode(value: Any) -> str:
        return "".join(_write(value, whole)) if is_sharing() and _is_large(value) else at_once(value)

    return encode


@functools.cache
def _whole_items() -> re.Pattern[str]:
    """Matches items of a list or an object, each up to its end. It only finds where to cut: `json` checks them."""
    string, nested = r'"(?>(?:[^"\\]++|\\.)*)"', "(?!)"
    for _ in range(_MATCHED_DEPTH):
        nested = rf'[\[{{](?>(?:[^"\[\]{{}}]++|{string}|{nested})*)[\]}}]'
    item = rf'(?>(?:[^"\[\]{{}},]++|{string}|{nested})+)(?=[,\]}}])'
    return re.compile(f"{item}(?:,{item})*")


def _skip(text: str, at: int) -> int:
    return _blanks(text, at).end()  # type: ignore[union-attr]


def _after(mark: str, text: str, at: int) -> int:
    if not text.startswith(mark, at := _skip(text, at)):
        raise json.JSONDecodeError(f"Expecting {mark!r}", text, at)
    return _skip(text, at + 1)


def _read(text: str, at: int) -> tuple[Any, int]:
    if not text.startswith(("[", "{"), at):
        return _scan(text, at)
    found: Any
    found, opener, closer = ([], "[", "]") if text[at] == "[" else ({}, "{", "}")
    add = found.extend if opener == "[" else found.update
    if text.startswith(closer, at := _skip(text, at + 1)):
        return found, at + 1
    while True:
        if items := _whole_items().match(text, at, at + PIECE):
            try:
                add(json.loads(opener + items[0] + closer))
            except json.JSONDecodeError as error:
                raise json.JSONDecodeError(error.msg, text, at + error.pos - 1) from None
            at = items.end()
        elif opener == "[":
            item, at = _read(text, at)
            found.append(item)
        else:
            _after('"', text, at)
            name, at = _scan(text, at)
            found[name], at = _read(text, _after(":", text, at))
        if text.startswith(closer, at := _skip(text, at)):
            return found, at + 1
        at = _after(",", text, at)


def _is_large(value: Any) -> bool:
    """Whether it has parts, and more than a piece of them. It looks no further than that."""
    left, level = _PIECE_IN_MEMORY, [value]
    while holders := [item for item in level if isinstance(item, (dict, list, tuple))]:
        if 8 * sum(map(len, holders)) > left:
            return True
        level = list(chain.from_iterable([item.values() if isinstance(item, dict) else item for item in holders]))
        if (left := left - sum(map(getsizeof, level))) < 0:
            return True
    return False


def _batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(islice(rest, _MOST_ITEMS)):
        yield batch


def _write(value: Any, whole: json.JSONEncoder) -> Iterator[str]:
    """The pieces of a value that is large."""
    is_object = isinstance(value, dict)
    items = heapq.merge(*[sorted(names) for names in _batches(value)]) if is_object and whole.sort_keys else value
    mark = "{" if is_object else "["
    for batch in _batches(items):
        waiting = [batch]
        while waiting:
            batch = waiting.pop()
            part: Any = {name: value[name] for name in batch} if is_object else batch
            if not _is_large(part):
                yield mark + whole.encode(part)[1:-1]
            elif half := len(batch) // 2:
                waiting += batch[half:], batch[:half]
                continue
            else:
                item = part[batch[0]] if is_object else part[0]
                yield mark + whole.encode({batch[0]: 0})[1:-2] if is_object else mark
                yield from _write(item, whole) if _is_large(item) else [whole.encode(item)]
            mark = ","
    yield "}" if is_object else "]"
