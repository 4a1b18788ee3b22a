"""What the index needs from a stretch of the log, packed so that a new process loads it rather than rebuilds it."""

import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import Stemmer
from numpy.typing import NDArray

from ...model.checks import KINDS
from ...model.readable import INSTRUCTION_ROLES, USER_ROLES, is_tool_output, own_text, subject_of, without_blobs
from ...model.records import Record, created_position, digest_text, text_in
from ...model.times import to_datetime
from ..arrays import NEVER
from ..text.dates import MAX_DATES, relatives_in
from ..text.languages import language_of
from ..text.lasting_statements import lasting_sentences
from ..text.rules import rules_in
from ..text.sentences import LONGEST, traits_of
from ..text.words import FIRST_PERSON, STOP_TERMS, terms
from . import facets
from .postings import merged, pack

# Raise the number with any change to the layout, the terms or the facets. Segments of other names are never read.
SEGMENT_NAME = f"words-11-{Stemmer.version()}"
SEGMENT_EVENTS = 256

ROW = np.dtype(
    [
        ("position", "<i8"),
        ("until", "<i8"),  # the position at which it stopped being current
        ("expires_at", "<i8"),
        ("valid_from", "<i8"),
        ("born", "<i8"),
        ("memory", "<i8"),  # a digest of the id
        ("session", "<i8"),  # a digest of a message's session; 0 for other memories
        ("version", "<i4"),
        ("figures", "<i4"),  # a digest of the numbers in the text
        ("length", "<i4"),
        ("kind", "u1"),
        ("has_text", "?"),
        ("personal", "?"),  # it is in the first person
        ("replies", "?"),  # it is a message, but not the user's
        ("tool", "?"),  # it is a tool's output
        ("asks", "?"),  # it ends in a question
        ("tells", "<f2"),  # see `sentences.Traits`
        ("change", "<f2"),
        ("lasting", "<f2"),  # see `lasting`
        ("language", "u1"),
        ("dated", "?"),  # it says when, in words such as "yesterday"
        ("instructs", "?"),  # it is a system message
        ("compound", "?"),  # it has several sentences, and is no assistant's or tool's
        ("speaker", "<i4"),  # a digest of a message's role and name; 0 for other memories
        ("wording", "<u8"),  # a bit for each term, by which short texts are compared
    ]
)
_ENDING = np.dtype([("position", "<i8"), ("at", "<i8")])
_TOUCH = np.dtype([("position", "<i8"), ("at", "<i8"), ("expires_at", "<i8")])
_SOURCE = np.dtype([("position", "<i8"), ("source", "<i8")])
_DTYPES = (ROW, np.dtype("<u8"), _ENDING, _TOUCH, np.dtype("<i8"), _SOURCE, _SOURCE)
_SIZES = struct.Struct(f"<{len(_DTYPES)}Q")
_SHORT = 20  # terms
# Other threads wait while one call works through a text, so a huge one is cut between words.
_PIECE_CHARS = 1 << 16
_PIECE = re.compile(rf".{{1,{_PIECE_CHARS}}}\S*", re.DOTALL)
_NUMBER = re.compile(r"\d+")


class Segment(NamedTuple):
    rows: NDArray[Any]
    postings: NDArray[Any]
    endings: NDArray[Any]
    touches: NDArray[Any]
    erased: NDArray[Any]
    sources: NDArray[Any]  # a version, and the first position of a memory that it was derived from
    supersessions: NDArray[Any]  # the same, for a memory that it says it supersedes

    def pack(self, first: int) -> bytes:
        """The checksum starts from the first position, so a segment in another's place fails it."""
        data = b"".join([_SIZES.pack(*map(len, self)), *(array.tobytes() for array in self)])
        return data + zlib.crc32(data, first).to_bytes(4, "little")


def unpack(data: bytes, first: int) -> Segment | None:
    """None if the data is damaged."""
    if len(data) <= _SIZES.size:
        return None
    if zlib.crc32(memoryview(data)[:-4], first) != int.from_bytes(data[-4:], "little"):
        return None
    arrays, offset = [], _SIZES.size
    for dtype, size in zip(_DTYPES, _SIZES.unpack_from(data), strict=True):
        arrays.append(np.frombuffer(data, dtype, size, offset))
        offset += size * dtype.itemsize
    return Segment(*arrays)


