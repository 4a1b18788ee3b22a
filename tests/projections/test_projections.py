"""A projection that the engine has never heard of, and the base of those that are kept in memory."""

import pickle

import pytest

from memory_interop.model.results import Residue
from memory_interop.projections.base import Projection
from memory_interop.projections.cached import CachedProjection


class Keys(Projection):
    """Holds each memory's key, and also stores it as a `state` memory of the agent "mirror"."""

    def __init__(self, log):
        super().__init__(log)
        self.position, self.keys = 0, {}

    def apply(self, space, head):
        for record in self._log.read(space, self.position, head.position - self.position):
            self.keys[record.id], self.position = record.key, record.position
            yield self.position

    def reset(self, space):
        self.position, self.keys = 0, {}

    def lag(self, space):
        return self._log.head(space).position - self.position

    def copies(self, log, space, versions):
        return [copy.id for version in versions if (copy := log.latest(space, ("mirror", version.key)))]

    def erase(self, erasure):
        for id in erasure.ids:
            self.keys.pop(id, None)
        return [Residue("A tape has a copy.", "backend", "tape")]


@pytest.fixture
def keys(store):
    store.engine.projections.append(keys := Keys(store.engine.log))
    return keys


def test_reindex_and_health_reach_a_new_projection(store, keys):
    ids, steps = [store.put("a", key, "a walrus").id for key in "xyz"], []
    assert store.health()["lag"] == 3
    assert store.reindex(progress=lambda done, total: steps.append(done)) == 3
    assert (list(keys.keys), store.health()["lag"], list(dict.fromkeys(steps))) == (ids, 0, [1, 2, 3])
    keys.keys.clear()
    store.reindex(rebuild=True)
    assert list(keys.keys) == ids


def test_an_erasure_takes_its_copies_and_reports_its_residue(store, keys):
    memory = store.put("a", "k", "a walrus")
    store.put("mirror", "k", "a walrus", kind="state")
    store.reindex()
    receipt = store.erase("a", "k")
    assert (receipt.ids, store.get("mirror", "k"), memory.id in keys.keys) == ((memory.id,), None, False)
    (residue,) = pickle.loads(pickle.dumps(receipt.pending))
    assert (residue, residue.kind, residue.place, residue.is_clearable) == (
        "A tape has a copy.",
        "backend",
        "tape",
        True,
    )


def test_a_redaction_reaches_it(store, keys):
    memory = store.put("a", "k", "a walrus")
    store.reindex()
    assert store.redact("walrus").pending_kinds == ["backend"]
    assert memory.id not in keys.keys


def state_of(cache, log):
    with cache.use("default", log.head("default"), object) as state:
        return state


def test_a_cached_state_outlives_a_write_but_not_an_erasure(store):
    cache = CachedProjection(log := store.engine.log, 8)
    store.put("a", "k", 1)
    first = state_of(cache, log)
    store.put("a", "k", 2)
    assert state_of(cache, log) is first
    store.erase("a", "k")
    assert state_of(cache, log) is not first


def test_a_cached_state_is_dropped_if_the_log_went_back_and_grew_again(store, tmp_path, monkeypatch):
    cache = CachedProjection(log := store.engine.log, 8)
    store.put("a", "k", "lost in a failover")
    first = state_of(cache, log)
    with type(store)(tmp_path / "replica.db", embedder="none") as replica:
        for key in "xy":
            replica.put("a", key, "written since")
        monkeypatch.setattr(log, "fetch", replica.engine.log.fetch)
        assert state_of(cache, replica.engine.log) is not first
