"""Keeps a backend fed from the log. Any number of processes may do so at once, and any may die at any point."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, cast

from ...backends import Backend, Candidate, Question
from ...backends.protocol import Lookup
from ...log import Log
from ...log.protocol import redactions
from ...model.checks import MAX_INTEGER, brief
from ...model.errors import BackendUnavailable, NotFound, StoreUnavailable
from ...model.records import created_position
from ...model.results import PartHealth
from ...model.secrets import mask_secrets
from ..index.space_index import read_range
from ..index.vectors import StoredVectors
from .caller import Caller
from .changes import Changes, batch_size, next_changes
from .labels import Label, Labels
from .ledger import Checkpoint, Ledger, Shipment

_PATIENCE = 6  # timeouts, for what no search waits on: a batch of `reindex`, or one that another process sends
_LONG_BACKLOG = 1024
_LONG_BACKLOG_SECONDS = 1.0  # what a search gives to a backlog that it could not finish anyway
_LABEL_SECONDS = 1.0  # the lag of many spaces is counted with one reading of the label
_POLL_SECONDS = 0.02


class Standing(NamedTuple):
    """The backend has the space as it was at `position`, but for the memories in the shipments."""

    label: str
    position: int
    shipments: list[Shipment]


class Feed:
    """`vectors` is None for a backend that takes text."""

    def __init__(self, log: Log, backend: Backend, embedder_name: str) -> None:
        self.backend = backend
        self._log = log
        self._takes = backend.capabilities
        self._labels = Labels(backend, log.identity, embedder_name if self._takes.vectors else "")
        self._caller = Caller(backend)
        self._last_label: tuple[float, Label | None] = -math.inf, None

    def prepare(self, space: str, head: int, vectors: StoredVectors | None) -> Standing | None:
        """Feeds as much as a search can wait for. None if the collection has another embedder's vectors."""
        self._caller.check_pause()
        try:
            standing = self._standing(space, vectors, 1)
            is_long = standing and head - standing.position > _LONG_BACKLOG
            deadline = time.monotonic() + min(self._takes.timeout, _LONG_BACKLOG_SECONDS if is_long else math.inf)
            for reached in self._batches(space, standing, head, vectors, 1):
                standing = reached
                if time.monotonic() > deadline:
                    break
        except StoreUnavailable:  # a read-only or busy log cannot keep a checkpoint, and can still be searched
            return None
        return standing

    def catch_up(self, space: str, head: int, vectors: StoredVectors | None, rebuild: bool) -> Iterator[int]:
        """Feeds all up to `head`, taking the collection over from another embedder. Yields each position reached."""
        label = self._caller.call(self._labels.read, _PATIENCE)
        if label and not self._labels.fits(label.id, _width(vectors)):
            self._caller.call(partial(self._labels.claim, _width(vectors), label), _PATIENCE)
        if rebuild:
            ledger = self._ledger(space)
            ledger.save(ledger.checkpoint()._replace(position=0, sealed=0))
        first, position = self._standing(space, vectors, _PATIENCE, check_label=True), 0
        for standing in chain([first], self._batches(space, first, head, vectors, _PATIENCE)):
            if standing is None:
                raise BackendUnavailable(
                    f"Another process is reindexing the backend {self.backend.name} with another embedder. Choose one."
                )
            yield (position := standing.position)
        if position < head:
            raise BackendUnavailable("The embedder failed before the backend had caught up. Run reindex again.")

    def retrieve(self, space: str, question: Question) -> list[Candidate]:
        def work() -> list[Candidate]:
            found = self.backend.retrieve(space, question._replace(text=mask_secrets(question.text)))
            return [Candidate(str(c.id), int(c.version), float(c.score), int(c.passage)) for c in found]

        return self._caller.call(work)

    def erase(self, space: str, ids: Sequence[str]) -> list[str]:
        """Removes these memories, and those of unfinished erasures. Returns a sentence for where they may remain."""
        name, ledger = self.backend.name, self._ledger(space)
        last_erasure = self._log.head(space).last_erasure
        if not self._takes.recall or not last_erasure:
            return []
        if not self._takes.removal:
            return [f"The backend {name} cannot delete. Remove its data yourself, then reindex."]
        # A batch that was read before the erasure could store its memories again after their removal.
        deadline = time.monotonic() + self._takes.timeout
        while (racing := any(s.is_under_way and _erased(self._log, space, s.ids) for s in ledger.shipments())) and (
            time.monotonic() < deadline
        ):
            time.sleep(_POLL_SECONDS)
        owed, size = list({*ids, *_owed(self._log, space, ledger)}), batch_size(self._takes)
        # A redacted memory lives on. It is in doubt from before its removal until the next feeding has sent it again.
        living = {event.id for event in redactions(self._log, space) if not event.erased}.intersection(owed)
        shipment = ledger.open_shipment(living, _PATIENCE * self._takes.timeout, MAX_INTEGER) if living else None
        try:
            for start in range(0, len(owed), size):
                self._caller.call(partial(self.backend.remove, space, owed[start : start + size]))
        except BackendUnavailable as error:
            return [f"{error} Its copies go when you erase again, or at its next search or reindex."]
        finally:
            if shipment:
                ledger.close_shipment(shipment, living)
        if racing:
            return [f"The backend {name}: another process was sending it these memories. Erase again."]
        with contextlib.suppress(StoreUnavailable):  # they would only be removed once more
            if (checkpoint := ledger.checkpoint()).label:
                ledger.save(checkpoint._replace(cleared=last_erasure))
        return [f"The backend {name}: {self._takes.residue}."] if self._takes.residue else []

    def health(self, width: int | None) -> PartHealth:
        name = self.backend.name
        if not self._takes.recall:
            detail = "Recall is off: nothing is indexed and every search is empty. The log still takes writes."
            return PartHealth(name=name, ok=True, detail=detail)
        try:
            self._caller.call(self.backend.health)
            label = self._read_label()
        except BackendUnavailable as error:
            return PartHealth(name=name, ok=False, detail=str(error))
        if label and not self._labels.fits(label.id, width):
            return PartHealth(name=name, ok=True, detail="It has another embedder's vectors. Run reindex to use it.")
        return PartHealth(name=name, ok=True, detail="reachable")

    def lag(self, space: str, width: int | None) -> int:
        """The events that the backend has yet to get. While it is down, that is counted from the checkpoint."""
        if not self._takes.recall:
            return 0
        ledger = self._ledger(space)
        checkpoint = ledger.checkpoint()
        is_valid = self._labels.fits(checkpoint.label, width)
        with contextlib.suppress(BackendUnavailable):
            self._caller.check_pause()
            read_at, label = self._last_label
            if time.monotonic() - read_at > _LABEL_SECONDS or not label or label.id != checkpoint.label:
                label = self._read_label() if is_valid else None
            is_valid = is_valid and label is not None and label.id == checkpoint.label
        behind = self._log.head(space).position - (checkpoint.position if is_valid else 0)
        return max(behind, len(_to_resend(ledger.shipments())))

    def _ledger(self, space: str) -> Ledger:
        return Ledger(self._log, space, self.backend.name)

    def _read_label(self) -> Label | None:
        label = self._caller.call(self._labels.read)
        self._last_label = time.monotonic(), label
        return label

    def _standing(
        self, space: str, vectors: StoredVectors | None, patience: float, check_label: bool = False
    ) -> Standing | None:
        """The checkpoint, as far as the backend bears it out. Most often its seal does, in one call."""
        ledger, labels, width = self._ledger(space), self._labels, _width(vectors)
        call = partial(self._caller.call, patience=patience)
        checkpoint, sealed = ledger.checkpoint(), 0
        if checkpoint.sealed and labels.fits(checkpoint.label, width):
            sealed = call(partial(labels.read_seal, space, checkpoint.label))
        shipments = ledger.shipments()
        if not sealed or check_label:
            label = call(labels.read) or call(partial(labels.claim, width, None))
            if not labels.fits(label.id, width):
                return None
            if label.id != checkpoint.label:
                if checkpoint.sealed:
                    call(partial(labels.unseal, space, checkpoint.label))
                if (checkpoint := ledger.checkpoint()).label != label.id:
                    ledger.save(checkpoint := Checkpoint(label.id, cleared=checkpoint.cleared, reach=checkpoint.reach))
                return Standing(label.id, checkpoint.position, shipments)
        # Here it is the log that went back, to a backup or a replica. It may have grown again since.
        if sealed > self._log.head(space).position or (sealed > checkpoint.sealed and not shipments):
            sealed = 0
        # While another process replaces the seal, there may be none to see.
        is_quiet = not any(shipment.is_under_way for shipment in shipments)
        if sealed < checkpoint.sealed and is_quiet and ledger.checkpoint() == checkpoint:
            checkpoint = checkpoint.back_to(sealed)
            ledger.save(checkpoint)
        return Standing(checkpoint.label, checkpoint.position, shipments)

    def _batches(
        self, space: str, standing: Standing | None, head: int, vectors: StoredVectors | None, patience: float
    ) -> Iterator[Standing | None]:
        ledger, resent = self._ledger(space), False
        # Once at the head, the memories in doubt get one try: a text that the embedder rejects stays in doubt.
        while standing and (standing.position < head or (_to_resend(standing.shipments) and not resent)):
            resent = standing.position >= head
            changes = next_changes(
                self._log, space, standing.position, _to_resend(standing.shipments), self._takes, vectors
            )
            ids = changes.sent_ids + changes.unembedded
            shipment = ledger.open_shipment(ids, _PATIENCE * self._takes.timeout, changes.seen) if ids else None
            if ids and not shipment:
                resent = False
                continue
            for earlier in standing.shipments:
                if not earlier.is_under_way and set(earlier.ids) <= set(ids):
                    ledger.close_shipment(earlier)
            self._caller.call(partial(self._send, space, standing, changes, shipment, _width(vectors)), patience)
            yield (standing := self._standing(space, vectors, patience))
            if changes.unembedded and not changes.entries:  # the embedder may be down, and then all to come would fail
                return

    def _send(self, space: str, standing: Standing, changes: Changes, shipment: Shipment | None, width: int) -> None:
        """Runs to its end even if the caller stops waiting, so a late write is put right like any other."""
        ledger, sent = self._ledger(space), changes.sent_ids
        in_doubt = {*sent, *changes.unembedded}
        try:
            if changes.gone:
                self.backend.remove(space, changes.gone)
            if changes.entries:
                self.backend.store(space, changes.entries)
            # Another process may have sent later events first, and this batch has then undone them.
            later = read_range(self._log, space, changes.seen, self._log.head(space).position)
            overtaken = {record.id for record in later} & in_doubt
            if self._takes.removal and (erased := _erased(self._log, space, list(overtaken))):
                self.backend.remove(space, erased)
            checkpoint = ledger.checkpoint()
            # Or else the collection has changed hands or lost what came before, and all stays in doubt.
            if checkpoint.label == standing.label and checkpoint.position >= standing.position:
                if sent and self._labels.has_seals and changes.position > checkpoint.position:
                    if not self._seal(space, checkpoint, changes, shipment, width):
                        return
                    checkpoint = checkpoint._replace(sealed=changes.position)
                # The backend first, the checkpoint second: a crash between them only repeats the batch.
                ledger.save(
                    checkpoint._replace(
                        position=max(checkpoint.position, changes.position),
                        cleared=max(checkpoint.cleared, changes.position if self._takes.removal else 0),
                        reach=max([checkpoint.reach, *map(created_position, sent)]),
                    )
                )
                in_doubt = overtaken.union(changes.unembedded)
        finally:
            if shipment:
                ledger.close_shipment(shipment, in_doubt)

    def _seal(self, space: str, checkpoint: Checkpoint, changes: Changes, own: Shipment | None, width: int) -> bool:
        """A seal vouches for all before it, so it must not cover what the backend lost in a restart since the last.

        A crash loses the latest writes. One before the batch shows in the last seal, and a later one in the batch.
        """
        ledger, is_checked = self._ledger(space), self._takes.lookup
        kept = self._labels.read_seal(space, checkpoint.label) if is_checked and checkpoint.sealed else None
        if kept is not None and kept < checkpoint.sealed:
            ledger.save(checkpoint.back_to(kept))
            return False
        self._labels.seal(space, checkpoint.label, changes.position, width)
        # Twice, as another process may have been putting one right just then.
        if is_checked and (lost := self._lost(space, changes, own)) and lost & self._lost(space, changes, own):
            ledger.save(checkpoint.back_to(0))
            raise BackendUnavailable(
                f"The backend {self.backend.name} lost entries that it had confirmed, as in a crash. "
                "The next search or reindex feeds it again."
            )
        return True

    def _lost(self, space: str, changes: Changes, own: Shipment | None) -> set[str]:
        """The memories of a batch that the backend does not hold as they were sent, and that nobody else has sent."""
        sent = {(e.memory.id, e.memory.version, n) for e in changes.entries for n in range(len(e.vectors))}
        held = cast(Lookup, self.backend).lookup(space, changes.sent_ids)
        if differing := {id for id, *_ in sent ^ {(row.id, row.version, row.passage) for row in held}}:
            later = read_range(self._log, space, changes.seen, self._log.head(space).position)
            differing -= {record.id for record in later} | _others_ids(self._ledger(space), own)
        return differing


