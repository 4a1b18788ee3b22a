"""DeerFlow's memory document, as one memory for each fact and each summary. It needs no import of DeerFlow."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import chain
from typing import Any, TypeAlias

from ...model.checks import MAX_TOP_K, brief, check_name, check_number, check_object, check_text
from ...model.conflicts import VersionConflict
from ...model.errors import InvalidInput, NotFound
from ...model.filters import FilterSpec, all_of
from ...model.readable import readable_text, speaker_of
from ...model.records import digest_value
from ...model.results import Memory
from ...model.secrets import mask_secrets
from ...model.times import to_iso
from ...recall.weights import MIN_RELEVANCE
from ...store.stores import MemoryStore
from ...store.views import actor_of, in_run, unrecorded
from ..common.recall import SHAREABLE, as_query, unmasked, worth_recalling
from ..common.revisions import revise
from ..common.spaces import USER_SPACE, SpaceTemplate
from ..common.state import key_part
from . import DeerFlowAdapter

Json: TypeAlias = dict[str, Any]

OWN = "deerflow"
"""In the context of all that DeerFlow wrote: a fact's or a summary's other fields. Also the default agent's id."""

_SECTIONS = {
    "user": ("workContext", "personalContext", "topOfMind"),
    "history": ("recentMonths", "earlierContext", "longTermBackground"),
}
_FACT, _SUMMARY, _REVISION = "fact/", "summary/", "revision"
_BASIS = "loadedFrom"  # lets a save detect an outside correction or erasure, which leaves the revision as it is
_SHARED_ID = "shared_"
_FACT_KINDS = ("semantic", "procedural")
_IS_OWN: FilterSpec = {f"context.{OWN}": {"$exists": True}}
_IS_SHARED: FilterSpec = {"$and": [{"$not": _IS_OWN}, SHAREABLE]}
_DEFAULTS = {"category": "context", "confidence": 0.5}
_IN_PROMPT = 50  # of the newest memories


class UnknownFact(NotFound, KeyError):
    """DeerFlow answers a KeyError with 'not found'."""


def user_view(store: MemoryStore, template: SpaceTemplate, user_id: str | None) -> MemoryStore:
    """With no sign-in, DeerFlow's user is "default"."""
    return template.view(store, user_id="default" if user_id is None else user_id)


