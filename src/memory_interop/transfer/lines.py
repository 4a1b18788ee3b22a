"""Reads and writes Unicode text files and JSON Lines, with errors that name the file and the line."""

import codecs
import io
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any, TextIO, cast

from ..model.checks import MAX_VALUE_BYTES, brief, mended
from ..model.errors import InvalidInput, LimitExceeded, NotFound

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# The longest valid item: value, text and context at their size limit, with every character as a \uXXXX escape.
MAX_ITEM_CHARS = 3 * 6 * MAX_VALUE_BYTES
TOO_COMPLEX = "It is nested too deeply, or holds too long a number. Simplify it."
_TRUNCATED_EMOJI = re.compile(rb"\xf0\x9f[\x80-\xbf]?|\xed[\xa0-\xbf][\x80-\xbf]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _on_decode_error(error: UnicodeError) -> tuple[str | bytes, int]:
    """Codec error handler: a truncated emoji becomes U+FFFD, and other bad bytes are escaped for `check_decoded`."""
    assert isinstance(error, UnicodeDecodeError)
    if error.encoding == "utf-8":
        if half := _TRUNCATED_EMOJI.match(error.object, error.start):
            return "\ufffd", half.end()
    elif "16" in error.encoding and error.end - error.start > 1:
        return "\ufffd", error.start + 2
    return codecs.lookup_error("surrogateescape")(error)


codecs.register_error(__name__, _on_decode_error)


class at(AbstractContextManager[None]):
    """Prefixes `place` to the message of an InvalidInput or NotFound raised inside. NotFound becomes InvalidInput."""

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
    with _open(path) as raw:
        return raw.read(count)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens UTF-8, UTF-16 or UTF-32 text. Invalid bytes are escaped, so that `check_decoded` can name their line."""
    try:
        with _open(path) as raw:
            yield io.TextIOWrapper(raw, json.detect_encoding(first_bytes(path, 4)), __name__)
    except UnicodeError:
        raise InvalidInput(f"{path.name} is not valid text. Save it as UTF-8.") from None


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    """Codex compresses its older transcripts."""
    try:
        with (zstd.open if path.suffix == ".zst" else open)(path, "rb") as raw:
            yield cast(IO[bytes], raw)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (zstd.ZstdError, EOFError) as error:
        raise InvalidInput(f"Cannot unpack {path.name}: {error}. Copy it again.") from None


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[TextIO]:
    """Opens a UTF-8 file that takes the place of `path` when the block ends, and only if it ends without an error."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        (partial := Path(folder, path.name)).touch(mode)
        with partial.open("w", encoding="utf-8", newline="\n") as out:
            yield out
            out.flush()
            os.fsync(out.fileno())
        os.replace(partial, path)


def text_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ITEM_CHARS + 1), ""), 1):
            check_decoded(line, path, number)
            yield number, line.lstrip("\ufeff")  # concatenated files have a byte-order mark at each join


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in text_lines(path):
        if line.strip():
            with at(line_of(path, number)):
                item = parse_object(line.strip())
            yield number, item


def check_decoded(line: str, path: Path, number: int) -> None:
    """Raises if text from `open_text` is too long for an item, or had invalid bytes."""
    if len(line) > MAX_ITEM_CHARS:
        raise LimitExceeded(f"{line_of(path, number)}: It is longer than any memory can be. Put one item on each line.")
    try:
        line.encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"{line_of(path, number)}: It is not UTF-8. Save the file as UTF-8.") from None


def parse_json(text: str) -> Any:
    return replace_surrogates(json.loads(text), text)


def replace_surrogates(value: Any, written: str) -> Any:
    """Replaces lone surrogates, which UTF-8 cannot encode, with U+FFFD in `value`, the parsed JSON of `written`."""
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
