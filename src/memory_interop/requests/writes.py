"""The writes, and the request that commits some of them together."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from ..model.checks import MAX_FILTER_TERMS, Kind, Rule, brief, check_count, check_name
from ..model.errors import InvalidInput, LimitExceeded
from ..model.messages import Message, check_messages
from ..model.results import Memory, Ref
from .arguments import Addressed, Json, Name, Object, Seconds, SessionSince, Text, Time, Whole, WithVector, each, one_of
from .base import Arguments, Request

Resolver: TypeAlias = Callable[[Memory, Any], Any]
OnConflict: TypeAlias = Literal["merge", "append"] | Resolver
Source: TypeAlias = Memory | Ref | str | Mapping[str, Any]

RETRY_KEY_PREFIX = "$retry-"
"""Starts a key that a client made up for its own retries. A call that stores nothing does not use such a key up."""


class SourceRef(NamedTuple):
    """A memory's version, by default the current one."""

    id: str
    version: int | None = None


def _check_sources(sources: Any, _: str) -> list[SourceRef]:
    if isinstance(sources, Memory | Ref | str | Mapping) or not isinstance(sources, Iterable):
        sources = [sources]
    checked: list[SourceRef] = []
    for source in sources:
        if isinstance(source, Mapping):
            source = source.get("id"), source.get("version")
        elif isinstance(source, str):
            source = source, None
        elif hasattr(source, "id") and hasattr(source, "version"):
            source = source.id, source.version
        if not isinstance(source, tuple | list) or len(source) != 2:
            raise InvalidInput(f"derived_from takes memories, ids or (id, version) pairs, not {brief(source)}.")
        version = None if source[1] is None else check_count(source[1], "A version in derived_from", 1)
        checked.append(SourceRef(check_name(source[0], "An id in derived_from"), version))
        if len(checked) > MAX_FILTER_TERMS:
            raise LimitExceeded(f"derived_from names more than {MAX_FILTER_TERMS:,} memories. Derive it in steps.")
    return checked


def _check_strategy(strategy: Any, _: str) -> Any:
    if not (callable(strategy) or strategy in ("merge", "append")):
        raise InvalidInput(f"on_conflict must be 'merge', 'append' or a function, not {brief(strategy)}.")
    return strategy


ExpectedVersion = Annotated[int, Rule(check_count, "Fail unless it is at this version. 0: absent.")]
IdempotencyKey = Annotated[str, Rule(check_name, "A retry with the same key and content gets the first result.")]


class Write(Arguments):
    """One change in a commit. `operation` tells its kind in JSON."""

    operation: ClassVar[str]
    actor: Name | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"operation": self.operation, **super().to_dict()}


class Put(Write, Addressed, WithVector):
    """A new version. With an `id` it corrects that memory. With an `agent_id` and no `key` it remembers.

    `text` is what search reads, by default the words of the value. `import_id` names a source: what that gave before
    is skipped, also if it was erased. A client that resolves conflicts itself sends a `fingerprint` of what it was
    first asked, which stands for the content when an idempotency key is retried.
    """

    operation: ClassVar[str] = "put"
    value: Json
    context: Object | None = None
    schema: Name | None = None
    kind: Kind | None = None
    text: Text | None = None
    ttl: Seconds | None = None
    expires_at: Time | None = None
    valid_from: Time | None = None
    derived_from: Annotated[Any, Rule(_check_sources, wire=list[SourceRef])] | None = None
    expected_version: ExpectedVersion | None = None
    on_conflict: Annotated[OnConflict, Rule(_check_strategy, wire=Literal["merge", "append"])] | None = None
    idempotency_key: IdempotencyKey | None = None
    import_id: Name | None = None
    fingerprint: Name | None = None

    def check(self) -> None:
        if not self.is_remembered:
            Addressed.check(self)
        WithVector.check(self)
        if self.ttl is not None and self.expires_at is not None:
            raise InvalidInput("ttl and expires_at both set the expiry. Give one of them.")

    @property
    def is_remembered(self) -> bool:
        return self.key is None and self.id is None and self.agent_id is not None


