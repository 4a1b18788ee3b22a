"""Reads text files however they were saved, and JSON Lines from them."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO

from ..model.checks import MAX_VALUE_BYTES, brief, mended
from ..model.errors import InvalidInput, LimitExceeded, NotFound

# Value, text and context at their limits, with every character escaped.
MAX_ITEM_CHARS = 3 * 6 * MAX_VALUE_BYTES
TOO_COMPLEX = "It is nested too deeply, or holds too long a number. Simplify it."
_HALF_AN_EMOJI = re.compile(rb"\xf0\x9f[\x80-\xbf]?|\xed[\xa0-\xbf][\x80-\xbf]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _undecoded(error: UnicodeError) -> tuple[str | bytes, int]:
    """A text that was cut inside an emoji is no sign of another encoding."""
    assert isinstance(error, UnicodeDecodeError)
    if error.encoding == "utf-8":
        if half := _HALF_AN_EMOJI.match(error.object, error.start):
            return "\ufffd", half.end()
    elif "16" in error.encoding and error.end - error.start > 1:
        return "\ufffd", error.start + 2
    return codecs.lookup_error("surrogateescape")(error)


codecs.register_error(__name__, _undecoded)


class at(AbstractContextManager[None]):
    """Names the place in any error about its content."""

    def __init__(self, place: str) -> None:
        self._place = place

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, InvalidInput | NotFound):
            raise (type(error) if isinstance(error, InvalidInput) else InvalidInput)(
                f"{self._place}: {error}"
            ) from None


def line_of(path: Path, number: int) -> str:
    return f"{path.name}, line {number}"


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as raw:
            return raw.read(count)
    except OSError as error:
        raise _unreadable(path, error) from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """UTF-8, UTF-16 or UTF-32, with any line ending. Bytes that are not UTF-8 are left for `check_decoded`."""
    try:
        with path.open(encoding=json.detect_encoding(first_bytes(path, 4)), errors=__name__) as file:
            yield file
    except OSError as error:
        raise _unreadable(path, error) from None
    except UnicodeError:
        raise InvalidInput(f"{path.name} is not valid text. Save it as UTF-8.") from None


def text_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ITEM_CHARS + 1), ""), 1):
            check_decoded(line, path, number)
            yield number, line.lstrip("\ufeff")  # files that were joined have a mark at each seam


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in text_lines(path):
        if line.strip():
            with at(line_of(path, number)):
                item = parse_object(line.strip())
            yield number, item


def _unreadable(path: Path, error: OSError) -> InvalidInput:
    return InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.")


def check_decoded(line: str, path: Path, number: int) -> None:
    if len(line) > MAX_ITEM_CHARS:
        raise LimitExceeded(f"{line_of(path, number)}: It is longer than any memory can be. Put one item on each line.")
    try:
        line.encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"{line_of(path, number)}: It is not UTF-8. Save the file as UTF-8.") from None


def parse_json(text: str) -> Any:
    return without_halves(json.loads(text), text)


def without_halves(value: Any, written: str) -> Any:
    """The value of some JSON, with U+FFFD for each half of an emoji, which JSON can write and UTF-8 cannot."""
    if not _ESCAPED_SURROGATE.search(written):
        return value
    return json.loads(mended(json.dumps(value, ensure_ascii=False)))


def parse_object(line: str) -> dict[str, Any]:
    try:
        item = parse_json(line)
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"It is not JSON ({error.msg}, column {error.colno}). Each line must be one whole JSON object."
        ) from None
    except (RecursionError, ValueError):
        raise LimitExceeded(TOO_COMPLEX) from None
    if not isinstance(item, dict):
        raise InvalidInput(f"It holds {brief(item)}. Each line must be one JSON object.")
    return item


def list_in(value: dict[str, Any], name: str) -> list[Any]:
    items = value.get(name) or []
    if not isinstance(items, list):
        raise InvalidInput(f"Its {name} must be a list.")
    return items
