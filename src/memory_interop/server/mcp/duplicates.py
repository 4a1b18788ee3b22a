"""Keeps one current value for each key and text, where a workspace has several spaces."""

from collections.abc import Sequence
from typing import Any

from ...model.filters import FilterSpec
from ...model.results import Memory
from ...model.times import AsOf, check_time
from ...store.stores import MemoryStore
from ...store.views import unrecorded
from .scopes import Scope, Scopes


def home_of(scopes: Scopes, scope: Scope | None, same: FilterSpec, kinds: Sequence[str]) -> MemoryStore:
    """Where to write what has no key: the first space that has it already, so that it stays one memory."""
    stores = scopes.parts(scope)
    if len(stores) == 1:
        return stores[0]
    found = [m for store in stores for m in unrecorded(store).query(same, agent_ids=[scopes.agent_id], kinds=kinds)]
    for memory in found:
        if memory.space != found[0].space:
            scopes.store.space(memory.space).delete(id=memory.id)
    return scopes.store.space(found[0].space) if found else stores[0]


def current(scopes: Scopes, scope: Scope | None, key: str) -> list[Memory]:
    """The key's value in each space that has one. The first is the one that counts."""
    return [memory for store in scopes.parts(scope) if (memory := unrecorded(store).get(scopes.agent_id, key))]


def put_over(
    scopes: Scopes, store: MemoryStore, earlier: list[Memory], key: str, text: str, options: dict[str, Any]
) -> Memory:
    """A key's new value goes to `store`, which other clones read too, and ends the `earlier` ones elsewhere."""
    if earlier and (last := earlier[0]).space != store.space_name:
        if options["valid_from"] and check_time(options["valid_from"], "valid_from") < check_time(last.valid_from, ""):
            store = store.space(last.space)  # an older fact displaces no newer one
        else:
            options = options | {name: getattr(last, name) for name in ("kind", "context") if options[name] is None}
    memory = store.put(scopes.agent_id, key, text, **options)
    for other in earlier:
        if other.space != memory.space:
            store.space(other.space).delete(id=other.id)
    return memory


def is_replaced(scopes: Scopes, memory: Memory, as_of: AsOf | None) -> bool:
    """Whether a space before its own has its key. A clone in another folder sets one without seeing this memory."""
    for store in scopes.parts("workspace") if memory.space in scopes.older and memory.kind != "episodic" else ():
        if store.space_name == memory.space:
            break
        if unrecorded(store).get(memory.agent_id, memory.key, as_of=as_of):
            return True
    return False


def namesakes(scopes: Scopes, store: MemoryStore, id: str) -> list[tuple[MemoryStore, str]]:
    """The memories with this one's key in the workspace's later spaces, live or not: its earlier values."""
    stores = scopes.parts(scopes.scope_of(store.require_space()))
    later = stores[[each.space_name for each in stores].index(store.space_name) + 1 :]
    # A message's key is only its place in a session.
    own = [event for event in store.history(id=id) if event.kind not in (None, "episodic")] if later else []
    return [
        (other, event.id)
        for named in own[:1]
        for other in later
        for event in other.history(named.agent_id, named.key)[-1:]
        if not event.erased and event.kind != "state"
    ]
