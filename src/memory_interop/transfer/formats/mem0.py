"""A mem0 store. It is read from its vector store, since `get_all` lists one user at a time and only so many."""

import json
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import date, timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

import apsw

from ...model.checks import brief, check_name, check_object
from ...model.errors import BackendUnavailable, InvalidInput, MemoryInteropError, PermissionDenied
from ...model.records import MEM0
from ..conversations import as_name
from ..documents import read_document
from ..erased_sources import may_have_erasures, source_id, was_erased
from ..items import Item, ItemReader, key_was_erased
from ..lines import at, parse_json
from ..yaml_text import parse_yaml

_RUN_SPACE = "mem0-run-"  # a run may have the id of a user
_PAGE = 1000
_DERIVED = ("hash", "text_lemmatized", "score")
_LISTS_ALL = ("chroma", "faiss", "pgvector")
_USUAL_CAPS = (100, 1000, 10_000, 16_384)


@contextmanager
def snapshot(config: Mapping[str, Any] | str | os.PathLike[str]) -> Iterator[Callable[[ItemReader], Iterator[Item]]]:
    """Copies the store to a temporary table, so that both passes read the same memories, in the order of time."""
    settings = _vector_store_of(config)
    with closing(apsw.Connection("")) as table:
        table.execute("CREATE TABLE memories (id PRIMARY KEY, created_at, payload)")

        def read(reader: ItemReader) -> Iterator[Item]:
            memories = Memories(reader)
            for id, payload in table.execute("SELECT id, payload FROM memories ORDER BY created_at, id"):
                with at(place := f"mem0's memory {brief(id)}"):
                    yield memories.item(id, parse_json(payload), place)

        try:
            with table:
                for point in _points(settings):
                    payload = point.payload or {}
                    row = str(point.id), str(payload.get("created_at")), json.dumps(payload, default=str)
                    table.execute("INSERT OR REPLACE INTO memories VALUES (?, ?, ?)", row)
        except MemoryInteropError:
            raise
        except Exception as error:  # each of mem0's stores raises its own driver's
            raise BackendUnavailable(
                f"Cannot read mem0's store: {error} Check its configuration, and stop any program that has its "
                "local files open."
            ) from error
        if not table.execute("SELECT 1 FROM memories LIMIT 1").fetchall():
            raise InvalidInput("mem0's store is empty. Check the path or address, and collection_name.")
        yield read


class Memories:
    """One pass over mem0's memories."""

    def __init__(self, reader: ItemReader) -> None:
        self._reader = reader
        self._shared_runs: set[str] = set()  # the first two runs with no user that are in one space

    def listed(self, listed: Any, place: str) -> Item:
        """A memory as `get_all` returns it, from a file that someone saved."""
        fields = check_object(listed, "A memory")
        metadata = check_object(fields.pop("metadata", None) or {}, "Its metadata")
        id, text = fields.pop("id", None), fields.pop("memory", None)
        return self.item(None if id is None else str(id), metadata | fields | {"data": text}, place)

    def item(self, id: str | None, payload: dict[str, Any], place: str) -> Item:
        context = {name: item for name, item in payload.items() if name not in _DERIVED and item is not None}
        if not isinstance(text := context.pop("data", None), str):
            raise InvalidInput("It has no text, so mem0 did not write it. Check that this is mem0's collection.")
        if run_id := context.pop("run_id", None):
            context["session_id"] = str(run_id)
        space, agent_id, note = context.pop("user_id", None), context.pop("agent_id", None), None
        if run_id and not as_name(space):
            if self._reader.into or self._came_before(agent_id, id, text, str(run_id)):
                note = self._sharing(str(run_id))
            else:
                space = f"{_RUN_SPACE}{run_id}"
        fields = {
            "space": space, "agent_id": agent_id, "key": id, "value": text,
            "kind": "procedural" if context.get("memory_type") == "procedural_memory" else "semantic",
            "valid_from": context.pop("updated_at", None) or context.get("created_at"),
            "expires_at": _day_after(context.pop("expiration_date", None)), "context": context,
        }  # fmt: skip
        item = self._reader.read(fields, place, MEM0)
        return item._replace(note=item.note or note)

    def _came_before(self, agent_id: Any, id: str | None, text: str, run_id: str) -> bool:
        """Whether the store's own space has had it. In another, it would be doubled, or be back after an erasure."""
        if self._reader.store.space_name is None:
            return False
        view, agent_id = self._reader.view(), check_name(as_name(agent_id) or self._reader.agent_id, "agent_id")
        if id is not None:
            return bool(self._reader.values_of(view, agent_id, id)) or key_was_erased(view, agent_id, id)
        with suppress(PermissionDenied):
            if view.query({"text": text, "context.session_id": run_id}, limit=1):
                return True
        return may_have_erasures(view) and was_erased(view, source_id(self._reader.source))

    def _sharing(self, run_id: str) -> str | None:
        if run_id in self._shared_runs or len(self._shared_runs) > 1:
            return None
        self._shared_runs.add(run_id)
        return (
            None
            if len(self._shared_runs) == 1
            else (
                f"Memories of several runs with no user are in the space {self._reader.view().space_name!r}, and are "
                "recalled together. To keep each run apart, import into a new store, without a space."
            )
        )


