"""Who an issuer's token stands for, and what it reaches."""

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_interop import InvalidInput, PermissionDenied
from memory_interop.model.checks import check_space
from memory_interop.server import create_app
from memory_interop.server.access import Access
from memory_interop.server.oidc import Oidc
from memory_interop.server.oidc.claims import Users
from tests.server.mcp.test_http import RemoteTools
from tests.server.process import ServerProcess

SUBJECTS = [
    *("alice", "alice/x", "alice%2Fx", "alice/", "Alice", "al*", "*", "alice/*", "alice\\", "\\*", "a:read", "[a]?"),
    *("$system", "%24system", "default", ".", "admin", "alice as bob", "a\0b", "a\nb", "\ud800", "Zoë", "auth0|1"),
    *("x" * 5000, "x" * 5001, "é" * 3000, "{user}", "{value}"),
]


def test_each_subject_reaches_its_own_spaces_and_no_others(store, issuer):
    store.put("a", "k", "the operator's")
    with issuer.serving(store) as server:
        users = [server.connect(issuer.token(subject)) for subject in SUBJECTS]
        tokens = [Access(user).own_token() for user in users]
        for user, token in zip(users, tokens, strict=True):
            for space in (token.own_space, f"{token.own_space}/x"):
                assert user.space(space).put("a", "k", "mine").actor.split() == [token.subject, "as", "a"]
        for user, token in zip(users, tokens, strict=True):
            assert user.spaces() == [token.own_space, f"{token.own_space}/x"]
            assert user.space(token.own_space).erase_space().count == 1
        assert len({token.account for token in tokens}) == len(SUBJECTS)
        assert [tokens[SUBJECTS.index(name)].own_space for name in ("alice", "Zoë", "auth0|1", "alice/x")] == [
            *("alice", "Zoë", "auth0|1", "alice%2Fx")
        ]


@given(
    st.lists(st.text("a/*\\%$2F~ ", min_size=1, max_size=6) | st.text(min_size=1), min_size=2, max_size=2, unique=True)
)
def test_no_two_subjects_share_a_space(subjects):
    users = Users(Oidc("https://login.example.org", "memory", grants=["sub=* => {user}:admin"]))
    first, second = (users.token_for({"sub": subject, "exp": 1}) for subject in subjects)
    assert first.reach(check_space(first.own_space), "admin")
    assert not any(first.reach(space, "read") for space in (second.own_space, f"{second.own_space}/x"))


def test_mcp_takes_the_space_from_the_subject(store, issuer):
    with issuer.serving(store, grants=["groups=sales => sales:read"], space_prefix="users/") as server:
        token = issuer.token("alice/x", groups=["sales"])
        RemoteTools(server, token)("remember", text="Likes tea")
        RemoteTools(server, token, "?workspace=users/alice%252Fx/shop")("remember", text="Tests run with pytest")
        assert store.spaces() == ["users/alice%2Fx", "users/alice%2Fx/shop"]


@pytest.mark.parametrize(
    ("rule", "claims", "more"),
    [
        ("groups=ops => *:admin", {"groups": ["sales", "ops"]}, ["*:admin"]),
        ("groups=ops => *:admin", {"groups": ["devops", "*", {"ops": 1}, ["ops"]]}, []),
        ("groups=ops => *:admin", {"groups": "not ops"}, []),
        ("groups=CN=Help Desk,DC=x => help:read", {"groups": "CN=Help Desk,DC=x"}, ["help:read", "help/*:read"]),
        ("realm_access.roles=audit => *:read", {"realm_access": {"roles": ["audit"]}}, ["*:read"]),
        ("https://x.org/staff=true => all/*:read", {"https://x.org/staff": True}, ["all/*:read"]),
        ("scope=wide => *:read", {"scope": "openid wide"}, ["*:read"]),
        ("groups=* => t/{value}/*:read", {"groups": ["a/b", "*", ""]}, ["t/a%2Fb/*:read", "t/\\*/*:read"]),
        ("sub=* => {user}:admin", {}, ["alice:admin", "alice/*:admin"]),
    ],
)
def test_a_rule_maps_a_claim_to_grants(rule, claims, more):
    users = Users(Oidc("https://login.example.org", "memory", grants=[rule]))
    grants = users.token_for({"sub": "alice", "exp": 1, **claims}).grants
    assert list(map(str, grants)) == ["alice:read,write,erase", "alice/*:read,write,erase", *more]