class Document:
    """What one DeerFlow agent knows of one user: its own facts, the user's summaries, and what others stored."""

    def __init__(self, store: MemoryStore, agent_name: str | None) -> None:
        self.store = store
        is_default = agent_name in (None, "__default__")
        self.agent_id = OWN if is_default else f"{OWN}/{check_name(agent_name, 'agent_name').lower()}"
        self._actor = actor_of(store, self.agent_id)
        self._own = {**_IS_OWN, "agent_id": self.agent_id}
        self._summaries = {**_IS_OWN, "agent_id": OWN, "key_prefix": _SUMMARY}
        self.visible: Json = {"$or": [self._own, self._summaries, _IS_SHARED]}

    def read(self, room: Callable[[int], int] | None = None) -> Json:
        """`room` says how many shared facts fit beside that many of its own. The newest are taken."""
        revision = self.store.get(OWN, _REVISION)  # first, so that a write during the rest makes a save conflict
        own, summaries = self._facts(self.store), self.store.query(self._summaries)
        shared = self.store.query(_IS_SHARED, kinds=_FACT_KINDS, order_by="-updated", limit=room and room(len(own)))
        times = [memory.updated_at for memory in chain(own, summaries, shared, filter(None, [revision]))]
        document: Json = {
            "version": "1.0",
            "revision": revision.version if revision else 0,
            "lastUpdated": to_iso(max(times, default=datetime.now(UTC))),  # its page cannot show an empty one
            **{part: {name: {"summary": "", "updatedAt": ""} for name in names} for part, names in _SECTIONS.items()},
            "facts": list(map(_to_fact, chain(own, shared))),
            _BASIS: _basis(chain(own, summaries)),
        }
        for memory in summaries:
            part, name = memory.key.split("/", 2)[1:]
            document[part][name] = {**memory.context[OWN], "summary": mask_secrets(memory.text)}
        return document

    def write(self, document: Any, *, expected_revision: int | None = None) -> None:
        """Writes what differs, all or nothing. Shared facts stay as they are, whatever the document says."""
        document, look = check_object(document, "The memory document"), unrecorded(self.store)
        while True:
            revision = self.store.get(OWN, _REVISION)
            actual, stored = revision.version if revision else 0, [*self._facts(look), *look.query(self._summaries)]
            outdated = expected_revision != actual or document.get(_BASIS) not in (None, _basis(stored))
            if expected_revision is not None and outdated:
                raise VersionConflict("The memory has changed since this document was loaded. Load it again.")
            try:
                return self._write(document, {(memory.agent_id, memory.key): memory for memory in stored}, actual)
            except VersionConflict:
                continue

    def clear(self, *, every_agent: bool) -> None:
        """Deletes what DeerFlow wrote: this agent's facts and messages, or all agents' and the summaries."""
        own = _IS_OWN if every_agent else {**self._own, "$not": {"key_prefix": _SUMMARY}}
        with self.store.batch() as batch:
            for memory in unrecorded(self.store).query(own, kinds=(*_FACT_KINDS, "episodic")):
                batch.delete(id=memory.id)
            batch.put(OWN, _REVISION, None, kind="state")

    def create_fact(self, content: str, category: str, confidence: float) -> str:
        id = f"fact_{os.urandom(8).hex()}"
        fields = _changes(category, confidence) | {"id": id, "source": "manual"}
        self.store.put(self.agent_id, _FACT + id, _content(content), {OWN: fields}, kind="semantic")
        return id

    def update_fact(self, id: str, content: str | None, category: str | None, confidence: float | None) -> None:
        memory, changes = self._fact(id), _changes(category, confidence)
        if OWN in memory.context:
            context = {**memory.context, OWN: memory.context[OWN] | changes}
        else:
            # Its writer expects its own shape back, and has no place for DeerFlow's fields.
            if not isinstance(memory.value, str) or not changes.items() <= _to_fact(memory).items():
                raise InvalidInput("Of another framework's memory, only plain text can be changed here.")
            context = memory.context
        value = memory.value if content is None else unmasked(_content(content), memory.text)
        if (value, context) != (memory.value, memory.context):
            revise(self.store, memory, value, context=context, actor=self._actor)

    def delete_fact(self, id: str) -> None:
        self.store.delete(id=self._fact(id).id, actor=self._actor)

    def search(self, query: str, top_k: int, category: str | None) -> list[Json]:
        if top_k <= 0 or not (query := as_query(query)):
            return []
        filter = all_of(self.visible, worth_recalling(query))
        if category is not None:
            field = f"context.{OWN}.category"
            unset = [{field: {"$exists": False}}] if category == _DEFAULTS["category"] else []
            filter = all_of(filter, {"$or": [{field: category}, *unset]})
        hits = self.store.search(
            query, top_k=min(top_k, MAX_TOP_K), filter=filter, min_score=MIN_RELEVANCE, tool_output=False
        )
        return [{**_to_fact(hit), "score": hit.score} for hit in hits]

    def context(self, max_tokens: int, thread_id: str | None) -> str:
        """DeerFlow gives no query. So: the profile, and in the room that is left the newest of the rest."""
        reader = in_run(self.store, self.agent_id, thread_id)
        profile = reader.profile(max_tokens // 2, exclude_session=thread_id, filter=self.visible)
        rest = all_of(self.visible, {"id": {"$nin": [memory.id for memory in profile.memories]}})
        room = max_tokens - max_tokens // 2 if profile else max_tokens
        newest = reader.prompt_block(max_tokens=room, exclude_session=thread_id, filter=rest, top_k=_IN_PROMPT)
        return "\n".join(filter(None, [profile, newest]))

    def _facts(self, store: MemoryStore) -> list[Memory]:
        return store.query({**self._own, "key_prefix": _FACT})

    def _write(self, document: Json, stored: dict[tuple[str, str], Memory], revision: int) -> None:
        wanted = {(OWN, key): item for key, item in _summaries_in(document)}
        wanted |= {(self.agent_id, key): item for key, item in self._facts_in(document, stored.keys())}
        for address in wanted.keys() & stored.keys():  # `read` masked their secrets
            wanted[address] = unmasked(wanted[address][0], stored[address].text), wanted[address][1]
        gone = [address for address in stored if address not in wanted]
        changed = {
            address: item
            for address, item in wanted.items()
            if address not in stored or item != (stored[address].text, _fields(stored[address]))
        }
        if gone or changed:
            with self.store.batch() as batch:
                batch.put(OWN, _REVISION, None, kind="state", expected_version=revision)
                for address in gone:
                    batch.delete(*address)
                for address, (text, fields) in changed.items():
                    batch.put(*address, text, {OWN: fields}, kind="semantic")

    def _facts_in(self, document: Json, stored: Container[tuple[str, str]]) -> Iterator[tuple[str, tuple[str, Json]]]:
        facts = document.get("facts")
        if not isinstance(facts, list) or not all(isinstance(fact, dict) for fact in facts):
            raise InvalidInput("A memory document's facts must be a list of dicts.")
        ids = [str(fact["id"]) for fact in facts if fact.get("id")]
        if len(set(ids)) < len(ids):
            raise InvalidInput("Two facts of the memory document have the same id. Give each its own.")
        for fact in facts:
            id = str(fact.get("id") or f"fact_{os.urandom(8).hex()}")
            key = _FACT + key_part(id)
            # One that this space never held came in another store's export, and becomes DeerFlow's own.
            is_shared = id.startswith(_SHARED_ID) and (self.agent_id, key) not in stored
            if is_shared and self.store.history(id=id.removeprefix(_SHARED_ID) or id):
                continue
            fields = {name: item for name, item in fact.items() if name != "content"}
            yield key, (_content(fact.get("content")), _DEFAULTS | fields | {"id": id})

    def _fact(self, id: str) -> Memory:
        look = unrecorded(self.store)
        memory = look.get(self.agent_id, _FACT + key_part(check_name(id, "The fact's id")))
        if memory is None and id.startswith(_SHARED_ID):
            memory = look.get(id=id.removeprefix(_SHARED_ID) or id)
        if memory is None or memory.kind == "state":
            raise UnknownFact(id)
        return memory


class Documents:
    """Opens a store with these settings, for the classes that DeerFlow builds from its configuration."""

    def __init__(self, space: str = USER_SPACE, **settings: Any) -> None:
        self._template = SpaceTemplate(space)
        self.store = MemoryStore(space=None, **settings)

    def of(self, user_id: str | None = None, agent_name: str | None = None) -> Document:
        return Document(user_view(DeerFlowAdapter(self.store).store, self._template, user_id), agent_name)


def _to_fact(memory: Memory) -> Json:
    if OWN in memory.context and memory.key.startswith(_FACT):
        return {**_fields(memory), "content": mask_secrets(memory.text)}
    source, speaker = memory.source_framework or memory.agent_id, speaker_of(memory)
    return {
        "id": _SHARED_ID + memory.id,
        "content": f"{speaker}: {readable_text(memory)}" if speaker else readable_text(memory),
        **_DEFAULTS,
        "createdAt": to_iso(memory.valid_from),
        "source": source,
    }


def _basis(memories: Iterable[Memory]) -> str:
    return digest_value(sorted((memory.id, memory.version) for memory in memories))


def _fields(memory: Memory) -> Json:
    created = {"createdAt": to_iso(memory.created_at)} if memory.key.startswith(_FACT) else {}
    return created | dict(memory.context[OWN])


def _summaries_in(document: Json) -> Iterator[tuple[str, tuple[str, Json]]]:
    for part in _SECTIONS:
        sections = document.get(part) or {}
        if not isinstance(sections, dict) or not all(isinstance(each, Mapping) for each in sections.values()):
            raise InvalidInput(f"A memory document's {part!r} must hold sections like {{'summary': 'text'}}.")
        for name, section in sections.items():
            if text := check_text(section.get("summary") or "", "A summary"):
                yield f"{_SUMMARY}{part}/{name}", (text, {k: item for k, item in section.items() if k != "summary"})


def _content(content: object) -> str:
    if not (text := check_text(content, "A fact's content").strip()):
        raise InvalidInput("A fact's content is empty. Give it some text.")
    return text


def _changes(category: str | None, confidence: float | None) -> Json:
    changes: Json = {}
    if category is not None:
        changes["category"] = check_text(category, "category").strip() or _DEFAULTS["category"]
    if confidence is not None:
        changes["confidence"] = check_number(confidence, "confidence")
        if not 0 <= confidence <= 1:
            raise InvalidInput(f"confidence must be from 0 to 1, not {brief(confidence)}.")
    return changes
