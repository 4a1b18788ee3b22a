"""Tables for people and JSON for programs on standard output; notes and progress on standard error."""

import io
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from typing import Any

import typer

from ..model.readable import speaker_of
from ..model.results import Event, Memory
from ..requests.upkeep import Progress

# Stored text must not be able to drive the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDTH_IN_A_PIPE = 200
_SECONDS_BETWEEN_NOTES = 2


def take_any_character() -> None:
    """Windows gives a pipe a code page that lacks most characters. Where an encoding was chosen, they are escaped."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_chosen = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            errors = stream.errors if stream is sys.stdin else "backslashreplace"
            stream.reconfigure(encoding=stream.encoding if is_chosen else "utf-8", errors=errors)


def printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


def print_json(data: Any, *, indent: int | None = 2) -> None:
    typer.echo(json.dumps(data, indent=indent, default=_json_form))


def _json_form(item: Any) -> Any:
    return item.to_dict() if hasattr(item, "to_dict") else asdict(item)


def excerpt(text: str, length: int = 200) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else f"{line[: length - 3]}..."


def moment(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}" if time else ""


def counted(number: int, one: str, many: str | None = None) -> str:
    many = many or ("memories" if one == "memory" else f"{one}s")
    return f"{number:,} {one if number == 1 else many}"


def summary(item: Memory | Event) -> str:
    if isinstance(item, Event) and item.text is None:
        return "(erased)" if item.erased else "(dropped by a compaction)" if item.dropped else ""
    speaker = speaker_of(item)
    return excerpt((f"{speaker}: " if speaker else "") + (item.text or json.dumps(item.value, ensure_ascii=False)))


def is_terminal() -> bool:
    return sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()


def ask(question: str) -> str:
    """Asks on standard error, so that the result stays alone on standard output."""
    typer.echo(question, err=True, nl=False)
    return sys.stdin.readline().strip()


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "") -> None:
    """The last column takes the room that the others leave."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for place, header in enumerate(headers, 1):
        if place == len(headers):
            table.add_column(header, overflow="fold")
        else:
            table.add_column(header, overflow="ellipsis", no_wrap=True, max_width=36)
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    if table.rows:
        Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE).print(table)
    elif empty:
        note(empty)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar on a terminal, and elsewhere a line every few seconds."""
    if sys.stderr.isatty():
        from rich import progress
        from rich.console import Console

        columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
        with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    last = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_NOTES:
            note(f"{label}: {done:,} of {total:,}")
            last = time.monotonic()

    yield report
