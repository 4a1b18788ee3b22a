"""What a backend remembers about the log, as ordinary entries in spaces that no user has.

The label says which log and embedder feed the collection, and goes when the collection is emptied. A space's seal
says how far it was fed, and so shows a backend that restarted from an old snapshot.
"""

import os
import random
from datetime import UTC, datetime
from typing import NamedTuple

from ...backends import LABEL_SPACE, Backend, Entry, Question
from ...backends.connected import digest
from ...model.errors import BackendUnavailable
from ...model.results import Memory

_TEXT = "memoryinteroplabel"  # one word that nothing else has, for the backends that search by text
_LIMIT = 32
_TIME = datetime(2000, 1, 1, tzinfo=UTC)


class Label(NamedTuple):
    """The id's 32 digits: 12 for the log, 8 for the embedder, 4 for the width, and 8 at random."""

    id: str
    generation: int


class Labels:
    """Its methods call the backend directly."""

    def __init__(self, backend: Backend, log_identity: str, embedder_name: str) -> None:
        self._backend = backend
        self._owner = digest(log_identity)[:12]
        self._model = self._owner + digest(embedder_name)[:8]
        self._unconfirmed: Label | None = None

    def fits(self, label_id: str, width: int | None) -> bool:
        """Whether it is of this log and this embedder. A width of None is unknown."""
        return label_id.startswith(self._model if width is None else self._prefix(width))

    def read(self) -> Label | None:
        """Raises if another log feeds the collection. Of labels that were stored at once, all agree on one."""
        found = self._entries(LABEL_SPACE)
        label = min(found, key=lambda label: (-label.generation, label.id), default=None)
        if label and not label.id.startswith(self._owner):
            raise BackendUnavailable(
                f"The backend {self._backend.name} is refused: another log feeds that collection, and the two would "
                "overwrite each other. Choose another collection, or open the store at the other log's location. "
                "If that log is gone, drop the collection."
            )
        return label

    def claim(self, width: int, replacing: Label | None) -> Label:
        label = Label(self._prefix(width) + os.urandom(4).hex(), replacing.generation + 1 if replacing else 1)
        if self._unconfirmed and self._unconfirmed.id[:24] == label.id[:24]:
            label = label._replace(id=self._unconfirmed.id)  # so that failing often leaves one label, not many
        self._unconfirmed = label
        self._backend.store(LABEL_SPACE, [_entry(LABEL_SPACE, label.id, label.generation, width)])
        winner = self.read()
        if winner is None or winner == replacing:
            raise BackendUnavailable(f"The backend {self._backend.name} does not return what it was given to store.")
        self._unconfirmed = None
        losers = [other.id for other in (replacing, label) if other and other.id != winner.id]
        if losers and self._backend.capabilities.removal:
            self._backend.remove(LABEL_SPACE, losers)
        return winner

    @property
    def has_seals(self) -> bool:
        """A seal changes with every batch, which would litter a backend that keeps text, or keeps everything."""
        return self._backend.capabilities.vectors and self._backend.capabilities.removal

    def read_seal(self, space: str, label_id: str) -> int:
        return max((position for id, position in self._entries(self._seal_space(space)) if id == label_id), default=0)

    def seal(self, space: str, label_id: str, position: int, width: int) -> None:
        self._backend.store(self._seal_space(space), [_entry(self._seal_space(space), label_id, position, width)])

    def unseal(self, space: str, label_id: str) -> None:
        self._backend.remove(self._seal_space(space), [label_id])

    def _prefix(self, width: int) -> str:
        return f"{self._model}{width % 2**16:04x}"

    def _seal_space(self, space: str) -> str:
        return f"{LABEL_SPACE}/{digest(self._owner, space)}"

    def _entries(self, space: str) -> list[Label]:
        return [Label(id, version) for id, version, *_ in self._backend.retrieve(space, Question(_TEXT, None, _LIMIT))]


def _entry(space: str, id: str, version: int, width: int) -> Entry:
    memory = Memory(
        id=id, space=space, agent_id=LABEL_SPACE, key=id, value=_TEXT, text=_TEXT, kind="semantic", context={},
        schema=None, version=version, position=version, source_framework=None, actor=LABEL_SPACE, created_at=_TIME,
        updated_at=_TIME, valid_from=_TIME, expires_at=None, derived_from=(), vector=None,
    )  # fmt: skip
    # A direction of its own: among many equal vectors, a graph index loses its way to some.
    signs = random.Random(space + id).choices((-1, 1), k=width)
    return Entry(memory, [[sign / width**0.5 for sign in signs]] if width else ())
