"""What a demand says of itself, and how far a grant goes."""

from datetime import timedelta

import pytest

from memory_interop.server.access import Access

ASKED = {"agent_id": "planner", "purpose": "Plan a trip", "rights": ["read"], "duration": 86400}


def holder(server, token):
    return Access(server.connect(token.secret))


@pytest.mark.parametrize("is_minted_by_the_owner", [True, False])
def test_a_demand_tells_when_its_tokens_end(server, clock, is_minted_by_the_owner):
    owner = holder(server, Access(server.store).create_token("alice:admin", ttl=3600))
    minter = owner if is_minted_by_the_owner else Access(server.store)
    agent = holder(server, minter.conversation_token("alice", "s1"))
    granted = owner.grant(agent.demand("alice", **ASKED).id)
    end = clock.now + timedelta(hours=1 if is_minted_by_the_owner else 24)
    assert (granted.tokens_end_at or granted.expires_at) == agent.collect(granted.id).expires_at == end


def test_only_the_asker_withdraws(server):
    owner = holder(server, Access(server.store).create_token("alice:admin"))
    agent = holder(server, Access(server.store).conversation_token("alice", "s1"))

    def is_withdrawn(asker, revoker, is_granted):
        id = asker.demand("alice", **ASKED).id
        if is_granted:
            owner.grant(id)
        revoked = revoker.revoke(id)
        assert revoked.status == "revoked"
        assert owner.revoke(id) == revoked
        return revoked.withdrawn

    cases = [(agent, agent), (agent, owner), (owner, owner)]
    assert [is_withdrawn(*case, False) for case in cases] == [True, False, True]
    assert [is_withdrawn(*case, True) for case in cases] == [True, False, False]


@pytest.mark.parametrize("session_id", [None, "s1"])
def test_a_grant_to_erase_one_kind_leaves_derived_memories_of_the_others(server, session_id):
    alice, owner = server.store.space("alice"), Access(server.store)
    said = alice.put("chat", "said", "I eat no meat", kind="episodic")
    alice.put("chat", "repeated", "You eat no meat", kind="episodic", derived_from=[said])
    fact = alice.put("facts", "diet", "Vegetarian", {"session_id": "s1"}, derived_from=[said])
    agent = holder(server, owner.conversation_token("alice", "s1"))
    id = owner.grant(agent.demand("alice", **ASKED | {"rights": ["erase"]}).id, kinds=["episodic"]).id
    receipt = server.connect(agent.collect(id, session_id=session_id).secret, space="alice").erase(id=said.id)
    assert (receipt.count, "derived" in receipt.pending_kinds) == (2, True)
    assert alice.query() == [fact]