def test_another_claim_may_name_the_user(store, issuer):
    with issuer.serving(store, user_claim="email") as server:
        claims = [{"email": "a@x.org"}, {"email": "a@x.org", "email_verified": False}, {}]
        answers = [server.http(issuer.token("1", **each)).get("/v1/me") for each in claims]
        assert [answer.status_code for answer in answers] == [200, 401, 401]
        assert answers[0].json()["own_space"] == "a@x.org"


def test_what_a_user_mints_works_and_ends_with_their_token(store, issuer, clock):
    with issuer.serving(store, grants=["sub=* => {user}:admin"]) as server:
        owner = Access(server.connect(issuer.token()))
        minted = owner.create_token("alice:read", subject="bot")
        assert (minted.subject, minted.expires_at) == ("oidc:alice/bot", owner.own_token().expires_at)
        assert server.connect(minted.secret, space="alice").count() == 0
        with pytest.raises(PermissionDenied):
            owner.create_token("bob:read")
        with pytest.raises(InvalidInput, match="cannot be revoked here"):
            owner.revoke_token(owner.own_token().id)


def test_a_user_cannot_outlast_their_token_by_consenting_to_what_they_minted(store, issuer, clock):
    with issuer.serving(store, grants=["sub=* => {user}:admin"]) as server:
        owner = Access(server.connect(issuer.token()))
        bot = Access(server.connect(owner.create_token("alice:read").secret))
        asked = bot.demand("alice", agent_id="bot", rights=["read"], purpose="To stay", duration=200 * 365 * 86_400)
        assert bot.collect(owner.grant(asked.id).id).expires_at == owner.own_token().expires_at


def test_a_feed_ends_with_its_token(store, issuer, clock):
    alice = store.space("alice")
    alice.put("a", "k", "before")
    with (
        issuer.serving(store) as server,
        server.http(issuer.token()).stream("GET", "/v1/feed?space=alice&after=0") as feed,
    ):
        lines = feed.iter_lines()
        assert any("before" in line for line in lines)
        clock.advance(100 * 365 * 86_400)
        alice.put("a", "k", "afterwards")
        rest = "".join(lines)
    assert ("event: problem" in rest, "afterwards" in rest) == (True, False)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"issuer": "http://login.example.org"}, "https://"),
        ({"issuer": "login.example.org"}, "https://"),
        ({"issuer": "https://login.example.org?x"}, "no password or query"),
        ({"audiences": []}, "needs --oidc-audience"),
        ({"grants": ["groups=ops"]}, "not a rule"),
        ({"grants": ["groups=ops => {team}:read"]}, "not a rule"),
        ({"grants": ["groups=ops => x:own"]}, "Unknown right"),
        ({"scopes": ["a b"]}, "not a scope"),
        ({"space_prefix": "$sys"}, "prefix"),
        ({"client_secret": "s"}, "--oidc-client-id"),
    ],
)
def test_a_bad_setting_is_refused_at_the_start(store, settings, says):
    with pytest.raises(InvalidInput, match=says):
        create_app(store, oidc=Oidc(**{"issuer": "https://login.example.org", "audiences": "memory"} | settings))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--oidc-audience", "memory"], "need --oidc-issuer"),
        (["--max-space-bytes", "lots"], "not a size"),
        (["--max-space-bytes", "0"], "not a size"),
        (["--public-url", 'https://x"'], "--public-url"),
    ],
)
def test_the_command_refuses_bad_options(cli, arguments, says):
    code, _, notes = cli("serve", "--port", "0", *arguments)
    assert (code, says in notes) == (2, True)


def test_the_command_passes_its_options_on(location, issuer):
    options = ["--oidc-issuer", issuer.url, "--oidc-audience", "other", "--oidc-audience", "memory"]
    options += ["--oidc-grant", "groups=ops => *:read", "--max-space-bytes", "1.5KiB", "--max-model-calls", "0"]
    with ServerProcess(location, *options) as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        http.headers["Authorization"] = f"Bearer {issuer.token(groups=['ops'])}"
        assert http.get("/v1/head?space=bob").status_code == 200
        assert "1,536 bytes" in http.post("/v1/remember?space=alice", json={"text": "x " * 1000}).text
        assert "--max-model-calls" in http.post("/v1/distill?space=alice", json={"session_id": "s"}).text
