"""LangGraph's long-term store."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any
from uuid import UUID

from langchain_core.runnables import ensure_config
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

from ...model.checks import MAX_TOP_K, SEARCHED_KINDS, brief, check_count, check_name, check_names, check_number
from ...model.errors import InvalidInput, LimitExceeded, NotFound, PermissionDenied
from ...model.filters import FilterSpec, all_of, check_filter
from ...model.readable import TOOL_ROLES, is_tool_output
from ...model.results import Memory
from ...model.secrets import mask_value
from ...requests.reads import GetSimilarities
from ...store.batch import Batch
from ...store.stores import MemoryStore
from ...store.views import get_readable, in_run, unrecorded
from ..common.recall import SHAREABLE, as_query, worth_recalling
from ..common.state import records
from .items import CHANNEL, own_filter, searched_texts, shared_filter, shared_value, stored_value
from .namespaces import BadNamespace, Namespace, Router, check_labels, from_key, key_prefix, matches, to_key

_ITEM = "langgraph_item"  # in an item's context, which a correction from elsewhere keeps
_HIDDEN = "hidden/"
_COMPARED = 100  # texts in one request for cosines
_LONGEST_FIELD = 8000  # characters


class Store(BaseStore):
    """Other frameworks' memories are never changed here: a put or a delete only hides one from LangGraph."""

    supports_ttl = True

    def __init__(
        self, router: Router, agent_id: str, shared: bool, index: Sequence[str] | None, ttl: TTLConfig | None
    ) -> None:
        if ttl is not None and not isinstance(ttl, Mapping):
            raise InvalidInput(f"ttl must be a dict like {{'default_ttl': minutes}}, not {brief(ttl)}.")
        self.ttl_config = ttl
        self.router = router
        self._agent_id = check_name(agent_id, "agent_id")
        self._shared = shared
        self._index = check_names(index, "index")

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads do not see the batch's writes, and the writes to one space commit together."""
        ops = list(ops)
        puts: defaultdict[str, dict[str, PutOp]] = defaultdict(dict)
        stores = {}
        for op in ops:
            if isinstance(op, PutOp):
                if not op.namespace:
                    raise BadNamespace("An item's namespace needs at least one label.")
                store = self.router.store_for(op.namespace, whole=True)
                stores[store.require_space()] = store
                puts[store.require_space()][to_key(op.namespace, op.key)] = op
        results = [None if isinstance(op, PutOp) else self._read(op) for op in ops]
        with ExitStack() as commits:  # so that a bad value stops the writes to every space
            for space, store in stores.items():
                batch = commits.enter_context(self._in_thread(store).batch())
                for op in puts[space].values():
                    self._put(store, batch, op)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            return self._namespaces(op)
        raise InvalidInput(f"A batch takes LangGraph's operations, not {brief(op)}.")

    def _put(self, store: MemoryStore, batch: Batch, op: PutOp) -> None:
        key, covered = to_key(op.namespace, op.key), self._shared_memory(unrecorded(store), op.key)
        # So that erasing the memory also erases what LangGraph derived from it.
        source: dict[str, Any] = {"derived_from": covered} if covered and covered.space == store.require_space() else {}
        if covered:
            batch.put(self._agent_id, _HIDDEN + covered.id, covered.version, kind="state", **source)
        if op.value is None:
            batch.delete(self._agent_id, key)
            return
        value = stored_value(op.value)
        ttl = None if op.ttl is None else 60 * check_number(op.ttl, "ttl")
        texts = [] if op.index is False else searched_texts(value, self._index if op.index is None else op.index)
        context = {_ITEM: {"ttl": ttl} | ({"index": list(op.index)} if op.index else {})}
        batch.put(self._agent_id, key, value, context, kind="semantic", text="\n".join(texts), ttl=ttl, **source)

    def _get(self, op: GetOp) -> Item | None:
        store = self.router.store_for(op.namespace, whole=True)
        look = unrecorded(store)
        memory = look.get(self._agent_id, to_key(op.namespace, op.key)) or self._shared_memory(look, op.key)
        if memory is None:
            return None
        self._in_thread(store).record_read("get", [memory])
        if op.refresh_ttl:
            _refresh(store, memory)
        return Item(**_fields(store, memory, op.namespace))

    def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix = tuple(op.namespace_prefix)
        store = self.router.store_for(op.namespace_prefix, whole=False)
        start = check_count(op.offset, "offset")
        end, query, home = start + check_count(op.limit, "limit"), as_query(op.query or ""), self.router.home(store)
        covers_home = home[: len(prefix)] == prefix
        filter: FilterSpec = {"$and": [self._own(store, prefix), *own_filter(op.filter)]}
        hidden: set[tuple[str, int]] = set()
        if self._shared and (query or covers_home):
            filter = {"$or": [filter, {"$and": [_is_shared(store), *shared_filter(op.filter)]}]}
            hidden = self._hidden(store)
        found: Sequence[Memory]
        if start == end:
            return []
        if query:
            wanted = all_of(filter, worth_recalling(query))
            found = unrecorded(store).search(
                query, top_k=min(end + len(hidden), MAX_TOP_K), filter=wanted, tool_output=False
            )
        else:
            found = unrecorded(store).query(filter, kinds=SEARCHED_KINDS, order_by="-updated", limit=end + len(hidden))
        visible = [m for m in found if (m.id, m.version) not in hidden and not is_tool_output(m.value, m.context)]
        page = visible[start:end]
        if query and len(found) == MAX_TOP_K and end > MAX_TOP_K:
            raise LimitExceeded(f"A query ranks at most {MAX_TOP_K:,} items. Use a smaller offset and limit.")
        self._in_thread(store).record_read("search" if query else "query", page, query or op.filter)
        for memory in page if op.refresh_ttl else ():
            _refresh(store, memory)
        place = home if covers_home else prefix
        items = [SearchItem(**_fields(store, memory, place)) for memory in page]
        for item in items if op.query is not None else ():  # a model reads a search; only programs list
            item.value = mask_value(item.value)
        if query:
            for item, score in zip(items, self._scores(store, query, page), strict=True):
                item.score = score
            items.sort(key=lambda item: -(item.score or 0))
        return items

    def _scores(self, store: MemoryStore, query: str, hits: Sequence[Memory]) -> list[float | None]:
        """As in LangGraph's stores, the cosine of the best indexed field. With no embedder, the keywords' score."""
        fields = [self._indexed_texts(store, hit) for hit in hits]
        texts = list(dict.fromkeys(text for each in fields for text in each))
        found: dict[str, float] = {}
        for start in range(0, len(texts), _COMPARED):
            some = texts[start : start + _COMPARED]
            scores = store.run(GetSimilarities(query=query, texts=[text[:_LONGEST_FIELD] for text in some]))
            if scores is None:
                return [getattr(hit, "score", None) for hit in hits]
            found.update(zip(some, scores, strict=True))
        return [max(map(found.__getitem__, each)) for each in fields]

    def _indexed_texts(self, store: MemoryStore, memory: Memory) -> list[str]:
        if _is_item(store, memory) and isinstance(memory.value, dict):
            texts = searched_texts(memory.value, memory.context[_ITEM].get("index", self._index))
            if "\n".join(texts) == memory.text and any(texts):
                return list(filter(None, texts))
        return [memory.text]

    def _in_thread(self, store: MemoryStore) -> MemoryStore:
        """Inside a graph, the thread is the run."""
        thread = ensure_config().get("configurable", {}).get("thread_id")
        return in_run(store, self._agent_id, None if thread is None else str(thread))

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = [MatchCondition(kind, check_labels(path)) for kind, path in op.match_conditions or ()]
        found: set[Namespace] = set()
        fixed = next((path for kind, path in conditions if kind == "prefix"), ())
        fixed = fixed[: fixed.index("*")] if "*" in fixed else fixed
        for store in map(unrecorded, self.router.stores_matching(conditions)):
            items = store.query(self._own(store, fixed), kinds=SEARCHED_KINDS)
            found.update(from_key(memory.key)[0] for memory in items)
            if self._shared and store.query(_is_shared(store), kinds=SEARCHED_KINDS, limit=1):
                found.add(self.router.home(store))
        fitting = {name[: op.max_depth] for name in found if all(matches(name, each) for each in conditions)}
        return sorted(fitting)[check_count(op.offset, "offset") :][: check_count(op.limit, "limit")]

    def _own(self, store: MemoryStore, prefix: Namespace) -> FilterSpec:
        return {**_items_of(store), "agent_id": self._agent_id, "key_prefix": key_prefix(prefix)}

    def _hidden(self, store: MemoryStore) -> set[tuple[str, int]]:
        """A memory that its writer has since changed is shown again."""
        return {(note.key.removeprefix(_HIDDEN), note.value) for note in records(store, self._agent_id, _HIDDEN)}

    def _shared_memory(self, store: MemoryStore, key: str) -> Memory | None:
        try:
            id = UUID(key).hex
        except ValueError:
            return None
        memory = get_readable(store, id) if self._shared else None
        shared = check_filter(_is_shared(store))
        if memory is None or not (shared and shared.matches(memory)) or is_tool_output(memory.value, memory.context):
            return None
        note = store.get(self._agent_id, _HIDDEN + id)
        return None if note and note.value == memory.version else memory


