"""The embedder's vectors: made once, and kept beside the log as 8-bit integers."""

import functools
import time
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import simsimd
from numpy.typing import NDArray

from ...log import Derived, Log
from ...model.errors import BackendUnavailable
from ...model.readable import own_text, subject_of
from ...model.records import Record, digest_text, text_in
from ...model.secrets import mask_secrets
from ...projections.stored import load_near, save_if_possible
from ..arrays import Mask, Rows, Scores
from ..bare_secrets import with_secret_marked
from ..embedders.interface import Embedder, embed_passages, embed_query, filing_name
from ..text.sentences import LONGEST, sentences
from . import facets

Passages = NDArray[Any]
"""Rows of `values`, of `square`, their sum of squares, and of `check`, which is set in those that are stored."""

_PROBE = "Is the embedder working?"

PATIENCE = 3.0  # seconds that a search gives to a backlog that it can finish
_SHORT_WAIT = 0.25  # and to one that it cannot
_FIRST_BATCH = 16
_TEXTS_PER_BATCH = 128
_ROWS_PER_LOAD = 8192
_MOST_SENTENCES = 12
_FEWEST_WORDS = 4


@functools.cache
def _layout(width: int) -> np.dtype[Any]:
    return np.dtype([("values", "i1", (width,)), ("square", "<i4"), ("check", "<i4")])


def _checks(owners: Rows, values: NDArray[Any]) -> Rows:
    """A weighted sum and the position. Unlike the square, it shows a changed sign, a zeroed row or a misplaced one."""
    factors = (np.arange(values.shape[1]) % 127 + 1).astype(np.int8)
    sums = np.asarray(simsimd.cdist(factors[None], values, metric="dot"))[0] if len(values) else owners
    return (sums.astype(np.int64) + owners).astype(np.int32)


def quantise(vectors: Scores) -> Passages:
    largest = np.abs(vectors).max(1, keepdims=True)
    passages = np.zeros(len(vectors), _layout(vectors.shape[1]))
    values = np.rint(vectors * (127 / np.where(largest > 0, largest, 1))).astype(np.int32)
    passages["values"], passages["square"] = values, (values * values).sum(1)
    return passages


def embedded_text(record: Record) -> str:
    speaker, text = _spoken(record)
    return speaker + text if text.strip() else text


def embedded_sentences(record: Record) -> list[str]:
    """None for a text that is one sentence, as its own vector serves."""
    speaker, text = _spoken(record)
    pieces: list[str] = []
    for sentence in sentences(mask_secrets(text[: 2 * LONGEST])):  # a key may span sentences
        if pieces and min(len(sentence.split()), len(pieces[-1].split())) < _FEWEST_WORDS:
            pieces[-1] += f" {sentence}"
        else:
            pieces.append(sentence)
    return [speaker + piece for piece in pieces[:_MOST_SENTENCES]] if len(pieces) > 1 else []


def _spoken(record: Record) -> tuple[str, str]:
    content = record.content()
    context = content.get("context", {})
    name = facets.speaker_name(context)
    text = own_text(text_in(content), content["value"], context, record.key)
    return f"{name}: " if name else subject_of(record.key, text, context), text


