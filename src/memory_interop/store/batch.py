"""Writes that commit together."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from ..model.checks import check_json, check_name, to_json
from ..model.conflicts import VersionConflict
from ..model.errors import InvalidInput, MemoryInteropError
from ..model.results import Memory
from ..requests.base import Engine, Scope
from ..requests.fingerprints import fingerprint
from ..requests.reads import Get
from ..requests.writes import Commit, Delete, Put, Write

Committer = Callable[[list[Write]], list[list[Memory]]]

_CHUNK_ITEMS = 500
_CHUNK_BYTES = 4 * 1024 * 1024


def commit(engine: Engine, scope: Scope, request: Commit) -> list[list[Memory]]:
    """Runs each `on_conflict` function here, outside any lock, until its result goes in."""
    resolved = {i: put for i, put in enumerate(request.writes) if isinstance(put, Put) and callable(put.on_conflict)}
    if not resolved:
        return engine.run(scope, request)
    sent, is_first_conflict = list(request.writes), True
    for index, put in resolved.items():
        sent[index] = _attempt(put, put.expected_version or 0, put.value)
    while True:
        try:
            return engine.run(scope, request.but(writes=sent))
        except VersionConflict as conflict:
            index, current = conflict.index, conflict.current
            # A memory that was expected and is absent has no value to resolve against.
            if index not in resolved or (current is None and resolved[index].expected_version):
                raise
        sent[index] = _resolved(resolved[index], current)
        if is_first_conflict:
            # Each further conflict would send all of the writes again, so those that can be foreseen are resolved now.
            is_first_conflict = False
            for later in filter(resolved.__contains__, _foreseeable(request.writes, index)):
                put = resolved[later]
                if current := engine.run(scope, Get(agent_id=put.agent_id, key=put.key)):
                    sent[later] = _resolved(put, current)


def _attempt(put: Put, version: int, value: Any) -> Put:
    return put.but(on_conflict=None, expected_version=version, value=value, fingerprint=fingerprint([put]))


def _resolved(put: Put, current: Memory | None) -> Put:
    if current is None:
        return _attempt(put, 0, put.value)
    assert callable(put.on_conflict)
    value = put.on_conflict(current, check_json(put.value, "value"))  # a copy, which the function may change
    return _attempt(put, current.version, check_json(value, "The result of on_conflict"))


def _foreseeable(writes: Sequence[Write], after: int) -> Iterator[int]:
    """The later puts that will conflict if their memory exists, because no earlier write changes it."""
    written = set()
    for index, write in enumerate(writes):
        if not isinstance(write, Put | Delete) or write.id:  # an id may be that of any key
            return
        is_open = isinstance(write, Put) and write.key and not (write.expected_version or write.idempotency_key)
        if index > after and is_open and write.address not in written:
            yield index
        written.add(write.address)


def commit_in_chunks(items: Iterable[Any], make_put: Callable[[Mapping[str, Any]], Put], commit: Committer) -> int:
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
            if len(chunk) == _CHUNK_ITEMS or size > _CHUNK_BYTES or callable(put.on_conflict):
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

    def __init__(self, make_put: Callable[[Mapping[str, Any]], Put], commit: Committer) -> None:
        self._make_put = make_put
        self._commit = commit
        self._writes: list[Write] | None = None
        self.results: list[Memory | None] = []

    def put(
        self, /, agent_id: str, key: str, value: Any, context: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        """Queues a put, with the arguments of `MemoryStore.put`. Raises InvalidInput at once for a wrong one."""
        check_name(key, "key")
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
        """Queues a delete, with the arguments of `MemoryStore.delete`."""
        self._add(Delete.of(locals()))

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
