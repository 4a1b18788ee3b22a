"""CSV import and export.

The delimiter is the one that splits the header into known column names. Sniffers (`csv.Sniffer`, CleverCSV) guess wrong
on files with title rows or a single column.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ...model.checks import KINDS, brief, check_object, to_json
from ...model.errors import InvalidInput
from ...store.stores import AnyStore, sync_store
from ..edits import Edits
from ..items import Conversation, Item, ItemReader
from ..lines import MAX_ITEM_CHARS, at, line_of, parse_json, text_lines
from ..pages import current_memories

_EXPORTED = (
    "position", "space", "agent_id", "key", "value", "value_type", "kind", "context", "valid_from", "expires_at", "id",
    "version",
)  # fmt: skip
_NAMES = ("space", "agent_id", "key")
# The column names for each field, in order of preference. Other columns go into the context.
_HEADERS = {
    "value": ("value", "content", "text", "memory", "message", "fact", "note", "body", "notes"),
    "time": ("valid_from", "timestamp", "updated_at", "created_at", "datetime", "date", "created", "time"),
    "space": ("space", "user_id"),
    "agent_id": ("agent_id", "agent"),
    "session_id": ("session_id", "session", "conversation_id", "thread_id", "run_id"),
    "key": ("key",),
    "id": ("id", "message_id"),
    "role": ("role",),
    "name": ("name", "speaker"),
    "kind": ("kind",),
    "context": ("context", "metadata"),
    "expires_at": ("expires_at", "expires"),
}
_KNOWN = {header.replace("_", ""): header for headers in (*_HEADERS.values(), _EXPORTED) for header in headers}
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_LINES_BEFORE_HEADER = 50
_MAX_HEADER_CHARS = 1 << 16
_SAMPLE_ROWS = 3
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NEEDS_ESCAPE = re.compile(
    r"[\t\r\n']|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|\s*(?:true|false|#[\w/]+[!?]?)\s*$"
    r"|(?=.*\d)(?:[\d\s.,:/%$€£()e+-]|[ap]m|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}+)++$",
    re.IGNORECASE,
)


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def export_csv(store: AnyStore, out: TextIO, *, spaces: Iterable[str] | None = None) -> int:
    """Writes the current memories, except those of the kind `state`, to `out` as CSV. Returns how many it wrote.

    `out` is a text file opened with `newline=""`. `spaces` names the spaces to export, by default all of them.
    """
    out.write("\ufeff")  # without it, Excel does not read UTF-8
    writer, count = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC), 0
    out.write(",".join(_EXPORTED) + "\r\n")
    for memory in current_memories(sync_store(store), spaces, [kind for kind in KINDS if kind != "state"]):
        row = memory.to_dict() | {"value_type": "text", "context": to_json(memory.context) if memory.context else ""}
        if not isinstance(memory.value, str):
            row |= {"value_type": "json", "value": to_json(memory.value)}
        writer.writerow(_escape_cell(name, row[name] or "") for name in _EXPORTED)
        count += 1
    return count


def _escape_cell(name: str, content: Any) -> Any:
    if name in _NAMES and ("\r" in content or "\n" in content):  # editors change line endings, which would rename it
        return f"'{json.dumps(content)}"
    return f"'{content}" if isinstance(content, str) and _NEEDS_ESCAPE.match(content) else content


def is_table(path: Path) -> bool:
    """Whether the content is CSV: a header with two known columns, followed by rows of the same width."""
    header = _find_header(path)
    if header is None or sum(name in _KNOWN.values() for name in header.names) < 2:
        return False
    try:
        widths = {len(cells) for _, cells in islice(_rows(path, header), _SAMPLE_ROWS)}
    except InvalidInput:
        return False
    return widths == {len(header.names)}


def read(reader: ItemReader) -> Iterator[Item]:
    path, header = reader.path, _find_header(reader.path)
    if header is None:
        raise InvalidInput(
            f"{path.name} has no header row that names the column to remember. "
            f"Call that column one of: {', '.join(_HEADERS['value'])}."
        )
    names = header.names
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InvalidInput(f"{line_of(path, header.line)}: Two columns are called {brief(twice[0])}. Rename one.")
    columns = {field: next((name for name in headers if name in names), "") for field, headers in _HEADERS.items()}
    edits = Edits(reader) if {"value_type", "id", "version", "key", "value"} <= set(names) else None
    for number, cells in _rows(path, header):
        with at(place := line_of(path, number)):
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InvalidInput(f"It has more cells than the header. Quote any that holds {header.delimiter!r}.")
            row = {name or f"column {n}": cell for n, (name, cell) in enumerate(zip(names, cells, strict=False), 1)}
            if edits:
                yield _read_exported_row(reader, edits, row, place)
            else:
                fields = _fields(row, columns)
                yield reader.read(fields, place, within=Conversation({"user_id": fields.get("space")}))


def _rows(path: Path, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's line number and cells. Skips blank rows, and headers repeated in concatenated files."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ITEM_CHARS))
    lines = (line for _, line in islice(text_lines(path), header.line, None))
    rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    number = header.line + 1
    try:
        for cells in rows:
            is_header = len(cells) == len(header.names) > 1 and all(map(eq, map(_column_name, cells), header.names))
            is_fence = cells == ["```"]  # a Markdown code fence, copied with the table
            if any(cell.strip() for cell in cells) and not is_header and not is_fence:
                yield number, cells
            number = header.line + rows.line_num + 1
    except csv.Error:
        raise InvalidInput(
            f'{line_of(path, number)}: A quoted cell does not end properly. Close it, and write a " inside it as "".'
        ) from None


def _fields(row: dict[str, str], columns: dict[str, str]) -> dict[str, Any]:
    """Converts a row to the fields of a message or a memory. `columns` maps each field to its column."""
    rest: dict[str, Any] = {name: cell.strip() for name, cell in row.items() if cell.strip()}

    def take(*fields: str) -> dict[str, Any]:
        return {field: rest.pop(columns[field]) for field in fields if columns[field] in rest}

    if not (value := take("value").get("value")):
        raise InvalidInput(f"Its {columns['value']} is empty. Fill it in, or remove the row.")
    time = take("time").get("time")
    if time and columns["time"] == "date" and "time" in rest:
        time = f"{time} {rest.pop('time')}"
    fields = take("space", "agent_id") | {"timestamp": time}
    if rest.get(columns["context"], "").startswith("{"):
        rest = _json_cell(take("context")["context"], "context") | rest
    if columns["role"] in rest and not rest.get(columns["key"]):
        fields |= {"content": value, "role": take("role")["role"].lower()} | take("session_id", "id", "name")
        return fields | {"context": rest}
    if rest.get(columns["kind"], "").lower() in KINDS:
        fields["kind"] = take("kind")["kind"].lower()
    fields |= {"value": value} | (take("key") or take("id")) | take("expires_at")
    return fields | {"context": take("session_id") | rest}


def _read_exported_row(reader: ItemReader, edits: Edits, row: dict[str, str], place: str) -> Item:
    """Reads a row that `export_csv` wrote, undoing its escapes."""
    note: dict[str, Any] = {name: row[name].removeprefix("'") for name in _EXPORTED[1:] if row.get(name)}
    note |= {name: _json_cell(note[name], name) for name in _NAMES if row.get(name, "").startswith("'\"")}
    note.setdefault("value", "")
    if note.pop("value_type", None) == "json":
        note["value"] = _json_cell(note["value"], "value")
    if "context" in note:
        note["context"] = check_object(_json_cell(note["context"], "context"), "context")
    with suppress(KeyError, ValueError):
        note["version"] = int(note["version"])
    return edits.read(note, place) if "key" in note else reader.read(note, place)


def _json_cell(cell: str, what: str) -> Any:
    try:
        return parse_json(cell)
    except (ValueError, RecursionError):
        raise InvalidInput(f"Its {what} is {brief(cell)}, which is not JSON. Mend it.") from None


def _find_header(path: Path) -> _Header | None:
    """Picks the line and the delimiter that give the most known column names. Titles may come before that line."""
    lines = [line[:_MAX_HEADER_CHARS] for _, line in islice(text_lines(path), _LINES_BEFORE_HEADER)]
    best, best_score = None, (0, 0)
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            names = list(map(_column_name, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))
            if ranks := [-rank for rank, name in enumerate(_HEADERS["value"]) if name in names]:
                score = len(set(names) & set(_KNOWN.values())), max(ranks)
                # A line with one known name is data if an earlier header already has rows.
                follows_data = best is not None and "".join(lines[best.line : number - 1]).strip(f"{_DELIMITERS} \n")
                if score > best_score and (score[0] > 1 or not follows_data):
                    best, best_score = _Header(number, delimiter if len(names) > 1 else _NO_DELIMITER, names), score
    return best


def _column_name(header: str) -> str:
    """Normalises a header: `Created At`, `created-at` and `createdAt` all become `created_at`."""
    header = header.strip()
    return _KNOWN.get(re.sub(r"[\s_-]", "", header.lower()), header.lower()) if len(header) < 200 else header