class StoredVectors:
    """One space's vectors in the log's derived data, under a name that holds the embedder's and the width.

    They are those of each text's passages or, `by_sentence`, of its sentences.
    """

    def __init__(self, log: Log, space: str, embedder: Embedder, width: int, by_sentence: bool) -> None:
        self._log = log
        self._space = space
        self._embedder = embedder
        self._layout = _layout(width)
        self._by_sentence = by_sentence
        model = f"{digest_text(f'{width} {filing_name(embedder)}') % 2**48:012x}"
        self.name = f"sentences-1-{model}" if by_sentence else f"vectors-2-{model}"
        self.width = width
        self.failure: BackendUnavailable | None = None
        self.backlog: Rows = np.zeros(0, np.int64)  # what `obtain_soon` left for later
        self._pace = 0.0  # seconds for a text

    def obtain(self, positions: Rows) -> Iterator[tuple[Rows, Passages]]:
        """Passages with the position of each, embedding what is not stored. What fails is left out; see `failure`."""
        self.failure = None
        for start in range(0, len(positions), _ROWS_PER_LOAD):
            wanted = positions[start : start + _ROWS_PER_LOAD]
            owners, passages = self.load(wanted)
            yield owners, passages
            missing = wanted[~_among(wanted, owners)]
            for first in range(0, len(missing), _TEXTS_PER_BATCH):
                batch = missing[first : first + _TEXTS_PER_BATCH]
                # Another process may be working through the same backlog.
                owners, passages = self.load(batch) if first else (batch[:0], passages[:0])
                yield owners, passages
                earlier = self.failure
                yield self.embed(batch[~_among(batch, owners)])
                if self.failure and not self.is_working():
                    return
                self.failure = self.failure or earlier

    def obtain_soon(self, positions: Rows) -> Iterator[tuple[Rows, Passages]]:
        """As `obtain`, for a search that is waiting: the newest first, and what would take long goes to `backlog`."""
        lacking, earlier = [positions[:0]], None
        for start in range(0, len(positions), _ROWS_PER_LOAD):
            owners, passages = self.load(wanted := positions[start : start + _ROWS_PER_LOAD])
            yield owners, passages
            lacking.append(wanted[~_among(wanted, owners)])
        missing, started = np.concatenate(lacking), time.monotonic()
        known = int(self.backlog[-1]) if len(self.backlog) else 0
        self.failure, size = None, _FIRST_BATCH
        while len(missing):
            spent = time.monotonic() - started
            if spent + self._pace * len(missing) > PATIENCE and (spent > _SHORT_WAIT or missing[-1] <= known):
                break
            missing, batch = missing[:-size], missing[-size:]
            yield self.embed(batch)
            if self.failure and not self.is_working():
                missing = missing[:0]
            earlier = self.failure or earlier
            self._pace = (time.monotonic() - started - spent) / len(batch)
            size = int(np.clip(_SHORT_WAIT / max(self._pace, 1e-6), 1, _TEXTS_PER_BATCH))
        self.failure, self.backlog = earlier, missing

    def lacking(self, positions: Rows) -> Rows:
        """Those of the ascending positions that have no sound vector stored."""
        parts = (positions[start : start + _ROWS_PER_LOAD] for start in range(0, len(positions), _ROWS_PER_LOAD))
        return np.concatenate([positions[:0], *(part[~_among(part, self.load(part)[0])] for part in parts)])

    def load(self, positions: Rows) -> tuple[Rows, Passages]:
        """The sound, stored passages of these ascending positions."""
        entries = load_near(self._log, self._space, self.name, positions)
        size = self._layout.itemsize
        blobs = list(map(itemgetter(2), entries))
        counts, left_over = np.divmod(np.fromiter(map(len, blobs), np.int64, len(blobs)), size)
        for torn in np.flatnonzero(left_over).tolist():
            blobs[torn], counts[torn] = b"", 0
        owners = np.fromiter(map(itemgetter(0), entries), np.int64, len(entries)).repeat(counts)
        passages = np.frombuffer(b"".join(blobs), self._layout)
        values = np.ascontiguousarray(passages["values"])
        sound = np.asarray(simsimd.dot(values, values)).reshape(-1) == passages["square"] if len(values) else owners > 0
        sound &= _checks(owners, values) == passages["check"]
        keep = _among(owners, positions) & ~_among(owners, owners[~sound])
        return (owners, passages) if keep.all() else (owners[keep], passages[keep])

    def embed(self, positions: Rows) -> tuple[Rows, Passages]:
        """Makes and stores their passages. What fails is left out; see `failure`."""
        seen = self._log.head(self._space).position
        records = (
            with_secret_marked(self._log, self._space, r) for r in self._log.fetch(self._space, positions.tolist())
        )
        texts = {
            record.position: embedded_sentences(record) if self._by_sentence else [embedded_text(record)]
            for record in records
            if not record.erased
        }
        blank = np.zeros((1, self.width), np.float32)
        vectors = {position: blank for position, parts in texts.items() if not "".join(parts).strip()}
        texts = {position: text for position, text in texts.items() if position not in vectors}
        failure = self._try(texts, vectors) if texts else None
        if failure and len(texts) > 1 and self.is_working():
            # One text that the model rejects must not hold back the others.
            failures = [self._try({position: text}, vectors) for position, text in texts.items()]
            failure = next(filter(None, failures), None)
        self.failure = failure
        made = sorted(vectors)
        passages = quantise(np.concatenate([np.zeros((0, self.width), np.float32), *map(vectors.__getitem__, made)]))
        owners = np.repeat(np.array(made, np.int64), [len(vectors[position]) for position in made])
        passages["check"] = _checks(owners, np.ascontiguousarray(passages["values"]))
        groups = np.split(passages, owners.searchsorted(made[1:]))
        entries = [Derived(position, position, group.tobytes()) for position, group in zip(made, groups, strict=False)]
        save_if_possible(self._log, self._space, self.name, entries, seen)
        return owners, passages

    def _try(self, texts: dict[int, list[str]], vectors: dict[int, Any]) -> BackendUnavailable | None:
        try:
            made = embed_passages(self._embedder, [part for parts in texts.values() for part in parts])
            if made[0].shape[1] != self.width:
                raise BackendUnavailable(f"The embedder {self._embedder.name!r} returns vectors of varying width.")
        except BackendUnavailable as error:
            return error
        each = iter(made)
        vectors.update({position: np.concatenate([next(each) for _ in parts]) for position, parts in texts.items()})
        return None

    def is_working(self) -> bool:
        try:
            embed_passages(self._embedder, [_PROBE])
        except BackendUnavailable:
            return False
        return True


class Vectorizer:
    """A store's embedder, as its index, its feed and its searches share it."""

    def __init__(self, log: Log, embedder: Embedder) -> None:
        self._log = log
        self.embedder = embedder
        self.known_width: int | None = None  # known while the embedder works

    def embed(self, text: str, embed: Callable[[Embedder, str], Scores] = embed_query) -> Scores:
        try:
            vector = embed(self.embedder, text)
        except BackendUnavailable:
            self.known_width = None
            raise
        self.known_width = len(vector)
        return vector

    def width(self) -> int:
        return self.known_width or len(self.embed(_PROBE))

    def stored(self, space: str, width: int | None = None, *, by_sentence: bool = False) -> StoredVectors:
        return StoredVectors(self._log, space, self.embedder, width or self.width(), by_sentence)


def _among(positions: Rows, others: Rows) -> Mask:
    """`others` are ascending."""
    return others.take(others.searchsorted(positions), mode="clip") == positions if len(others) else positions < 0


def products(left: NDArray[Any], right: NDArray[Any]) -> Scores:
    # Never `out=`: SimSIMD then drops a reference to None, and Python 3.11 aborts after some thousands of calls.
    return np.asarray(simsimd.cdist(np.ascontiguousarray(left), right, metric="dot", out_dtype="float32"))
