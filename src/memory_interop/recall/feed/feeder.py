"""Keeps a backend fed from the log. Any number of processes may do so at once, and any may die at any point."""

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, cast

from ...backends import Backend, Candidate, Question
from ...backends.protocol import Lookup
from ...log import Head, Log
from ...log.pages import read_between
from ...log.protocol import redactions
from ...model.checks import MAX_INTEGER, brief
from ...model.errors import BackendUnavailable, InvalidInput, NotFound, StoreUnavailable
from ...model.records import created_position
from ...model.results import PartHealth, Residue
from ...model.secrets import mask_secrets
from ...projections.base import Erasure, Projection
from ..arrays import Scores
from ..embedders.interface import filing_name
from ..index.vectors import StoredVectors, Vectorizer
from .caller import Caller
from .changes import Changes, batch_size, next_changes
from .labels import Label, Labels
from .state import Checkpoint, FeedState, Shipment

_PATIENCE = 6  # timeouts, for what no search waits on: a batch of `reindex`, or one that another process sends
_LONG_BACKLOG = 1024
_LONG_BACKLOG_SECONDS = 1.0  # what a search gives to a backlog that it could not finish anyway
_LABEL_SECONDS = 1.0  # the lag of many spaces is counted with one reading of the label
_POLL_SECONDS = 0.02
_FORMER = (
    "The backend {}, which this store also fed, may hold copies. Open the store with that backend and erase again, "
    "or delete its data and run `memory-interop retire-backend`."
)


class Coverage(NamedTuple):
    """The backend has the space as it was at `position`, but for the memories in the shipments."""

    label: str
    position: int
    shipments: list[Shipment]


class Proposal(NamedTuple):
    """A backend's answer to a question. `ask` puts another question about the same space."""

    coverage: Coverage
    question: Question
    candidates: list[Candidate]
    ask: Callable[[Question], list[Candidate]]