def held_elsewhere(log: Log, space: str, ids: Sequence[str], present_name: str | None) -> list[str]:
    """A sentence for each backend used earlier that may hold these erased memories or, given none, any erased one."""
    pending = []
    for ledger in Ledger.all(log, space):
        if ledger.backend_name != present_name:
            reach = ledger.checkpoint().reach
            shipped = {id for shipment in ledger.shipments() for id in shipment.ids}
            if any(created_position(id) <= reach or id in shipped for id in ids or _owed(log, space, ledger)):
                pending.append(
                    f"The backend {ledger.backend_name}, which this store also fed, may hold copies. "
                    "Open the store with that backend and erase again, or delete its data and run "
                    "`memory-interop retire-backend`."
                )
    return pending


def retire(log: Log, name: str) -> int:
    """Forgets that a backend was ever fed, and returns in how many spaces it was."""
    ledgers = [ledger for space in log.spaces("") for ledger in Ledger.all(log, space)]
    retired = [ledger for ledger in ledgers if ledger.backend_name == name]
    if not retired:
        known = ", ".join(sorted({ledger.backend_name for ledger in ledgers})) or "none"
        raise NotFound(f"This store has fed no backend named {brief(name)}. It has fed: {known}.")
    for ledger in retired:
        ledger.drop()
    return len(retired)


def _owed(log: Log, space: str, ledger: Ledger) -> list[str]:
    """The erased memories that a backend may still have."""
    checkpoint = ledger.checkpoint()
    since = read_range(log, space, checkpoint.cleared, log.head(space).last_erasure) if checkpoint.reach else ()
    shipped = [id for shipment in ledger.shipments() for id in shipment.ids]
    return [record.id for record in since if record.changes_the_past] + _erased(log, space, shipped)


def _erased(log: Log, space: str, ids: Sequence[str]) -> list[str]:
    """Those of which a backend may have a text that the log no longer has."""
    redacted = {event.id for event in redactions(log, space)} if ids else set()
    firsts = log.fetch(space, list(set(map(created_position, ids))))
    return [record.id for record in firsts if record.erased or record.id in redacted]


def _others_ids(ledger: Ledger, own: Shipment | None) -> set[str]:
    return {id for shipment in ledger.shipments() if shipment != own for id in shipment.ids}


def _to_resend(shipments: list[Shipment]) -> set[str]:
    return {id for shipment in shipments if not shipment.is_under_way for id in shipment.ids}


def _width(vectors: StoredVectors | None) -> int:
    return vectors.width if vectors else 0
