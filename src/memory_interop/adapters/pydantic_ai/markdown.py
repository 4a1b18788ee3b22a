"""A Markdown file as the notes in it, from which it can be put together again exactly."""

import re
from typing import NamedTuple

_LEAD = re.compile(r"\s*(?:(?:[-*+]|\d{1,9}[.)])[ \t]+(?=\S))?")
_HEADING = re.compile(r"(#{1,6})[ \t]+(.*)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_PRIVATE_KEY = re.compile(r"[^\n]*?-----BEGIN [A-Z0-9 ]*PRIVATE KEY.{0,20000}?-----END [^\n]*", re.DOTALL)
_LINE = re.compile(r"[^\n]*")
_WRAPPED = re.compile(r"\n[ \t]+(?![-*+][ \t]|\d{1,9}[.)][ \t])\S[^\n]*")


class Note(NamedTuple):
    lead: str  # the white space and the list marker before it
    body: str
    headings: tuple[str, ...] | None  # those that it is under, or None if it is one


def split_notes(content: str) -> tuple[list[Note], str]:
    """Each line is a note, with its indented continuation. So is each block of code. White space is left at the end."""
    notes: list[Note] = []
    headings: dict[int, str] = {}
    place, last = 0, len(content.rstrip())
    while place < last:
        start = _end(_LEAD, content, place)
        end = _end(_LINE, content, start)
        line = content[start:end].rstrip()
        if heading := _HEADING.fullmatch(line):
            level = len(heading[1])
            headings = {above: title for above, title in headings.items() if above < level} | {level: heading[2]}
        elif fence := _FENCE.match(line):
            closing = re.compile(rf"\n[ \t]*{fence[0]}[^\n]*").search(content, end)
            end = closing.end() if closing else end
        elif key := _PRIVATE_KEY.match(content, start):
            end = key.end()  # one note, since masking would not recognise its separate lines
        else:
            while wrapped := _WRAPPED.match(content, end):
                end = wrapped.end()
        body = content[start:end].rstrip()
        notes.append(Note(content[place:start], body, None if heading else tuple(headings.values())))
        place = start + len(body)
    return notes, content[place:]


def _end(pattern: re.Pattern[str], content: str, start: int) -> int:
    match = pattern.match(content, start)
    return match.end() if match else start