class Feed(Projection):
    """Throughout, `vectors` is None for a backend that takes text, and `patience` multiplies its timeout."""

    def __init__(self, log: Log, backend: Backend, vectorizer: Vectorizer | None) -> None:
        super().__init__(log)
        self._backend = backend
        self._takes = backend.capabilities
        if self._takes.vectors and vectorizer is None:
            raise InvalidInput(f"The backend {backend.name} stores vectors. Choose an embedder other than 'none'.")
        self._vectorizer = vectorizer if self._takes.vectors else None
        self._labels = Labels(backend, log.identity, filing_name(self._vectorizer.embedder) if self._vectorizer else "")
        self._caller = Caller(backend)
        self._last_label: tuple[float, Label | None] = -math.inf, None

    def propose(self, space: str, head: int, text: str, vector: Scores | None, limit: int) -> Proposal | None:
        """Feeds the backend and asks it for `limit` candidates. None if it cannot answer this kind of query."""
        if self._vectorizer and vector is not None and vector.any():
            question, vectors = Question(text, vector.tolist(), limit), self._vectorizer.stored(space, len(vector))
        elif not self._vectorizer and text.strip():
            question, vectors = Question(text, None, limit), None
        else:
            return None
        coverage, ask = self._prepare(space, head, vectors), partial(self._retrieve, space)
        return coverage and Proposal(coverage, question, ask(question), ask)

    def apply(self, space: str, head: Head) -> Iterator[int]:
        """It takes the collection over, if that has another embedder's vectors."""
        if not (self._takes.recall and head.position):
            return
        vectors = self._vectorizer.stored(space) if self._vectorizer else None
        label = self._caller.call(self._labels.read, _PATIENCE)
        if label and not self._labels.fits(label.id, _width(vectors)):
            self._caller.call(partial(self._labels.claim, _width(vectors), label), _PATIENCE)
        first, position = self._coverage(space, vectors, _PATIENCE, check_label=True), 0
        for coverage in chain([first], self._batches(space, first, head.position, vectors, _PATIENCE)):
            if coverage is None:
                raise BackendUnavailable(
                    f"Another process is reindexing the backend {self._backend.name} with another embedder. Choose one."
                )
            if position := coverage.position:
                yield position
        if position < head.position:
            raise BackendUnavailable("The embedder failed before the backend had caught up. Run reindex again.")

    def reset(self, space: str) -> None:
        state = self._state(space)
        if (checkpoint := state.checkpoint()).label:
            state.save(checkpoint._replace(position=0, sealed=0))

    def erase(self, erasure: Erasure) -> list[Residue]:
        problem = self._remove(erasure.space, erasure.ids)
        return [Residue(problem, "backend", self._backend.name)] if problem else []

    def health(self) -> dict[str, PartHealth]:
        try:
            ok, detail = True, self._status()
        except BackendUnavailable as error:
            ok, detail = False, str(error)
        return {"backend": PartHealth(name=self._backend.name, ok=ok, detail=detail)}

    def lag(self, space: str) -> int:
        """The events that the backend has yet to get. While it is down, that is counted from the checkpoint."""
        if not self._takes.recall:
            return 0
        state = self._state(space)
        checkpoint = state.checkpoint()
        is_valid = self._fits(checkpoint.label)
        with contextlib.suppress(BackendUnavailable):
            self._caller.check_pause()
            read_at, label = self._last_label
            if time.monotonic() - read_at > _LABEL_SECONDS or not label or label.id != checkpoint.label:
                label = self._read_label() if is_valid else None
            is_valid = is_valid and label is not None and label.id == checkpoint.label
        behind = self._log.head(space).position - (checkpoint.position if is_valid else 0)
        return max(behind, len(_to_resend(state.shipments())))

    def close(self) -> None:
        self._backend.close()

    def _prepare(self, space: str, head: int, vectors: StoredVectors | None) -> Coverage | None:
        """Feeds as much as a search can wait for. None if the collection has another embedder's vectors."""
        self._caller.check_pause()
        try:
            coverage = self._coverage(space, vectors, 1)
            is_long = coverage and head - coverage.position > _LONG_BACKLOG
            deadline = time.monotonic() + min(self._takes.timeout, _LONG_BACKLOG_SECONDS if is_long else math.inf)
            for reached in self._batches(space, coverage, head, vectors, 1):
                coverage = reached
                if time.monotonic() > deadline:
                    break
        except StoreUnavailable:  # a read-only or busy log cannot keep a checkpoint, and can still be searched
            return None
        return coverage

    def _retrieve(self, space: str, question: Question) -> list[Candidate]:
        def work() -> list[Candidate]:
            found = self._backend.retrieve(space, question._replace(text=mask_secrets(question.text)))
            return [Candidate(str(c.id), int(c.version), float(c.score), int(c.passage)) for c in found]

        return self._caller.call(work)

    def _remove(self, space: str, ids: Sequence[str]) -> str | None:
        """Removes these memories, and those of unfinished erasures. Returns why they may remain, if they may."""
        name, state = self._backend.name, self._state(space)
        last_erasure = self._log.head(space).last_erasure
        if not self._takes.recall or not last_erasure:
            return None
        if not self._takes.removal:
            return f"The backend {name} cannot delete. Remove its data yourself, then reindex."
        # A batch that was read before the erasure could store its memories again after their removal.
        deadline = time.monotonic() + self._takes.timeout
        while (racing := any(s.is_under_way and _erased(self._log, space, s.ids) for s in state.shipments())) and (
            time.monotonic() < deadline
        ):
            time.sleep(_POLL_SECONDS)
        owed, size = list({*ids, *_owed(self._log, space, state)}), batch_size(self._takes)
        # A redacted memory lives on. It is in doubt from before its removal until the next feeding has sent it again.
        living = {event.id for event in redactions(self._log, space) if not event.erased}.intersection(owed)
        shipment = state.open_shipment(living, _PATIENCE * self._takes.timeout, MAX_INTEGER) if living else None
        try:
            for start in range(0, len(owed), size):
                self._caller.call(partial(self._backend.remove, space, owed[start : start + size]))
        except BackendUnavailable as error:
            return f"{error} Its copies go when you erase again, or at its next search or reindex."
        finally:
            if shipment:
                state.close_shipment(shipment, living)
        if racing:
            return f"The backend {name}: another process was sending it these memories. Erase again."
        with contextlib.suppress(StoreUnavailable):  # they would only be removed once more
            if (checkpoint := state.checkpoint()).label:
                state.save(checkpoint._replace(cleared=last_erasure))
        return f"The backend {name}: {self._takes.residue}." if self._takes.residue else None

    def _status(self) -> str:
        if not self._takes.recall:
            return "Recall is off: nothing is indexed and every search is empty. The log still takes writes."
        self._caller.call(self._backend.health)
        if (label := self._read_label()) and not self._fits(label.id):
            return "It has another embedder's vectors. Run reindex to use it."
        return "reachable"

    def _fits(self, label_id: str) -> bool:
        """Whether the label is this embedder's. While the embedder is down, its width is not compared."""
        try:
            return self._labels.fits(label_id, self._vectorizer.width() if self._vectorizer else 0)
        except BackendUnavailable:
            return self._labels.fits(label_id, None)

    def _state(self, space: str) -> FeedState:
        return FeedState(self._log, space, self._backend.name)

    def _read_label(self) -> Label | None:
        label = self._caller.call(self._labels.read)
        self._last_label = time.monotonic(), label
        return label

    def _coverage(
        self, space: str, vectors: StoredVectors | None, patience: float, check_label: bool = False
    ) -> Coverage | None:
        """The saved position, rewound if the backend lost data. Reading the seal, in one call, is usually enough."""
        state, labels, width = self._state(space), self._labels, _width(vectors)
        call = partial(self._caller.call, patience=patience)
        checkpoint, sealed = state.checkpoint(), 0
        if checkpoint.sealed and labels.fits(checkpoint.label, width):
            sealed = call(partial(labels.read_seal, space, checkpoint.label))
        shipments = state.shipments()
        if not sealed or check_label:
            label = call(labels.read) or call(partial(labels.claim, width, None))
            if not labels.fits(label.id, width):
                return None
            if label.id != checkpoint.label:
                if checkpoint.sealed:
                    call(partial(labels.unseal, space, checkpoint.label))
                if (checkpoint := state.checkpoint()).label != label.id:
                    state.save(checkpoint := Checkpoint(label.id, cleared=checkpoint.cleared, reach=checkpoint.reach))
                return Coverage(label.id, checkpoint.position, shipments)
        # A seal that is ahead means that the log went back, to a backup or a replica. It may have grown since.
        if sealed > self._log.head(space).position or (sealed > checkpoint.sealed and not shipments):
            sealed = 0
        # While another process replaces the seal, there may be none to see.
        is_quiet = not any(shipment.is_under_way for shipment in shipments)
        if sealed < checkpoint.sealed and is_quiet and state.checkpoint() == checkpoint:
            checkpoint = checkpoint.back_to(sealed)
            state.save(checkpoint)
        return Coverage(checkpoint.label, checkpoint.position, shipments)

    def _batches(
        self, space: str, coverage: Coverage | None, head: int, vectors: StoredVectors | None, patience: float
    ) -> Iterator[Coverage | None]:
        state, resent = self._state(space), False
        # Once at the head, the memories in doubt get one try: a text that the embedder rejects stays in doubt.
        while coverage and (coverage.position < head or (_to_resend(coverage.shipments) and not resent)):
            resent = coverage.position >= head
            changes = next_changes(
                self._log, space, coverage.position, _to_resend(coverage.shipments), self._takes, vectors
            )
            ids = changes.sent_ids + changes.unembedded
            shipment = state.open_shipment(ids, _PATIENCE * self._takes.timeout, changes.seen) if ids else None
            if ids and not shipment:
                resent = False
                continue
            for earlier in coverage.shipments:
                if not earlier.is_under_way and set(earlier.ids) <= set(ids):
                    state.close_shipment(earlier)
            self._caller.call(partial(self._send, space, coverage, changes, shipment, _width(vectors)), patience)
            yield (coverage := self._coverage(space, vectors, patience))
            if changes.unembedded and not changes.entries:  # the embedder may be down, and then all to come would fail
                return

    def _send(self, space: str, coverage: Coverage, changes: Changes, shipment: Shipment | None, width: int) -> None:
        """Runs to its end even if the caller stops waiting, so a late write is checked like any other."""
        state, sent = self._state(space), changes.sent_ids
        in_doubt = {*sent, *changes.unembedded}
        try:
            if changes.gone:
                self._backend.remove(space, changes.gone)
            if changes.entries:
                self._backend.store(space, changes.entries)
            # Another process may have sent later events first, and this batch has then undone them.
            later = read_between(self._log, space, changes.seen, self._log.head(space).position)
            overtaken = {record.id for record in later} & in_doubt
            if self._takes.removal and (erased := _erased(self._log, space, overtaken)):
                self._backend.remove(space, erased)
            checkpoint = state.checkpoint()
            # Otherwise the collection has a new label or has lost data, and the whole batch must be resent.
            if checkpoint.label == coverage.label and checkpoint.position >= coverage.position:
                if sent and self._labels.has_seals and changes.position > checkpoint.position:
                    if not self._seal(space, checkpoint, changes, shipment, width):
                        return
                    checkpoint = checkpoint._replace(sealed=changes.position)
                # The backend first, the checkpoint second: a crash between them only repeats the batch.
                state.save(
                    checkpoint._replace(
                        position=max(checkpoint.position, changes.position),
                        cleared=max(checkpoint.cleared, changes.position if self._takes.removal else 0),
                        reach=max([checkpoint.reach, *map(created_position, sent)]),
                    )
                )
                in_doubt = overtaken.union(changes.unembedded)
        finally:
            if shipment:
                state.close_shipment(shipment, in_doubt)

    def _seal(self, space: str, checkpoint: Checkpoint, changes: Changes, own: Shipment | None, width: int) -> bool:
        """Stores the new position in the backend, unless it has lost data since the last seal. Returns whether it did.

        A crash loses the latest writes. One before the batch shows in the last seal, and a later one in the batch.
        """
        state, is_checked = self._state(space), self._takes.lookup
        kept = self._labels.read_seal(space, checkpoint.label) if is_checked and checkpoint.sealed else None
        if kept is not None and kept < checkpoint.sealed:
            state.save(checkpoint.back_to(kept))
            return False
        self._labels.seal(space, checkpoint.label, changes.position, width)
        # Check twice, since another process may have been resending one of them.
        if is_checked and (lost := self._lost(space, changes, own)) and lost & self._lost(space, changes, own):
            state.save(checkpoint.back_to(0))
            raise BackendUnavailable(
                f"The backend {self._backend.name} lost entries that it had confirmed, as in a crash. "
                "The next search or reindex feeds it again."
            )
        return True

    def _lost(self, space: str, changes: Changes, own: Shipment | None) -> set[str]:
        """The memories of a batch that the backend does not hold as they were sent, and that nobody else has sent."""
        sent = {(e.memory.id, e.memory.version, n) for e in changes.entries for n in range(len(e.vectors))}
        held = cast(Lookup, self._backend).lookup(space, changes.sent_ids)
        if differing := {id for id, *_ in sent ^ {(row.id, row.version, row.passage) for row in held}}:
            later = read_between(self._log, space, changes.seen, self._log.head(space).position)
            differing -= {record.id for record in later} | _shipped_ids(self._state(space), own)
        return differing


