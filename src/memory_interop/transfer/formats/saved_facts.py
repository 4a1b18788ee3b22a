"""What a chat product has saved about its user, as facts."""

import re
from collections.abc import Iterator
from typing import Any

from ...model.secrets import mask_secrets
from ..front_matter import front_matter
from ..items import Item, ItemReader
from .note_blocks import notes_in

# These products write a heading as a line in bold, and a lesser one in italics.
_HEADING = re.compile(r"(?m)^(\*\*?)([^*\s][^*\n]{0,80}(?<![.!?:]))\1[ \t]*$")


def facts_in(
    reader: ItemReader, markdown: str, place: str, framework: str, prefix: str, title: str, fields: dict[str, Any]
) -> Iterator[Item]:
    """A fact for each list item and paragraph, numbered after `prefix`. It starts with `title` and its headings."""
    markdown = mask_secrets(markdown.replace("\r\n", "\n"))
    body = _HEADING.sub(_as_heading, markdown[front_matter(markdown).length :])
    for number, note in enumerate(notes_in(body), 1):
        above = " > ".join(filter(None, (title, *note.headings)))
        value = f"{above}{': ' if above else ''}{note.lead_in}{note.body}"
        yield reader.read(fields | {"value": value}, f"{place}, note {number}", framework, prefix)


def _as_heading(line: re.Match[str]) -> str:
    return f"{'#' * (7 - len(line[1]))} {line[2]}"
