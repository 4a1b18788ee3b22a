"""Detects a file's format from its name and content."""

import os
from pathlib import Path

from ..model.checks import brief
from ..model.errors import InvalidInput
from .documents import SUFFIXES
from .exports import HEADER
from .folders import is_chat_export, is_history
from .formats import notebook, notes, table
from .formats.json_values import json_values
from .lines import first_bytes, open_text
from .transcripts import transcript_file

DOCUMENTS = ("markdown", "html", "text")

_SQLITE = b"SQLite format 3\0"
_CHOICES = ("json", "jsonl", "csv", "notes", "langgraph", "transcripts", *DOCUMENTS)
_NOTES = ("memory.md", *notes.PROJECT_FILES)
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".af", "")  # the JSON reader says what is wrong with these
_ARCHIVE_SIGNATURES = (b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")  # zip and .xlsx, gzip, .xls


def recognise(file: Path, format: str | None) -> str:
    """Returns `format`, or the detected format if it is None. JSON Lines is returned as "json".

    A directory is "folder", an exported log is "export", a Markdown export is "notebook", and all of a chat
    application's export is "chats".
    """
    if format not in (None, *_CHOICES):
        raise InvalidInput(f"format must be one of {', '.join(_CHOICES)}, not {brief(format)}.")
    if format is None and is_chat_export(file):
        return "chats"
    if os.path.isdir(file):
        if format == "transcripts" or (format is None and is_history(file)):
            return "transcripts"
        if format not in (None, *DOCUMENTS):
            raise InvalidInput(f"A folder is imported as documents, not as {format}. Name one file.")
        return "folder"
    format = format or _guess(file)
    if format in ("markdown", "notes") and notebook.is_notebook(file):
        return "notebook"
    if format in ("json", "jsonl"):
        return "export" if _is_export(file) else "transcripts" if transcript_file(file) else "json"
    return format


def is_document(file: Path) -> bool:
    """Whether a folder import takes this file. It takes documents and notes, but not exports or data files."""
    return file.suffix.lower() in SUFFIXES and recognise(file, None) in (*DOCUMENTS, "notes")


def is_database(file: Path) -> bool:
    return first_bytes(file, len(_SQLITE)) == _SQLITE


def _guess(file: Path) -> str:
    suffix = file.suffix.lower()
    if is_database(file):
        return "langgraph"
    if first_bytes(file, 4).startswith(_ARCHIVE_SIGNATURES):
        raise InvalidInput(f"{file.name} is a workbook or an archive. Save it as CSV, or unpack it.")
    if file.name.lower() in _NOTES:
        return "notes"
    if suffix in (".csv", ".tsv"):
        return "csv"
    if (document := SUFFIXES.get(suffix)) in ("markdown", "html"):
        return document
    if _is_json(file):  # JSON Lines and tables are often saved as .txt
        return "json"
    if table.is_table(file):
        return "csv"
    if notebook.is_notebook(file):
        return "notes"
    if not document and suffix not in _JSON_SUFFIXES:
        raise InvalidInput(
            f"{file.name} is in no format that can be imported. To store it as a document, set the format to text. "
            "If it configures mem0, use --from-mem0, or import_mem0 in Python."
        )
    return document or "json"


def _is_export(file: Path) -> bool:
    with open_text(file) as text:
        if f'"{HEADER}"' not in text.read(1 << 20):  # avoids parsing a large first value twice
            return False
    _, first = next(json_values(file), (0, None))
    return isinstance(first, dict) and HEADER in first


def _is_json(file: Path) -> bool:
    try:
        _, first = next(json_values(file), (0, None))
    except InvalidInput:
        with open_text(file) as text:
            return file.suffix.lower() not in SUFFIXES and text.read(4096).lstrip("\ufeff \t\n").startswith(("{", "["))
    return isinstance(first, dict | list)
