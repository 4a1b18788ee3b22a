"""The issuer's keys and outages, the challenges, and the console's exchange of a code."""

import base64
import hashlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from memory_interop.server.oidc import discovery
from tests.server.live import wait_until
from tests.server.sign_in.stand_in import DISCOVERY, public_key

METADATA = "/.well-known/oauth-protected-resource"


@pytest.fixture
def set_seconds(monkeypatch):
    """By default no second fetch is due within a test."""

    def set_seconds(**names):
        for name, seconds in names.items():
            monkeypatch.setattr(discovery, f"{name.upper()}_SECONDS", seconds)

    set_seconds(pause=1e6)
    return set_seconds


def status(server, token):
    return server.http(token).get("/v1/me").status_code


def test_keys_are_fetched_once_however_many_tokens_name_another(store, issuer, set_seconds):
    with issuer.serving(store) as server, ThreadPoolExecutor(8) as pool:
        tokens = [issuer.token(), *(issuer.token(header={"kid": f"k{number}"}) for number in range(7))] * 2
        assert list(pool.map(lambda token: status(server, token), tokens)) == [200, *[401] * 7] * 2
        assert issuer.asked == [DISCOVERY, "/keys"]


def test_a_new_key_works_and_a_withdrawn_one_stops(store, issuer, set_seconds):
    with issuer.serving(store) as server:
        assert status(server, issuer.token()) == 200
        set_seconds(pause=0)
        issuer.pages["/keys"]["keys"].append(public_key("other"))
        assert status(server, issuer.token(key="other")) == 200
        del issuer.pages["/keys"]["keys"][0]
        set_seconds(fresh=0)
        wait_until(lambda: status(server, issuer.token()) == 401)


def test_each_kind_of_key_works_beside_ones_that_cannot_be_used(store, issuer):
    unusable = [7, {}, {"kty": "RSA"}, {"kty": "oct", "k": "c2VjcmV0"}, public_key("other") | {"use": "enc"}]
    only_rs256 = public_key("other") | {"kid": "fixed", "alg": "RS256"}
    issuer.pages["/keys"]["keys"] += [*unusable, only_rs256, public_key("e", "ES256"), public_key("d", "EdDSA")]
    right = [{"algorithm": "PS256"}, {"key": "e", "algorithm": "ES256"}, {"key": "d", "algorithm": "EdDSA"}]
    right += [{"header": {}}, {"aud": ["mail", "memory"]}]
    wrong = [{"key": "other"}, {"key": "other", "algorithm": "PS256", "header": {"kid": "fixed"}}]
    with issuer.serving(store) as server:
        assert [status(server, issuer.token(**each)) for each in right + wrong] == [200] * 5 + [401] * 2


def test_an_issuer_that_is_down_is_no_wrong_token(store, issuer, set_seconds):
    issuer.status = 500
    with issuer.serving(store) as server:
        answer = server.http(issuer.token()).get("/v1/me")
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")
        assert "sign-in service" in answer.json()["detail"]
        assert (status(server, issuer.token()), status(server, server.admin), len(issuer.asked)) == (503, 200, 1)
        set_seconds(pause=0)
        issuer.status = 200
        assert status(server, issuer.token()) == 200
        issuer.status = 500
        set_seconds(fresh=0)
        assert [status(server, issuer.token(key=key)) for key in ("first", "other", "first")] == [200, 503, 200]
        set_seconds(usable=0)
        assert status(server, issuer.token()) == 503


def test_an_issuer_that_hangs_holds_up_no_one_else(store, issuer, set_seconds, monkeypatch):
    monkeypatch.setattr(discovery, "_TIMEOUT_SECONDS", 60)
    with issuer.serving(store) as server, ThreadPoolExecutor(1) as pool:
        assert status(server, issuer.token()) == 200
        set_seconds(pause=0)
        issuer.is_answering.clear()
        waiting = pool.submit(status, server, issuer.token(key="other"))
        wait_until(lambda: len(issuer.asked) == 3)
        assert (status(server, issuer.token()), status(server, server.admin), waiting.done()) == (200, 200, False)
        issuer.is_answering.set()
        assert waiting.result() == 401