class FormerBackends(Projection):
    """The backends other than `present` that the store has fed. They cannot be reached, so a receipt names them."""

    def __init__(self, log: Log, present: Backend | None) -> None:
        super().__init__(log)
        self._present = present.name if present else None

    def erase(self, erasure: Erasure) -> list[Residue]:
        states = (state for state in FeedState.all(self._log, erasure.space) if state.backend_name != self._present)
        names = (state.backend_name for state in states if self._may_hold(state, erasure))
        return [Residue(_FORMER.format(name), "backend", name) for name in names]

    def _may_hold(self, state: FeedState, erasure: Erasure) -> bool:
        ids, reach = erasure.ids or _owed(self._log, erasure.space, state), state.checkpoint().reach
        shipped = _shipped_ids(state)
        return any(created_position(id) <= reach or id in shipped for id in ids)


def retire(log: Log, name: str) -> int:
    """Forgets that a backend was ever fed, and returns in how many spaces it was."""
    states = [state for space in log.spaces("") for state in FeedState.all(log, space)]
    retired = [state for state in states if state.backend_name == name]
    if not retired:
        known = ", ".join(sorted({state.backend_name for state in states})) or "none"
        raise NotFound(f"This store has fed no backend named {brief(name)}. It has fed: {known}.")
    for state in retired:
        state.drop()
    return len(retired)


def _owed(log: Log, space: str, state: FeedState) -> list[str]:
    """The erased memories that a backend may still have."""
    checkpoint = state.checkpoint()
    since = read_between(log, space, checkpoint.cleared, log.head(space).last_erasure) if checkpoint.reach else ()
    return [record.id for record in since if record.changes_the_past] + _erased(log, space, _shipped_ids(state))


def _erased(log: Log, space: str, ids: Collection[str]) -> list[str]:
    """Those of the memories that were erased or redacted."""
    redacted = {event.id for event in redactions(log, space)} if ids else set()
    firsts = log.fetch(space, list(set(map(created_position, ids))))
    return [record.id for record in firsts if record.erased or record.id in redacted]


def _shipped_ids(state: FeedState, excluding: Shipment | None = None) -> set[str]:
    return {id for shipment in state.shipments() if shipment != excluding for id in shipment.ids}


def _to_resend(shipments: list[Shipment]) -> set[str]:
    return {id for shipment in shipments if not shipment.is_under_way for id in shipment.ids}


def _width(vectors: StoredVectors | None) -> int:
    return vectors.width if vectors else 0