PUT_OPTIONS = Put.fields.keys() - {"agent_id", "key", "id", "value", "import_id", "fingerprint"}


def check_options(options: Iterable[Any]) -> None:
    if unknown := sorted(map(str, set(options) - PUT_OPTIONS)):
        raise InvalidInput(f"Unknown option {brief(unknown[0])}. The options are: {', '.join(sorted(PUT_OPTIONS))}.")


def put_from_item(item: object) -> Put:
    """From a dict of `MemoryStore.put`'s arguments, which may have an `import_id`. With a key of None it remembers."""
    if not isinstance(item, Mapping):
        raise InvalidInput(f"An item must be a dict of put's arguments, not {brief(item)}.")
    if missing := [name for name in ("agent_id", "key", "value") if name not in item]:
        raise InvalidInput(f"The item has no {missing[0]!r}. Each needs agent_id, key and value.")
    check_options(item.keys() - {"agent_id", "key", "value", "import_id"})
    return Put(**item)


class Delete(Write, Addressed):
    """Makes a memory absent, and leaves its history."""

    operation: ClassVar[str] = "delete"
    expected_version: ExpectedVersion | None = None


class Touch(Write, Addressed):
    """Makes a live memory expire `ttl` seconds from now, or never if that is null. It takes no version."""

    operation: ClassVar[str] = "touch"
    ttl: Seconds | None


class AddMessages(Write):
    """Stores the messages that the session does not have. In the mode `history` they are the whole conversation."""

    operation: ClassVar[str] = "add_messages"
    messages: Annotated[Sequence[Message], Rule(lambda messages, _: check_messages(messages))]
    session_id: Name
    agent_id: Name = "default"
    mode: Annotated[str, one_of("transcript", "append", "history")] = "transcript"
    context: Object | None = None
    ttl: Seconds | None = None


class Reinstate(Write):
    """Makes a memory as it was: a copy of its version at the position `source`, or absent if that is 0.

    If that version is still the current one, only the expiry is set. It is a version conflict if the memory has an
    event past the position `seen`, other than those of this commit.
    """

    operation: ClassVar[str] = "reinstate"
    id: Name
    source: Whole
    seen: Whole
    valid_from: Time | None = None
    expires_at: Time | None = None


class Guard(Write, SessionSince):
    """Writes nothing. It is a version conflict unless the session is known to be as it was at the cursor `after`."""

    operation: ClassVar[str] = "guard"


WRITES = {kind.operation: kind for kind in Write.__subclasses__()}


def _check_write(write: Any, what: str) -> Any:
    if type(write) in WRITES.values():
        return write
    if not (isinstance(write, Mapping) and (kind := WRITES.get(str(write.get("operation"))))):
        raise InvalidInput(f"{what} must be a write such as Put, not {brief(write)}.")
    return kind(**{str(name): item for name, item in write.items() if name != "operation"})


class Commit(
    Request[list[list[Memory]]], name="batch", route="POST /batch", rights=["write"], answer="results", is_stamped=True
):
    """Commits the writes together, or not at all. For each: the memories that it stored, found, touched or deleted."""

    writes: Annotated[Sequence[Write], Rule(each(_check_write))]
    idempotency_key: IdempotencyKey | None = None

    def with_retry_keys(self) -> Self:
        """With made-up keys where it has none. A commit has one key or its writes have their own, as only a put can."""
        if self.idempotency_key:
            return self
        if not any(isinstance(write, Put) and write.idempotency_key for write in self.writes):
            return self.but(idempotency_key=_retry_key())
        return self.but(
            writes=[
                write.but(idempotency_key=write.idempotency_key or _retry_key()) if isinstance(write, Put) else write
                for write in self.writes
            ]
        )

    @property
    def is_repeatable(self) -> bool:
        return bool(self.idempotency_key) or all(getattr(write, "idempotency_key", None) for write in self.writes)


def _retry_key() -> str:
    return RETRY_KEY_PREFIX + os.urandom(16).hex()