@pytest.mark.parametrize(
    ("page", "change", "says"),
    [
        (DISCOVERY, {"issuer": "https://other.example.org"}, "calls itself"),
        (DISCOVERY, {"jwks_uri": "file:///keys"}, "not https"),
        ("/keys", {"keys": {}}, "no public key"),
        ("/keys", {"padding": "x" * 2**21}, "too large"),
    ],
)
def test_the_log_says_what_is_wrong_with_the_issuer(store, issuer, caplog, page, change, says):
    issuer.pages[page] |= change
    with issuer.serving(store) as server:
        assert status(server, issuer.token()) == 503
    assert says in caplog.text


def test_a_plain_oauth_server_is_discovered_too(store, issuer):
    issuer.pages["/.well-known/oauth-authorization-server"] = issuer.pages.pop(DISCOVERY)
    with issuer.serving(store) as server:
        assert status(server, issuer.token()) == 200


def test_the_challenges_lead_to_the_metadata(store, issuer):
    with issuer.serving(store, scopes=["api://memory/use"]) as server:
        rest = f'resource_metadata="{server.url}{METADATA}/mcp", scope="api://memory/use"'
        answers = [
            server.http("").post("/mcp"),
            server.http("wrong").post("/mcp"),
            server.http(issuer.token(scope="openid")).post("/mcp"),
            server.http(issuer.token(scp="use")).post("/mcp?space=bob"),
        ]
        assert [(answer.status_code, answer.headers["www-authenticate"]) for answer in answers] == [
            (401, f"Bearer {rest}"),
            (401, f'Bearer error="invalid_token", {rest}'),
            *[(403, f'Bearer error="insufficient_scope", {rest}')] * 2,
        ]
        assert status(server, issuer.token(scp=["use"])) == 200
        metadata = server.http("").get(f"{METADATA}/mcp").json()
        assert (metadata["resource"], metadata["authorization_servers"]) == (f"{server.url}/mcp", [issuer.url])
        assert metadata["scopes_supported"] == ["api://memory/use"]
        proxied = {"Host": "memory.example.org", "X-Forwarded-Proto": "https"}
        assert server.http("").get(METADATA, headers=proxied).json()["resource"] == "https://memory.example.org"


def test_the_public_address_can_be_given(store, issuer):
    with issuer.serving(store, {"public_url": "https://example.org/memory/"}) as server:
        assert server.http("").get(f"{METADATA}/mcp").json()["resource"] == "https://example.org/memory/mcp"


def test_without_an_issuer_there_is_nothing_to_discover(server):
    http = server.http("")
    assert [http.get(METADATA).status_code, http.post("/console/issuer/start").status_code] == [404, 404]
    assert http.get("/console/issuer").json() == {"name": None}


def test_the_console_is_given_only_a_token_that_works(store, issuer):
    with issuer.serving(store, client_id="console", client_secret="a secret") as server:
        http, back = server.http(""), {"redirect_uri": f"{server.url}/console/"}
        started = http.post("/console/issuer/start", json=back).json()
        query = httpx.URL(started["url"]).params
        assert (
            base64.urlsafe_b64decode(query["code_challenge"] + "=")
            == hashlib.sha256(started["verifier"].encode()).digest()
        )
        assert "secret" not in str(started)

        def finish(**answer):
            issuer.pages["/token"] = answer
            return http.post("/console/issuer/finish", json={"code": "c", "verifier": started["verifier"], **back})

        good = issuer.token()
        assert finish(access_token=good, id_token=issuer.token(aud="console")).json()["secret"] == good
        form, authorization = issuer.posted[0]
        assert form["code_verifier"] == started["verifier"]
        assert base64.b64decode(authorization.split()[1]) == b"console:a%20secret"
        assert finish(access_token="opaque", id_token=good).json()["secret"] == good
        assert "audience must be memory" in finish(access_token=issuer.token(aud="mail")).json()["detail"]
        assert "not a JWT" in finish(access_token="opaque", id_token=issuer.token(aud="console")).json()["detail"]
        issuer.status = 400
        assert "refused (invalid_grant)" in finish(error="invalid_grant").json()["detail"]
        issuer.status = 502
        assert finish().status_code == 503
        for body in (b"", b"[]", b'{"refresh_token": 1}', b" " * 40_000):
            assert http.post("/console/issuer/renew", content=body).status_code == 400
