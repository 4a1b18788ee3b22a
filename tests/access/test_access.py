"""Tokens and consent."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from memory_interop import InvalidInput, LimitExceeded, NotFound, PermissionDenied, VersionConflict
from memory_interop.access.tokens import Tokens
from memory_interop.requests.events import ListReads
from memory_interop.server.access import Access, Grant

ASKED = {"agent_id": "planner", "purpose": "Plan a trip", "rights": ["read", "write"], "duration": 3600}


@pytest.fixture(params=["local", "remote"])
def access(request, server):
    return Access(server.store if request.param == "local" else server.connect())


@pytest.fixture
def owner(server):
    return Access(server.connect(server.token("alice:admin", subject="alice")))


@pytest.fixture
def agent(server):
    return Access(server.connect(Access(server.store).conversation_token("alice", "s1", subject="planner").secret))


def works(server, token):
    return server.http(token.secret).get("/v1/me").is_success


@pytest.mark.parametrize(
    ("pattern", "fitting", "others"),
    [
        ("alice", ["alice"], ["alice2", "Alice", "xalice"]),
        ("team/*", ["team/", "team/a/b", "team/\n"], ["team", "teams/a"]),
        ("a*b*b", ["abb", "a1b2b"], ["ab", "abba"]),
        ("a*a", ["aa"], ["a"]),
        ("*", ["*", "anything"], ["$system"]),
        (r"a\*", ["a*"], ["ab", r"a\b"]),
        ("a?[b].c", ["a?[b].c"], ["axb.c"]),
    ],
)
def test_patterns(pattern, fitting, others):
    grant = Grant(pattern, ["read"])
    assert [space for space in fitting + others if grant.reaches(space)] == fitting


@pytest.mark.parametrize("space", ["*", "a\\", r"a\*", "urn:a:b"])
def test_a_grant_on_one_space_reaches_no_other(space):
    grant = Grant.parse(str(Grant.on(space, ["read"])))
    assert (grant.only_space, grant.reaches(space), grant.reaches(r"a\b")) == (space, True, False)


@pytest.mark.parametrize("text", ["alice", "alice:", ":read", "alice:reed", "$system:read"])
def test_a_malformed_grant_is_refused(access, text):
    with pytest.raises(InvalidInput):
        access.create_token(text)


@pytest.mark.parametrize("narrowing", [{"kinds": []}, {"kinds": ["fact"]}, {"rights": ["admin"], "agent_ids": ["a"]}])
def test_a_narrowing_that_cannot_hold_is_refused(narrowing):
    with pytest.raises(InvalidInput):
        Grant(**{"space": "alice", "rights": ["read"]} | narrowing)


def test_the_life_of_a_token(server, access, clock, location):
    brief, lasting = access.create_token("a:read", ttl=timedelta(minutes=1)), access.create_token("a:read")
    assert access.tokens()[-2:] == [brief, lasting]
    assert {token.secret for token in access.tokens()} == {None}
    assert works(server, brief)
    clock.advance(60)
    assert (works(server, brief), works(server, lasting)) == (False, True)
    access.revoke_token(lasting.id)
    assert not works(server, lasting)
    assert len(access.tokens()) == 1
    for id in (lasting.id, "../me"):
        with pytest.raises(NotFound):
            access.revoke_token(id)
    files = b"".join(file.read_bytes() for file in Path(location).parent.glob("memory.db*"))
    assert lasting.id.encode() in files
    assert lasting.secret.encode() not in files


def test_a_platform_mints_within_its_own_reach_and_life(server, clock):
    own = Access(server.store).create_token("acme/*:admin", subject="acme", ttl=100)
    platform = Access(server.connect(own.secret))
    user = platform.create_token("acme/ann:read,write", subject="ann", ttl=1000)
    assert (user.subject, user.expires_at, user.minted_by) == ("acme/ann", own.expires_at, own.id)
    for grant in ("*:read", "acme*:read", "bob:read", "*/ann:read"):
        with pytest.raises(PermissionDenied):
            platform.create_token(["acme/ann:read", grant])
    with pytest.raises(InvalidInput, match="subject"):
        platform.create_token("acme/*:admin", subject="")
    with pytest.raises(PermissionDenied):
        Access(server.connect(user.secret)).create_token("acme/ann:read")
    assert [token.id for token in platform.tokens()] == [own.id, user.id]
    platform.revoke_token(own.id)
    assert not works(server, user)


def test_the_subject_is_in_every_actor_and_cannot_be_forged(server):
    store = server.connect(server.token("default:admin", subject="ann"))
    store.put("bot", "k", 1)
    store.put("bot", "k", 2, actor="bob as bot")
    store.touch("bot", "k", 5)
    store.delete("bot", "k")
    store.add_messages([{"role": "user", "content": "hi"}], session_id="s", agent_id="bot")
    store.erase("bot", "k")
    assert [event.actor for event in store.replay()] == ["ann as bot", "ann as bob as bot", *["ann as bot"] * 4]
    store.put("bot", "k", 1)
    store.acting_as("bot").get("bot", "k")
    assert [read.agent_id for read in store.space("default").run(ListReads())] == ["ann as bot"]
    with pytest.raises(InvalidInput, match="blanks"):
        server.token("default:read", subject="ann as bot")


def test_one_of_many_first_starts_makes_the_admin_token(open_store):
    starts = [Tokens(open_store()) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        (made,) = filter(None, pool.map(Tokens.first_admin, starts))
    assert starts[0].verify(made.secret).runs_the_store


def test_a_chosen_admin_token_stays_revoked(store):
    tokens, chosen = Tokens(store), "c" * 32
    made = tokens.first_admin(chosen)
    assert tokens.first_admin() is None
    assert tokens.verify(chosen) == made
    Access(store).revoke_token(made.id)
    assert tokens.first_admin(chosen) is tokens.verify(chosen) is None
    with pytest.raises(InvalidInput, match="32"):
        tokens.first_admin("short")


def test_an_agent_gets_just_what_the_owner_granted(server, owner, agent, clock):
    alice = server.store.space("alice")
    fact = alice.remember("I am vegetarian")
    alice.remember("How I file taxes", kind="procedural")
    demand = agent.demand("alice", kinds=["semantic", "procedural"], **ASKED)
    assert agent.demand("alice", kinds=["semantic", "procedural"], **ASKED) == demand
    assert owner.demands("alice", status="pending") == [demand]
    for call in (agent.collect, agent.grant, agent.deny):
        with pytest.raises(PermissionDenied):
            call(demand.id)
    granted = owner.grant(demand.id, rights=["read"], kinds=["semantic"], duration=60)
    assert agent.get_demand(demand.id) == granted == owner.demands("alice", status="granted")[0]
    ends = [agent.collect(demand.id, ttl=ttl).expires_at - clock.now for ttl in (10, 100)]
    assert ends == [timedelta(seconds=10), timedelta(seconds=60)]
    memory = server.connect(agent.collect(demand.id).secret, space="alice")
    assert memory.query() == [fact]
    with pytest.raises(PermissionDenied):
        memory.remember("more")
    clock.advance(60)
    with pytest.raises(PermissionDenied, match="expired"):
        memory.query()
    assert owner.demands("alice")[0].status == "expired"


def test_revoking_ends_the_tokens_and_every_decision_is_logged(server, owner, agent):
    demand = owner.grant(agent.demand("alice", **ASKED).id)
    token = agent.collect(demand.id)
    assert works(server, token)
    assert owner.revoke(demand.id) == owner.revoke(demand.id)
    assert not works(server, token)
    with pytest.raises(PermissionDenied, match="revoked"):
        agent.collect(demand.id)
    states = [(state.status, state.decided_by) for state in owner.demand_history(demand.id)]
    assert states == [("pending", None), ("granted", "alice"), ("revoked", "alice")]
    logged = [event.actor for event in server.service.tokens.system.replay(agent_id="demands")]
    assert logged == ["planner", "alice", "alice"]


@pytest.mark.parametrize("through_a_minted_token", [False, True])
def test_an_owner_cannot_outlive_its_token_by_consenting_to_itself(server, clock, through_a_minted_token):
    own = Access(server.store).create_token("alice:admin", ttl=100)
    owner = asker = Access(server.connect(own.secret))
    if through_a_minted_token:
        asker = Access(server.connect(owner.conversation_token("alice", "s1").secret))
    token = asker.collect(owner.grant(asker.demand("alice", **ASKED).id).id)
    assert token.expires_at == own.expires_at
    assert works(server, token)
    owner.revoke_token(own.id)
    assert not works(server, token)


def test_a_collected_token_outlives_the_conversation_that_asked(server, owner, clock):
    platform = Access(server.connect(server.token("*:admin")))
    agent = Access(server.connect(platform.conversation_token("alice", "s1", ttl=10).secret))
    token = agent.collect(owner.grant(agent.demand("alice", **ASKED).id).id)
    clock.advance(60)
    assert works(server, token)


def test_a_conversation_that_was_passed_on_ends_with_the_grant_that_it_came_from(server, owner, agent):
    first = owner.grant(agent.demand("alice", **ASKED).id)
    trusted = Access(server.connect(agent.collect(first.id).secret))
    second = owner.grant(trusted.demand("alice", kinds=["working"], **ASKED).id)
    token = trusted.collect(second.id, session_id="private")
    assert works(server, token)
    owner.revoke(first.id)
    assert not works(server, token)


def test_an_owner_that_collects_cannot_pose_as_the_asker(owner, agent):
    id = owner.grant(agent.demand("alice", **ASKED).id).id
    assert agent.collect(id).subject == f"planner/demand-{id[-8:]}"
    assert owner.collect(id).subject == f"alice/planner/demand-{id[-8:]}"


def test_a_denial_is_final(access):
    demand = access.deny(access.demand("alice", **ASKED).id)
    with pytest.raises(VersionConflict, match="denied"):
        access.grant(demand.id)
    assert access.demands("alice") == [demand]
    assert access.demands("bob") == []


@pytest.mark.parametrize("more", [{"rights": ["erase"]}, {"kinds": ["working"]}, {"duration": 3601}, {"kinds": []}])
def test_a_grant_is_never_wider_than_its_demand(access, more):
    with pytest.raises(InvalidInput):
        access.grant(access.demand("alice", kinds=["semantic"], **ASKED).id, **more)


@pytest.mark.parametrize("fault", [{"rights": ["admin"]}, {"purpose": " "}, {"duration": 0}, {"duration": None}])
def test_a_malformed_demand_is_refused(access, fault):
    with pytest.raises(InvalidInput):
        access.demand("alice", **ASKED | fault)


def test_a_demand_belongs_to_the_token_that_made_it(server, owner, agent):
    demand = owner.grant(agent.demand("alice", **ASKED).id)
    namesake = Access(server.connect(server.token(Grant.conversation("alice", "s2"), subject="planner")))
    with pytest.raises(NotFound):
        namesake.collect(demand.id)
    with pytest.raises(PermissionDenied):
        agent.demand("bob", **ASKED)
    with pytest.raises(PermissionDenied):
        agent.collect(demand.id, session_id="s2")
    assert agent.collect(demand.id, session_id="s1").grants[1] == Grant.conversation("alice", "s1")


def test_consent_on_a_space_named_like_a_pattern_reaches_no_other(server, access):
    token = access.collect(access.grant(access.demand("*", **ASKED).id).id)
    assert server.connect(token.secret, space="*").count() == 0
    with pytest.raises(PermissionDenied):
        server.connect(token.secret, space="alice").count()


def test_an_agent_cannot_flood_an_owner(agent):
    for number in range(20):
        agent.demand("alice", **ASKED | {"purpose": str(number)})
    with pytest.raises(LimitExceeded):
        agent.demand("alice", **ASKED)


def test_access_needs_no_web_framework_and_the_application_names_its_extra():
    code = (
        "import sys; sys.modules['fastapi'] = None\n"
        "from memory_interop.server.access import Access\n"
        "from memory_interop.server import create_app"
    )
    failure = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "memory-interop[server]" in failure.splitlines()[-1]
