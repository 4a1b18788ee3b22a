"""Streams a JSON file: its values one after another, and of a list that is the whole file, the elements."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from ...model.checks import brief
from ...model.errors import InvalidInput, LimitExceeded
from ..lines import MAX_ITEM_CHARS, TOO_COMPLEX, check_decoded, line_of, open_text, without_halves

_BLOCK = 1 << 16
_LONGEST_TOKEN = 16  # an error this near the end of what was read may only mean that more is to come
_CONTENT = re.compile(r"[^\s\ufeff]")
_decode = json.JSONDecoder().raw_decode


def json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value, with the line that it starts on."""
    with open_text(path) as file:
        text = _Text(path, file)
        if not text.take("["):
            while text.peek():
                yield text.value()
            return
        while not text.take("]"):
            yield text.value()
            if not text.take(",") and text.peek() != "]":
                raise text.fault("The list lacks a comma here, or is cut short. Mend it, or save it again.")
        if text.peek():
            raise text.fault('More follows the list. Make the file one list, or write each as {"messages": [...]}.')


class _Text:
    def __init__(self, path: Path, file: TextIO) -> None:
        self._path = path
        self._file = file
        self._text = ""
        self._at = 0
        self._line = 1

    def peek(self) -> str:
        """The next character that is not blank, or "" at the end."""
        while not (found := _CONTENT.search(self._text, self._at)):
            self._advance(len(self._text))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def take(self, character: str) -> bool:
        if found := self.peek() == character:
            self._at += 1
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
                value = without_halves(value, self._text[self._at : end])
                break
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if not (is_cut and self._read_more()):
                    start, self._line = self._line, self._line + self._text.count("\n", self._at, error.pos)
                    item = f" The item starts on line {start}." if start != self._line else ""
                    found = brief(self._text[error.pos : error.pos + 20].partition("\n")[0])
                    problem = f"{error.msg.removesuffix(' at')} at {found}"
                    raise self.fault(f"It is not JSON ({problem}).{item} Mend it.") from None
            except (RecursionError, ValueError):
                raise LimitExceeded(f"{line_of(self._path, self._line)}: {TOO_COMPLEX}") from None
        line = self._line
        check_decoded(self._text[self._at : end], self._path, line)
        self._advance(end)
        return line, value

    def fault(self, message: str) -> InvalidInput:
        return InvalidInput(f"{line_of(self._path, self._line)}: {message}")

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """It doubles what is held, so that a long value is not parsed over and over."""
        held = len(self._text) - self._at
        if held > MAX_ITEM_CHARS:
            raise self.fault("The item is longer than any memory can be. Split it.")
        if more := self._file.read(max(_BLOCK, held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