def _day_after(last_day: Any) -> str | None:
    """mem0 shows a memory through its last day, and for ever if it cannot read that."""
    try:
        return (date.fromisoformat(str(last_day)) + timedelta(days=1)).isoformat()
    except (ValueError, OverflowError):
        return None


def _vector_store_of(config: Mapping[str, Any] | str | os.PathLike[str]) -> dict[str, Any]:
    loaded: Any = config
    if not isinstance(config, Mapping):
        file = Path(config)
        text = read_document(file)
        parsers: dict[str, Callable[[str], Any]] = {".toml": tomllib.loads, ".json": json.loads}
        with at(file.name):
            try:
                loaded = parsers.get(file.suffix.lower(), parse_yaml)(text)
            except (RecursionError, ValueError) as error:
                raise InvalidInput(f"It cannot be parsed: {error}") from None
    store = loaded.get("vector_store", {}) if isinstance(loaded, Mapping) else None
    if not isinstance(store, Mapping) or not isinstance(store.get("config") or {}, Mapping):
        raise InvalidInput('mem0\'s configuration must be like {"vector_store": {"provider": ..., "config": {...}}}.')
    return {**store, "config": dict(store.get("config") or {})}


def _points(settings: dict[str, Any]) -> Iterator[Any]:
    """Opens only mem0's vector store, so no API key for its language model or embedder is needed."""
    os.environ.setdefault("MEM0_TELEMETRY", "False")
    try:
        configs, factories = import_module("mem0.vector_stores.configs"), import_module("mem0.utils.factory")
    except ImportError as error:
        raise BackendUnavailable(f"This needs mem0 ({error}). Run: pip install 'memory-interop[mem0]'") from None
    try:
        chosen = configs.VectorStoreConfig(**settings)
    except ValueError as error:
        problems = "; ".join(problem["msg"] for problem in getattr(error, "errors", list)())  # without the values
        raise InvalidInput(f"mem0 refuses this configuration: {problems}") from None
    path = getattr(chosen.config, "path", None)
    is_remote = any(getattr(chosen.config, name, None) for name in ("url", "host", "client", "api_key"))
    if path and not is_remote and not os.path.exists(path):  # mem0 would make an empty one
        raise InvalidInput(f"There is no mem0 store at {path}. Check the path in its configuration.")
    store = factories.VectorStoreFactory.create(chosen.provider, chosen.config)
    if chosen.provider != "qdrant":
        yield from _listed(store, chosen.provider)
        return
    try:
        offset = None
        while True:
            points, offset = store.client.scroll(store.collection_name, limit=_PAGE, offset=offset)
            yield from points
            if offset is None:
                return
    finally:
        if not chosen.config.client:
            store.client.close()


def _listed(store: Any, provider: str) -> list[Any]:
    """The other stores have no pages, so it asks for more until fewer come."""
    limit, before = _PAGE, 0
    while True:
        listed = store.list(filters=None, top_k=limit) or []
        points = list(listed[0] if listed and isinstance(listed[0], list | tuple) else listed)
        if len(points) < limit:
            break
        limit, before = 4 * limit, len(points)
    # Some hide a failure as an empty list, and some stop at a limit of their server's.
    if len(points) < before or (provider not in _LISTS_ALL and len(points) in _USUAL_CAPS):
        raise BackendUnavailable(
            f"mem0's {provider} store stopped listing at {max(before, len(points)):,} memories, and may hold more. "
            "Save each user's get_all(top_k=...) as JSON, and import those files."
        )
    return points
