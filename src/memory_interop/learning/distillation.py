"""Turns a session's new messages into facts."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..model.checks import check_name, optional_name
from ..model.conflicts import VersionConflict
from ..model.errors import NotFound
from ..model.json_form import JsonForm
from ..model.readable import INSTRUCTION_ROLES, USER_ROLES, is_tool_output, own_text
from ..model.results import Event, Memory
from ..model.times import Duration, to_datetime
from ..recall.weights import MIN_RELEVANCE
from ..requests.writes import Put
from ..store.pages import events_between
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import now_of, stamped, unrecorded
from .background import micros
from .extraction import MAX_CHARS, Fact, compare, extract, is_whole_fact
from .models import Llm, Model
from .progress import Progress
from .settings import capture_policy

ACTOR = "distiller"

_MESSAGES_PER_COMMIT = 20
_COMPARED = 5
_LEAST_ALIKE = MIN_RELEVANCE / 3
_RESTARTS = 3
_ASKS_TO_SAVE = re.compile(
    r"(?:\A|[.!?\n])\s{0,9}(?:(?:please|also|and|oh),? ){0,3}"
    r"(?:remember(?! (?:when|what|how|where|who)\b)"
    r"|don['\u2019]t forget|do not forget|keep in mind|note that|save this)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Distilled(JsonForm):
    """What `distill` made of `turns` messages. `skipped` facts were known already.

    `backfilled` facts are older than the known fact that they would supersede, so they only joined its history.
    `errors` describes each malformed answer that was retried. `busy`: another worker has the remaining turns.
    """

    turns: int = 0
    added: tuple[Memory, ...] = ()
    superseded: tuple[Memory, ...] = ()
    backfilled: tuple[Memory, ...] = ()
    skipped: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    busy: bool = False


def distill(
    store: AnyStore,
    session_id: str,
    *,
    llm: "Llm | None" = None,
    capture: str | None = None,
    agent_id: str | None = None,
    attempts: int = 3,
    lease: Duration = 600,
) -> Distilled:
    """Turns a session's new messages into facts, each of which is added, supersedes a known one or is skipped.

    Returns what it stored. No lock is held while the model works.

    Args:
        llm: A model's name or URL, an `OpenAICompatible`, or a function of messages. By default the configured one.
        capture: "all", or "explicit" for only what a user asks to have saved. By default as configured.
        agent_id: Whose the new facts are. By default their messages' agent.
        attempts: How often the model is asked for a well-formed answer.
        lease: How long other workers leave the session alone, unless this process dies.

    Raises:
        BackendUnavailable: The model failed. `MalformedOutput` if it gave no usable answer.
        VersionConflict: The messages or facts kept changing while the model read them.
    """
    store = unrecorded(sync_store(store))
    run = _Distillation(
        stamped(store.space(store.require_space()), actor=ACTOR, run_id=f"distill-{os.urandom(8).hex()}"),
        check_name(session_id, "session_id"),
        Model(llm, attempts),
        capture_policy(capture),
        optional_name(agent_id, "agent_id"),
    )
    return run.finish(micros(lease, "lease"))


def is_captured(message: Memory | Event, capture: str) -> bool:
    """A message's own `save` field decides. Without one, `explicit` takes only a user's request to remember."""
    role, save = message.context.get("role"), message.context.get("save")
    if not (message.text or "").strip() or save is False:
        return False
    if save is True:
        return True
    if is_tool_output(message.value, message.context):
        return False
    if capture == "explicit":
        said = own_text(message.text or "", message.value, message.context)
        return role in USER_ROLES and _ASKS_TO_SAVE.search(said) is not None
    return role not in INSTRUCTION_ROLES


class _Distillation:
    def __init__(self, store: MemoryStore, session_id: str, model: Model, capture: str, agent_id: str | None) -> None:
        self._store = store
        self._session_id = session_id
        self._model = model
        self._capture = capture
        self._agent_id = agent_id
        self._turns = 0
        self._stored: dict[str, tuple[Memory, ...]] = defaultdict(tuple)  # by their field of `Distilled`
        self._skipped: list[str] = []

    def finish(self, lease: int) -> Distilled:
        head, restarts = self._store.head(), 0
        while True:
            seen, progress = self._store.head(), Progress(self._store, self._session_id)
            messages = self._next_messages(progress.position, head)
            if not messages or not progress.claim(lease):
                break
            try:
                self._distill(messages, progress, seen)
                restarts = 0
            except BaseException as error:
                progress.release()
                # What the model was shown has been changed or erased since, so its answers no longer hold.
                if not isinstance(error, VersionConflict | NotFound) or (restarts := restarts + 1) > _RESTARTS:
                    raise
        skipped, errors = tuple(self._skipped), tuple(self._model.errors)
        return Distilled(turns=self._turns, skipped=skipped, errors=errors, busy=bool(messages), **self._stored)

    def _next_messages(self, after: int, head: int) -> list[Memory]:
        new = {"context.session_id": self._session_id, "position": {"$gt": after, "$lte": head}}
        page, size = self._store.query(new, kinds=["episodic"], order_by="updated", limit=_MESSAGES_PER_COMMIT), 0
        for place, message in enumerate(page):
            size += len(message.text) * is_captured(message, self._capture)
            if size > MAX_CHARS:
                return page[: max(place, 1)]
        return page

    def _distill(self, messages: Sequence[Memory], progress: Progress, seen: int) -> None:
        captured = [message for message in messages if is_captured(message, self._capture)]
        puts, skipped, replaced = list[Put](), list[str](), set[str]()
        for fact in extract(self._model, captured) if captured else ():
            action, old = compare(self._model, fact, [m for m in self._like(fact) if m.id not in replaced])
            if action == "skip":
                skipped.append(fact.text)
            else:
                puts.append(self._put(fact, old))
                replaced |= {old.id} if old else set()
        if puts and self._has_changed(captured, seen):
            raise VersionConflict("The session's messages keep changing while the model reads them. Try again.")
        results = self._store.commit([*puts, progress.moved_to(messages[-1].position)])
        for put, (memory,) in zip(puts, results, strict=False):
            outcome = "superseded" if put.expected_version else "backfilled" if put.id else "added"
            self._stored[outcome] += (memory,)
        self._skipped += skipped
        self._turns += len(messages)

    def _has_changed(self, messages: Sequence[Memory], seen: int) -> bool:
        ids = {message.id for message in messages}
        since = events_between(self._store, seen, self._store.head())
        return any(event.id in ids and event.operation in ("put", "delete") for event in since)

    def _like(self, fact: Fact) -> Sequence[Memory]:
        like = partial(self._store.search, fact.text, kinds=["semantic"], top_k=4 * _COMPARED, min_score=_LEAST_ALIKE)
        hits = like()
        if hits.degraded and not hits:
            # With fallback="off" an outage looks like knowing nothing. A search at a given time needs no backend.
            hits = like(as_of=to_datetime(now_of(self._store)))
        return [hit for hit in hits if is_whole_fact(hit)][:_COMPARED]

    def _put(self, fact: Fact, old: Memory | None) -> Put:
        said = max(fact.sources, key=lambda message: message.valid_from)
        put = partial(Put, value=fact.text, derived_from=fact.sources, valid_from=said.valid_from)
        if old is None:
            return put(agent_id=self._agent_id or said.agent_id, key=os.urandom(8).hex(), context={"type": "fact"})
        # What was said before the known fact came to hold is a back-fill, and that fact stays current.
        expected = old.version if said.valid_from >= old.valid_from else None
        return put(id=old.id, expected_version=expected)
