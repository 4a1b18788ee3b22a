"""JSON rows with fields of their own, and the forks of the MCP memory server."""

import json
from datetime import UTC, datetime

import pytest

from memory_interop import InvalidInput
from memory_interop.transfer import import_file
from tests.transfer.files import save

MARCH = datetime(2024, 3, 9, 16, tzinfo=UTC)


@pytest.fixture
def load(store, tmp_path):
    return lambda *lines: import_file(store, save(tmp_path / "a.jsonl", "\n".join(map(json.dumps, lines))))


def test_a_lancedb_dump_keeps_its_times_and_metadata(store, load):
    row = {"id": "r1", "text": "Rows on Sundays", "vector": [0.1, 0.2], "category": "fact", "scope": "global"}
    row |= {"importance": 0.7, "timestamp": MARCH.timestamp() * 1000, "metadata": '{"tier": "core", "scope": "own"}'}
    assert [load(row).added, load(row).added] == [1, 0]
    [memory] = store.search("Sundays")
    assert (memory.key, memory.valid_from) == ("a.jsonl#r1", MARCH)
    extra = {"category": "fact", "scope": "global", "importance": 0.7, "tier": "core"}
    assert memory.context == extra | {"metadata": {"scope": "own"}}


def test_a_rows_user_session_and_times_may_be_spelt_as_in_a_table(store, load):
    row = {"text": "Rows", "userId": 7, "agentId": "coach", "conversation_id": "c", "updatedAt": MARCH.isoformat()}
    row |= {"expiresAt": "2999-01-01", "score": 5, "content": "More", "title": "T", "context": {"a": 1}}
    assert [load(row).added, load(row).added] == [1, 0]
    [memory] = store.space("7").query()
    assert (memory.agent_id, memory.valid_from, memory.expires_at.year) == ("coach", MARCH, 2999)
    extra = {"conversation_id": "c", "score": 5, "content": "More", "title": "T"}
    assert memory.context == extra | {"a": 1, "session_id": "c"}


@pytest.mark.parametrize(
    ("typo", "meant"),
    [("expire_at", "expires_at"), ("valid_form", "valid_from"), ("tll", "ttl"), ("kye", "key"), ("usr_id", "user_id")],
)
def test_a_misspelt_field_is_refused(store, load, typo, meant):
    with pytest.raises(InvalidInput, match=f"line 2: .*'{typo}' looks like '{meant}'"):
        load({"text": "a"}, {"text": "b", typo: "2024-03-09"})
    assert store.spaces() == []


ANA = {"name": "Ana", "entityType": "person", "observations": ["Rows"]}
KNOWS = {"from": "Ana", "to": "Bo", "relationType": "knows"}


@pytest.mark.parametrize(
    ("lines", "is_dated"),
    [
        ([{"type": "_aim", "source": "x"}, ANA | {"type": "entity"}, KNOWS | {"type": "relation"}], False),
        ([ANA | {"createdAt": MARCH.timestamp()}, KNOWS], True),
        (
            [
                ANA | {"_type": "entity", "observations": [{"text": "Rows", "timestamp": MARCH.isoformat()}]},
                KNOWS | {"_type": "relation"},
            ],
            True,
        ),
    ],
)
def test_the_forks_of_the_mcp_server_give_the_same(store, load, lines, is_dated):
    assert [load(*lines).added, load(*lines).added] == [2, 0]
    assert [memory.text for memory in store.query()] == ["Ana (person): Rows", "Ana knows Bo"]
    assert (store.query()[0].valid_from == MARCH) == is_dated
