"""Stores that mem0 itself wrote."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest
import yaml

from memory_interop import BackendUnavailable, InvalidInput
from memory_interop.testing import FakeEmbedder
from memory_interop.transfer import import_file, import_mem0
from memory_interop.transfer.formats import mem0 as format
from tests.transfer.files import contents

EMBEDDER = FakeEmbedder()
TOMORROW = datetime.now(UTC).date() + timedelta(days=1)


class Embedder:
    def embed(self, text, memory_action=None):
        return [float(number) for number in EMBEDDER.embed([text])[0]]

    def embed_batch(self, texts, memory_action=None):
        return list(map(self.embed, texts))


@pytest.fixture
def clock():
    return None  # mem0 stamps the real time


@pytest.fixture
def provider():
    return "qdrant"


@pytest.fixture
def config(tmp_path, provider):
    settings = {"path": str(tmp_path / "vectors"), "embedding_model_dims": len(Embedder().embed("a"))}
    return {"vector_store": {"provider": provider, "config": settings}, "history_db_path": str(tmp_path / "history.db")}


@pytest.fixture
def memory(config, tmp_path, monkeypatch):
    monkeypatch.setenv("MEM0_DIR", str(tmp_path / "mem0"))
    from mem0 import Memory

    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    memory = Memory.from_config(config | {"llm": unused, "embedder": unused})
    memory.embedding_model, memory.llm = Embedder(), None
    for number in range(25):
        memory.add(f"Fact {number}", user_id="ana", infer=False)
    about = {"topic": "bees", "created_at": "2023-05-08T10:00:00-07:00"}
    memory.add("Keeps bees", user_id="bo", agent_id="planner", run_id="run-1", metadata=about, infer=False)
    memory.add("On leave", user_id="bo", expiration_date=TOMORROW, infer=False)
    memory.add("Was on leave", user_id="bo", expiration_date=date(2020, 1, 1), infer=False)
    memory.add("Answer briefly", agent_id="planner", infer=False)
    yield memory
    close(memory)


def close(memory):
    if hasattr(memory.vector_store, "client"):
        memory.vector_store.client.close()


@pytest.mark.parametrize("provider", ["qdrant", "faiss"])
def test_all_of_a_store_arrives_by_user(store, memory, config, monkeypatch):
    monkeypatch.setattr(format, "_PAGE", 7)
    assert len(memory.get_all(filters={"user_id": "ana"})["results"]) == 20
    close(memory)
    dry = import_mem0(store, config, dry_run=True)
    assert (store.spaces(), import_mem0(store, config)) == ([], dry)
    assert {space: each["added"] for space, each in dry.by_space.items()} == {"ana": 25, "bo": 3, "default": 1}
    assert [m.value for m in store.space("ana").query()] == [f"Fact {number}" for number in range(25)]
    bees, leave = store.space("bo").query()
    assert (bees.agent_id, bees.source_framework, bees.context["topic"]) == ("planner", "mem0", "bees")
    assert (bees.valid_from, leave.expires_at.date()) == (datetime(2023, 5, 8, 17, tzinfo=UTC), TOMORROW + timedelta(1))
    assert store.space("bo").erase_where(session_id="run-1").count == 1
    assert (import_mem0(store, config).added, store.space("bo").count()) == (0, 1)


def test_an_update_in_mem0_is_a_new_version(store, memory, config):
    sharing = {"vector_store": {"config": config["vector_store"]["config"] | {"client": memory.vector_store.client}}}
    import_mem0(store, sharing)
    [changed] = store.space("ana").query({"value": "Fact 3"})
    memory.update(changed.key, "Fact three")
    assert import_mem0(store, sharing).added == 1
    assert [event.value for event in store.space("ana").history(id=changed.id)] == ["Fact 3", "Fact three"]


def test_a_saved_get_all_gives_the_same(store, memory, config, tmp_path):
    (tmp_path / "bo.json").write_text(json.dumps(memory.get_all(filters={"user_id": "bo"}), indent=2))
    close(memory)
    import_mem0(store, config)
    before, report = contents(store), import_file(store, tmp_path / "bo.json")
    assert (report.added, report.skipped, contents(store)) == (0, 2, before)


@pytest.mark.parametrize(("name", "dump"), [("mem0.json", json.dumps), ("mem0.yaml", yaml.safe_dump)])
def test_the_command_prints_counts_by_user(cli, memory, config, tmp_path, name, dump):
    close(memory)
    (tmp_path / name).write_text(dump(config | {"llm": {"provider": "anthropic"}}), encoding="utf-16")
    code, shown, _ = cli("import", "--from-mem0", tmp_path / name)
    assert (code, ["ana", "25", "0"] in map(str.split, shown.splitlines())) == (0, True)


def test_a_wrong_configuration_or_a_store_in_use_is_named(store, memory, config, tmp_path):
    with pytest.raises(BackendUnavailable, match="stop any program"):
        import_mem0(store, config)
    close(memory)
    for wrong, message in [
        ({"path": str(tmp_path / "typo")}, "no mem0 store at"),
        ({"collection_name": "typo"}, "is empty"),
        ({"typo": "SECRET"}, "refuses"),
    ]:
        with pytest.raises(InvalidInput, match=message) as raised:
            import_mem0(store, {"vector_store": {"config": config["vector_store"]["config"] | wrong}})
        assert "SECRET" not in str(raised.value)
    assert not (tmp_path / "typo").exists()
