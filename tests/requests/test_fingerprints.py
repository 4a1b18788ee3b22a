"""Fingerprints are stored, so a retry after an upgrade must give the one that format 1 did."""

import pytest

from memory_interop.requests.arguments import Whole
from memory_interop.requests.fingerprints import fingerprint
from memory_interop.requests.writes import AddMessages, Delete, Put, Reinstate, Touch

TIME = "2025-03-01T09:30:00Z"
ADDRESS = {"agent_id": "a", "key": "k"}
CONTENT = {"value": {"x": [1.5]}, "context": {"c": 1}, "schema": "s", "kind": "working", "text": "t"}
ABOUT = {"vector": [1, 2], "vector_model": "m", "ttl": 1.5, "valid_from": TIME, "derived_from": ["i", ("j", 2)]}
HOW = {"expected_version": 3, "on_conflict": "merge", "actor": "b", "import_id": "f", "idempotency_key": "x"}
MESSAGE = {"role": "user", "content": "hi", "id": "1", "timestamp": TIME, "x": 1}


@pytest.mark.parametrize(
    ("write", "stored"),
    [
        (Put(**ADDRESS, value=1), "48ee900b70e13b86004a8624d86d6896"),
        (Put(**ADDRESS, **CONTENT, **ABOUT, **HOW), "5a99b10a10d721f09431a91344384c93"),
        (Put(agent_id="a", value="v", expires_at=TIME, on_conflict=max), "02c959cff71640393cb3298399b3931b"),
        (Put(id="id", value="v"), "8dfdf5bc0621e806b196041090f1c98b"),
        (Delete(**ADDRESS, expected_version=2, actor="b"), "2c09708e8de62cb7c005100b6c8efd50"),
        (Touch(id="id", ttl=60), "b97135da3bb1cd51f9dbad319121ee93"),
        (AddMessages(messages=[MESSAGE], session_id="s", context={"c": 1}, ttl=60), "3cf7e47ed5ad350e486380cb42523391"),
        (Reinstate(id="id", source=1, seen=2, valid_from=TIME, expires_at=TIME), "5ab1eb06dc5ff21fd921c98a3bb3a8a1"),
    ],
)
def test_it_is_as_stored(write, stored):
    assert fingerprint([write]) == stored


def test_a_new_field_counts_only_when_it_is_set():
    later = type("Put", (Put,), {"__annotations__": {"added": Whole | None}, "added": None})
    assert fingerprint([later(**ADDRESS, value=1)]) == fingerprint([Put(**ADDRESS, value=1)])
    assert fingerprint([later(**ADDRESS, value=1, added=2)]) != fingerprint([Put(**ADDRESS, value=1)])
