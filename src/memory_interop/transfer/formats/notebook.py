"""The Markdown export, which a person can edit and import again.

A comment under each heading says which version of which memory the note is. Its text runs to the next heading.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from ...model.checks import SEARCHED_KINDS
from ...model.errors import InvalidInput
from ...model.readable import speaker_of
from ...model.results import Memory
from ...store.stores import AnyStore, sync_store
from ..edits import Edits
from ..items import Item, ItemReader
from ..lines import at, line_of, open_text, parse_json, parse_object, text_lines
from ..pages import current_memories

_TAG = "<!-- memory-interop"
_INTRODUCTION = (
    f"{_TAG} notes: edit any note's text, or add one under a new ## heading, and import this file. "
    "Leave these comments as they are. -->\n"
)
_MARKER = re.compile(rf"\s*{_TAG} (\{{.*\}}) -->\s*$")
_HEADING = re.compile(r"(##?)[ \t]+(\S.*)")
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
# A line of text that would be taken for a heading, a marker or a byte-order mark.
_STRUCTURE = r"\\*(?:##?[ \t]|[^\S\n]*<!--|\ufeff)"
_EXPORTED_TITLE = re.compile(r"(?>.*? \().+, \d{4}-\d\d-\d\d\)")
_JSON_BLOCK = re.compile(r"\A\s*```\w*\n(.*)\n```\s*\Z", re.DOTALL)
_CARRIED = ("space", "agent_id", "key", "id", "version", "kind", "valid_from", "expires_at", "context")


def export_markdown(store: AnyStore, out: TextIO, *, spaces: Iterable[str] | None = None) -> int:
    """Writes the current memories, except documents and state, to the text file `out`. Returns how many it wrote.

    `spaces` names the spaces to export, by default all of them. `import_file` takes the edited file back.
    """
    out.write(_INTRODUCTION)
    space, count = None, 0
    for memory in current_memories(sync_store(store), spaces, SEARCHED_KINDS):
        if memory.space != space:
            space = memory.space
            out.write(f"\n# {_one_line(space)}\n{_marker({'space': space})}\n")
        out.write(_note(memory))
        count += 1
    return count


def is_notebook(path: Path) -> bool:
    with open_text(path) as file:
        return any(line.lstrip("\ufeff").startswith(_TAG) for line in iter(lambda: file.readline(1 << 16), ""))


def read(reader: ItemReader) -> Iterator[Item]:
    edits, space = Edits(reader), None
    for section in _sections(reader.path):
        with at(place := line_of(reader.path, section.line)):
            fields = dict(section.marker)
            space = fields.get("space", space)
            text = re.sub(rf"(?m)^\\(?={_STRUCTURE})", "", "".join(section.body)).lstrip("\n").rstrip()
            if "id" in fields:
                value = _json_value(text) if fields.pop("json", False) else text
                yield edits.read(fields | {"value": value}, place)
            elif text and _EXPORTED_TITLE.fullmatch(section.title):
                raise InvalidInput("The comment that identifies this note must follow its heading. Put it back.")
            elif text and section.level == "##":
                yield edits.read({"space": space, "key": section.title, "value": text}, place)
            elif text:
                raise InvalidInput("Text follows that belongs to no note. Put it under a heading like '## Its name'.")


@dataclass
class _Section:
    line: int
    level: str = ""
    title: str = ""
    marker: dict[str, Any] = field(default_factory=dict)
    body: list[str] = field(default_factory=list)


def _sections(path: Path) -> Iterator[_Section]:
    section, in_code = _Section(1), False
    for number, line in text_lines(path):
        if marker := _MARKER.match(line):
            if section.marker or "".join(section.body).strip():
                # Its heading was removed, or was taken for code because the note before left a block open.
                before = "".join(section.body).rstrip().rpartition("\n")
                if in_code and _HEADING.match(before[2]):
                    section.body = [before[0]]
                yield section
                section = _Section(number)
            with at(line_of(path, number)):
                section.marker, section.body, in_code = parse_object(marker[1]), [], False
        elif line.lstrip().startswith(_TAG):
            if not line.lstrip().startswith(f"{_TAG} notes"):
                with at(line_of(path, number)):
                    raise InvalidInput("The comment that identifies this note is damaged. Put it back on one line.")
        elif not in_code and (heading := _HEADING.match(line)):
            yield section
            section = _Section(number, heading[1], heading[2].rstrip())
        else:
            in_code ^= bool(_FENCE.match(line))
            section.body.append(line)
    yield section


def _note(memory: Memory) -> str:
    listed = memory.to_dict()
    marker = {name: listed[name] for name in _CARRIED if listed[name]}
    if isinstance(memory.value, str):
        text = re.sub(r"\r\n?", "\n", memory.value)
        text = re.sub(rf"(?m)^(?={_STRUCTURE})", r"\\", text)
    else:
        marker["json"] = True
        text = f"```json\n{json.dumps(memory.value, ensure_ascii=False, indent=2)}\n```"
    title = f"{memory.key} ({speaker_of(memory) or memory.agent_id}, {memory.valid_from:%Y-%m-%d})"
    return f"\n## {_one_line(title)}\n{_marker(marker)}\n\n{text}\n"


def _json_value(text: str) -> Any:
    block = _JSON_BLOCK.match(text)
    try:
        return parse_json(block[1] if block else text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"This note holds JSON, which no longer parses ({error}). Mend it.") from None


def _marker(fields: dict[str, Any]) -> str:
    escaped = json.dumps(fields, ensure_ascii=False).translate(
        {ord(c): f"\\u{ord(c):04x}" for c in ">\x85\u2028\u2029"}
    )
    return f"{_TAG} {escaped} -->"


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("<", "\\<") or "(blank)"