def _items_of(store: MemoryStore) -> FilterSpec:
    return {"space": store.require_space(), f"context.{_ITEM}": {"$exists": True}}


def _is_shared(store: MemoryStore) -> FilterSpec:
    """Other namespaces' items and threads' messages are left out: one space may hold several users' of those."""
    return {
        "$and": [{"$not": _items_of(store)}, {f"context.{CHANNEL}": {"$exists": False}}, SHAREABLE],
        "$not": {"context.role": {"$in": TOOL_ROLES}},
        "kind": {"$in": SEARCHED_KINDS},
    }


def _is_item(store: MemoryStore, memory: Memory) -> bool:
    return _ITEM in memory.context and memory.space == store.require_space()


def _fields(store: MemoryStore, memory: Memory, shared_namespace: Namespace) -> dict[str, Any]:
    if is_item := _is_item(store, memory):
        namespace, key = from_key(memory.key)
    else:
        namespace, key = shared_namespace, str(UUID(memory.id))  # LangMem's tools take only UUIDs
    # An item that another framework corrected may no longer be a dict.
    value = memory.value if is_item and isinstance(memory.value, dict) else shared_value(memory)
    times = {"created_at": memory.created_at, "updated_at": memory.updated_at}
    return {"namespace": namespace, "key": key, "value": value, **times}


def _refresh(store: MemoryStore, memory: Memory) -> None:
    if _is_item(store, memory) and (ttl := memory.context[_ITEM]["ttl"]):
        # The read succeeds even if the item has just gone, or the reader may not write.
        with suppress(NotFound, PermissionDenied, LimitExceeded):
            store.touch(id=memory.id, ttl=ttl)
