"""Writes that commit together."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

from ..engine.protocol import Engine
from ..model.checks import check_json, to_json
from ..model.errors import InvalidInput, MemoryInteropError, VersionConflict
from ..model.records import Address
from ..model.results import Memory
from ..model.writes import Delete, Put, Stamp, Write, check_address, fingerprint, make_delete

Commit = Callable[[list[Write]], list[list[Memory]]]

_CHUNK_ITEMS = 500
_CHUNK_BYTES = 4 * 1024 * 1024


def commit(
    engine: Engine, space: str, stamp: Stamp, writes: Iterable[Write], idempotency_key: str | None
) -> list[list[Memory]]:
    """Commits writes, running each `on_conflict` function here, outside any lock, until its result goes in."""
    asked = list(writes)
    sent = [
        replace(write, expected_version=write.expected_version or 0, asked=fingerprint([write]))
        if isinstance(write, Put) and write.resolver
        else write
        for write in asked
    ]
    is_first_conflict = True
    while True:
        try:
            return engine.write(space, sent, stamp, idempotency_key)
        except VersionConflict as conflict:
            index, current = conflict.index, conflict.current
            if not _can_resolve(asked[index], current):
                raise
        _resolve(asked[index], sent[index], current)
        if is_first_conflict:
            # Each further conflict would send all of the writes again, so those that can be foreseen are resolved now.
            is_first_conflict = False
            for later, address in _foreseeable(asked, index):
                if current := engine.get(space, address, None, None, False):
                    _resolve(asked[later], sent[later], current)


def _can_resolve(write: Write, current: Memory | None) -> bool:
    """A memory that was expected and is absent has no value to resolve against."""
    return isinstance(write, Put) and write.resolver is not None and not (current is None and write.expected_version)


def _resolve(original: Write, attempt: Write, current: Memory | None) -> None:
    assert isinstance(original, Put)
    assert isinstance(attempt, Put)
    assert original.resolver
    attempt.expected_version = current.version if current else 0
    attempt.value = check_json(original.value, "value")  # a copy, which the function may change
    if current is not None:
        attempt.value = check_json(original.resolver(current, attempt.value), "The result of on_conflict")


def _foreseeable(writes: list[Write], after: int) -> Iterator[tuple[int, Address]]:
    """The later puts that will conflict if their memory exists, because no earlier write changes it."""
    written = set()
    for index, write in enumerate(writes):
        address = write.address if isinstance(write, Put | Delete) else None
        if not isinstance(address, tuple):  # an id may be that of any key
            return
        is_open = isinstance(write, Put) and write.resolver and not (write.expected_version or write.idempotency_key)
        if index > after and is_open and address not in written and address[1] is not None:
            yield index, (address[0], address[1])
        written.add(address)


def commit_in_chunks(items: Iterable[Any], make_put: Callable[[Mapping[str, Any]], Put], commit: Commit) -> int:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise InvalidInput("put_many takes a list of dicts, like [{'agent_id': 'a', 'key': 'k', 'value': 1}].")
    chunk: list[Write] = []
    size = committed = stored = 0
    try:
        for number, item in enumerate(items, 1):
            try:
                put = make_put(item)
            except InvalidInput as error:
                raise type(error)(f"Item {number}: {error}") from None
            chunk.append(put)
            size += len(to_json([put.value, put.context, put.text, put.derived_from])) + 24 * len(put.vector or ())
            # A conflict makes its whole chunk start again, so each function ends one.
            if len(chunk) == _CHUNK_ITEMS or size > _CHUNK_BYTES or put.resolver:
                stored += sum(map(len, commit(chunk)))
                chunk, size, committed = [], 0, number
        return stored + (sum(map(len, commit(chunk))) if chunk else 0)
    except MemoryInteropError as error:
        error.args = (f"{error} The first {committed:,} items are stored.",)
        raise


class Batch:
    """Collects puts and deletes, and commits them when its `with` block ends without an error.

    Afterwards `results` has, for each write in order, the memory that was stored or deleted, or None.
    """

    def __init__(self, make_put: Callable[[Mapping[str, Any]], Put], commit: Commit) -> None:
        self._make_put = make_put
        self._commit = commit
        self._writes: list[Write] | None = None
        self.results: list[Memory | None] = []

    def put(
        self, /, agent_id: str, key: str, value: Any, context: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        """Takes the options of `MemoryStore.put`."""
        check_address(agent_id, key)
        self._add(self._make_put({"agent_id": agent_id, "key": key, "value": value, "context": context, **options}))

    def delete(
        self,
        agent_id: str | None = None,
        key: str | None = None,
        *,
        id: str | None = None,
        expected_version: int | None = None,
        actor: str | None = None,
    ) -> None:
        self._add(make_delete(agent_id, key, id, expected_version, actor))

    def __enter__(self) -> Self:
        self._writes = []
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        writes, self._writes = self._writes, None
        if error_type is None and writes:
            self.results = [memories[0] if memories else None for memories in self._commit(writes)]

    def _add(self, write: Write) -> None:
        if self._writes is None:
            raise InvalidInput("A batch takes writes only inside its block: `with store.batch() as b: b.put(...)`.")
        self._writes.append(write)
