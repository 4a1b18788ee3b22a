"""What tenants could have in common: schemas, idempotency keys and the clock."""

import time

import pytest

from memory_interop import InvalidInput, NotFound, PermissionDenied, SchemaViolation
from memory_interop.schemas import Field, MemorySchema
from memory_interop.server.access import Grant

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def tenant(server, space, **narrowing):
    return server.connect(server.token(Grant(space, ["read", "write"], **narrowing)), space=space)


def test_tenants_do_not_meet_each_others_schemas(server):
    ann, bob = tenant(server, "ann"), tenant(server, "bob")
    assert ann.register_schema("note", TEXT) == 1
    asked = server.http(server.token("bob:read,write")).get("/v1/schemas", params={"space": "ann"})
    assert asked.json() == {"schemas": {}}
    with pytest.raises(NotFound):
        bob.put("a", "k", 1, schema="note")
    assert bob.register_schema("note", NUMBER) == 1
    for store, fitting, other in ((ann, "text", 1), (bob, 1, "text")):
        store.put("a", "k", fitting, schema="note")
        with pytest.raises(SchemaViolation):
            store.put("a", "k", other)
    assert ann.register_schema("note", NUMBER) == 2


def test_the_operators_schema_binds_every_tenant(server):
    ann = tenant(server, "ann")
    ann.register_schema("note", TEXT)
    assert server.connect().register_schema("note", NUMBER) == ann.register_schema("note", NUMBER) == 1
    with pytest.raises(SchemaViolation):
        ann.put("a", "k", "text", schema="note")
    with pytest.raises(PermissionDenied, match="every space"):
        ann.register_schema("note", TEXT)


def test_a_narrowed_token_adds_a_schema_and_changes_none(server):
    agent, finding = tenant(server, "ann", agent_ids=["a"]), MemorySchema(name="finding", fields={"n": Field(int)})
    for _ in range(2):
        agent.put("a", "k", {"n": 1}, schema=finding)
    with pytest.raises(SchemaViolation):
        agent.put("a", "k", {"n": "one"})
    with pytest.raises(PermissionDenied):
        agent.register_schema("finding", {})


def test_a_token_for_several_spaces_names_one_that_it_may_write(server):
    team = server.connect(server.token("team/*:write"), space=None)
    with pytest.raises(InvalidInput, match="one space"):
        team.register_schema("note", TEXT)
    with pytest.raises(PermissionDenied):
        team.space("ann").register_schema("note", TEXT)
    assert team.space("team/a").register_schema("note", TEXT) == 1


def test_a_narrowed_tokens_call_that_stores_nothing_uses_up_its_key(server):
    agent = tenant(server, "ann", agent_ids=["a"])
    assert (agent.delete("a", "k"), agent.head()) == (False, 0)
    for key in ("first", "second"):
        agent.delete("a", "k", idempotency_key=key)
    newer = agent.put("a", "k", "newer")
    assert (agent.delete("a", "k", idempotency_key="second"), agent.query()) == (False, [newer])
    with pytest.raises(InvalidInput, match="reserved"):
        agent.put("$requests", "stored nothing", "anything")


def test_half_an_emoji_is_taken_over_http(server):
    body = '{"session_id": "s", "messages": [{"role": "tool", "content": "passed \\ud83c"}]}'
    answer = server.http().post("/v1/messages?space=ann", content=body, headers={"Content-Type": "application/json"})
    assert answer.json()["memories"][0]["text"] == "passed \ufffd"


def test_a_write_under_a_clock_that_was_ahead_ends_no_token(server, clock):
    member = server.connect(server.token("default:read", ttl=3600))
    clock.advance(ahead := time.time() - clock().timestamp() + 365 * 86_400)
    server.token("default:read")
    clock.advance(-ahead)
    assert member.count() == 0