def join(segments: Sequence[Segment]) -> Segment:
    """One segment, whose postings are a copy of their own."""
    if len(segments) == 1:
        return segments[0]._replace(postings=segments[0].postings.copy())
    first_rows = np.cumsum([0, *(len(segment.rows) for segment in segments[:-1])]).tolist()
    rows, postings, *others = zip(*segments, strict=True)
    return Segment(_joined(rows), merged(postings, first_rows), *map(_joined, others))


def is_indexed(record: Record) -> bool:
    return record.operation == "put" and not record.erased and record.kind != "state"


def build(records: Iterable[Record]) -> Segment:
    rows: list[tuple[float, ...]] = []
    row_terms: list[Counter[int]] = []
    endings, touches, erased, sources, supersessions = [], [], [], [], []
    for record in records:
        if record.replaced:
            endings.append((record.replaced, record.position))
        if record.operation == "erase":
            erased.append(digest_text(record.id))
        elif record.operation == "touch" and not record.erased:
            touches.append((record.current, record.position, _or_never(record.expires_at)))
        elif is_indexed(record):
            content = record.content()
            row, counts = _analyse(record, content)
            sources += [(record.position, created_position(id)) for id, _ in content.get("derived_from", ())]
            if isinstance(outdated := content.get("context", {}).get("supersedes"), str):
                supersessions.append((record.position, created_position(outdated)))
            row_terms.append(counts)
            rows.append(row)
    parts: tuple[Any, ...] = (rows, pack(row_terms), endings, touches, erased, sources, supersessions)
    return Segment(*(np.array(part, dtype) for part, dtype in zip(parts, _DTYPES, strict=True)))


def _analyse(record: Record, content: dict[str, Any]) -> tuple[tuple[float, ...], Counter[int]]:
    value, context = content["value"], content.get("context", {})
    text = without_blobs(own_text(text_in(content), value, context))
    text = subject_of(record.key, text, context) + text
    counts = Counter[int]()
    for piece in _PIECE.finditer(text):
        counts.update(terms(piece[0]))
    length = sum(count for term, count in counts.items() if term not in STOP_TERMS)
    language, traits = language_of(text, counts), traits_of(text)
    wording = sum({1 << term % 64 for term in counts}) if length <= _SHORT else 0
    assert record.valid_from is not None
    relatives = list(islice(relatives_in(text[:LONGEST], to_datetime(record.valid_from).date()), MAX_DATES))
    counts.update(facets.day(day) for relative in relatives if len(relative.days) <= 7 for day in relative.days)
    counts.update(facets.facets_of(record, content, text_in(content)))
    is_message, is_tool = facets.is_message(record), is_tool_output(value, context)
    is_reply = is_message and (is_tool or context.get("role") not in USER_ROLES)
    if is_message and not is_reply and (rules := rules_in(text)):
        counts[facets.rule(max(rules)[0])] = 1
    return (
        record.position,
        NEVER if record.current == record.position else 0,
        _or_never(record.expires_at),
        record.valid_from,
        record.born,
        digest_text(record.id),
        digest_text(record.session_id or "") if is_message else 0,
        record.version,
        zlib.crc32(" ".join(sorted(set(_NUMBER.findall(text, 0, _PIECE_CHARS)))).encode()) >> 1,
        length,
        KINDS.index(record.kind or ""),
        bool(text) and not text.isspace(),
        not FIRST_PERSON.isdisjoint(counts),
        is_reply,
        is_tool,
        traits.asks,
        0 if is_reply else traits.tells if is_message else 1,
        0 if is_reply else traits.change,
        0 if is_reply or not traits.tells else max(lasting_sentences(text), default=(0, ""))[0],
        language,
        bool(relatives),
        is_message and context.get("role") in INSTRUCTION_ROLES,
        traits.compound and not is_reply,
        zlib.crc32(f"{context.get('role')} {context.get('name')}".encode()) >> 2 | 1 if is_message else 0,
        wording,
    ), counts


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    # Several times faster than concatenating arrays that have fields.
    return np.frombuffer(b"".join(array.view(np.uint8).data for array in arrays if len(array)), arrays[0].dtype)


def _or_never(time: int | None) -> int:
    return NEVER if time is None else time
