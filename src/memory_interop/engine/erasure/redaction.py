"""Finds a phrase in a space's records, and takes it out."""

from collections.abc import Iterable
from itertools import count

from ...log import LogReader
from ...log.pages import read_between
from ...model.checks import MAX_NAME_BYTES, first_few
from ...model.phrases import Phrase
from ...model.records import Record
from ...model.redaction import Redactor
from ...model.results import Residue
from ..appender import Appender
from .rewrites import rewrite_and_log


class Findings:
    """The memories that hold a phrase. `pending` names them by id, since a session's name may hold the phrase."""

    def __init__(self, space: str, phrase: Phrase) -> None:
        self._space = space
        self._phrase = phrase
        self.memories: dict[int, str] = {}  # ids, by `created`
        self._left: dict[str, None] = {}
        self._unread: dict[str, None] = {}

    def look(self, log: LogReader, after: int, upto: int) -> list[int]:
        """Returns the memories that hold it in this stretch of the log."""
        holders = {}
        for record in read_between(log, self._space, after, upto):
            redactor = Redactor(self._phrase)
            if record.erased:
                redactor.keep(f"{record.agent_id}\0{record.actor}")
            else:
                # Only a version tells whether its key has to stay.
                key = redactor.key([record]) if record.operation == "put" else record.key or ""
                if redactor.record(record, key) != record:
                    holders[record.created] = record.id
            if redactor.is_left:
                self._left[record.id] = None
            if redactor.is_unread:
                self._unread[record.id] = None
        self.memories |= holders
        return list(holders)

    def pending(self) -> list[Residue]:
        places = []
        if self._phrase.is_in(self._space):
            places.append("The name of the space holds the phrase. Export the space, and import it under another.")
        if self._left:
            places.append(
                f"The phrase stays in a name of {_listed(self._left)}: of a session, an agent, an actor, a schema or a "
                "framework's own field. Erase those memories or their sessions, which leaves only agents and actors."
            )
        if self._unread:
            places.append(
                f"A checkpoint's value in {_listed(self._unread)} is pickled, encrypted or very large, and may hold "
                "the phrase. Erase the session that the memory's context names."
            )
        return [Residue(place, "names") for place in places]


def redact(appender: Appender, phrase: Phrase, memories: Iterable[int]) -> list[str]:
    """Returns the ids of the memories that it changed."""
    ids = []
    for created in memories:
        trail = appender.log.trail(appender.space, created)
        if trail[-1].erased:
            continue
        redactor = Redactor(phrase)
        key = _free_key(appender, trail[-1], redactor.key(trail))
        if changed := [new for old in trail if not old.erased and (new := redactor.record(old, key)) != old]:
            ids.append(rewrite_and_log(appender, trail, changed).id)
    return ids


def _free_key(appender: Appender, latest: Record, key: str) -> str:
    """Two keys can differ in nothing but what was taken out."""
    if key == latest.key:
        return key
    key = key.encode()[: MAX_NAME_BYTES - 16].decode(errors="ignore")
    keys = (f"{key}-{number}" if number > 1 else key for number in count(1))
    return next(key for key in keys if appender.log.latest(appender.space, (latest.agent_id, key)) is None)


def _listed(ids: Iterable[str]) -> str:
    ids = list(ids)
    return f"the {'memory' if len(ids) == 1 else 'memories'} {first_few(ids)}"
