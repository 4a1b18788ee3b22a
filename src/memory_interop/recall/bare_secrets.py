"""A password that is a user's whole answer. Only the question before it shows that it is one.

`add_messages` marks such a message as it stores it, so the mark outlives the question. One that was stored by `put`, or
in format 1, is marked whenever it is read.
"""

from ..log import LogReader, Scan
from ..model.checks import to_json
from ..model.readable import ASSISTANT_ROLES, MASKED, USER_ROLES
from ..model.records import Record, text_in
from ..model.secret_labels import asks_for_secret, could_be_secret
from ..model.times import Moment

_MOST_REMEMBERED = 20_000
_harmless: set[tuple[str, int]] = set()  # versions, so that a history is not looked through again at every turn


def answers_with_secret(log: LogReader, space: str, session_id: str, at: Moment, text: str) -> bool:
    """Whether `text` is a bare secret, if a user says it at that moment."""
    if not could_be_secret(text):
        return False
    scan = Scan(at, kinds=("episodic",), session_id=session_id, descending=True)
    last = [record.content() for record in log.scan(space, scan, None, 1)]
    return any(c.get("context", {}).get("role") in ASSISTANT_ROLES and asks_for_secret(text_in(c)) for c in last)


def with_secret_marked(log: LogReader, space: str, record: Record) -> Record:
    if record.kind != "episodic" or not record.session_id or (record.id, record.version) in _harmless:
        return record
    content = record.content()
    context = content.get("context", {})
    if context.get("role") not in USER_ROLES or context.get(MASKED):
        return record
    before = Moment(record.created - 1, record.created_at)
    if answers_with_secret(log, space, record.session_id, before, text_in(content)):
        return record._replace(body=to_json(content | {"context": context | {MASKED: True}}).encode())
    if len(_harmless) > _MOST_REMEMBERED:
        _harmless.clear()
    _harmless.add((record.id, record.version))
    return record
