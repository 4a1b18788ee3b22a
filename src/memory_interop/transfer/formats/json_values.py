"""Streams the top-level values of a JSON file, or the elements of a file that is one list.

ijson does not fit: it gives no line numbers, and refuses a comma after the last element and a byte-order mark between
values. Its C parser also fails on lone surrogates.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from ...model.checks import brief
from ...model.errors import InvalidInput, LimitExceeded
from ..lines import MAX_ITEM_CHARS, TOO_COMPLEX, check_decoded, line_of, open_text, parse_json, replace_surrogates

_BLOCK = 1 << 16
_LONGEST_TOKEN = 16  # an error this close to the buffer's end may be a token that is only partly read
_CONTENT = re.compile(r"[^\s\ufeff]")
_decode = json.JSONDecoder().raw_decode


def json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Yields the line number at which each value starts, and the value."""
    with open_text(path) as file:
        scanner = _Scanner(path, file)
        if not scanner.take("["):
            while scanner.peek():
                line, value = scanner.value()
                yield line, _unquoted(value)
            return
        while not scanner.take("]"):
            yield scanner.value()
            if not scanner.take(",") and scanner.peek() != "]":
                raise scanner.fault("The list lacks a comma here, or is cut short. Mend it, or save it again.")
        if scanner.peek():
            raise scanner.fault('More follows the list. Make the file one list, or write each as {"messages": [...]}.')


def _unquoted(value: Any) -> Any:
    """Some programs save an object as a string that holds its JSON."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and value.lstrip().startswith("{"):
            return parse_json(value)
    return value


class _Scanner:
    """A buffered cursor over the file, which counts lines."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self._path = path
        self._file = file
        self._buffer = ""
        self._position = 0
        self._line = 1

    def peek(self) -> str:
        """The next character that is not blank, or "" at the end."""
        while not (found := _CONTENT.search(self._buffer, self._position)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def take(self, character: str) -> bool:
        if found := self.peek() == character:
            self._position += 1
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        while True:
            try:
                value, end = _decode(self._buffer, self._position)
                value = replace_surrogates(value, self._buffer[self._position : end])
                break
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - _LONGEST_TOKEN
                if not (is_cut and self._read_more()):
                    start, self._line = self._line, self._line + self._buffer.count("\n", self._position, error.pos)
                    item = f" The item starts on line {start}." if start != self._line else ""
                    found = brief(self._buffer[error.pos : error.pos + 20].partition("\n")[0])
                    problem = f"{error.msg.removesuffix(' at')} at {found}"
                    raise self.fault(f"It is not JSON ({problem}).{item} Mend it.") from None
            except (RecursionError, ValueError):
                raise LimitExceeded(f"{line_of(self._path, self._line)}: {TOO_COMPLEX}") from None
        line = self._line
        check_decoded(self._buffer[self._position : end], self._path, line)
        self._advance(end)
        return line, value

    def fault(self, message: str) -> InvalidInput:
        return InvalidInput(f"{line_of(self._path, self._line)}: {message}")

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._position, to)
        self._position = to

    def _read_more(self) -> bool:
        """Doubles the buffer, so that parsing a long value takes linear time. Returns False at the end of the file."""
        held = len(self._buffer) - self._position
        if held > MAX_ITEM_CHARS:
            raise self.fault("The item is longer than any memory can be. Split it.")
        if more := self._file.read(max(_BLOCK, held)):
            self._buffer, self._position = self._buffer[self._position :] + more, 0
        return bool(more)
