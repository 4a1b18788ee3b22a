"""The routes behind the console's Manage view and its search for spaces."""

import io
import json
import threading

import pytest

from memory_interop import StoreUnavailable
from memory_interop.engine.erasure.eraser import Eraser
from memory_interop.server.access import Access, Grant
from memory_interop.server.console.sign_in import LocalTokens
from memory_interop.transfer import export_log, export_user

ASKED = {"agent_id": "planner", "purpose": "Plan", "rights": ["read"], "duration": 60}


def get(http, path, **parameters):
    return http.get(f"/v1/{path}", params=parameters).raise_for_status().json()


def found(http, containing="", **parameters):
    return [space["name"] for space in get(http, "space-search", containing=containing, **parameters)["spaces"]]


def parts(answer):
    """The file, and the notes."""
    lines = answer.raise_for_status().content.splitlines(keepends=True)
    notes = [json.loads(line[1:]) for line in lines if line.startswith(b"\x1e")]
    return b"".join(line for line in lines if not line.startswith(b"\x1e")).decode(), notes


@pytest.fixture
def alice(store):
    for name in ("alice/shop", "alicia", "bob"):
        store.space(name).put("a", "k", f"Of {name}")
    alice = store.space("alice")
    alice.put_many({"agent_id": "a", "key": f"k{n}", "value": f"Note \x1e\u2028 é {n}"} for n in range(300))
    alice.acting_as("reader").get("a", "k1")
    alice.delete("a", "k0")
    Access(store).demand("alice", **ASKED)
    return alice


def test_a_space_is_found_by_any_part_of_its_name_if_the_token_may_read_it(server, store):
    for name in ("Ann", "ann", "annex", "joanna", "team/ANN", "STRAẞE", "100%", "bob"):
        store.space(name).put("a", "k", 1)
    http = server.http()
    assert found(http, "ann") == ["ann", "Ann", "annex", "joanna", "team/ANN"]
    assert (found(http, "strasse"), found(http, "%"), found(http, "$sys")) == (["STRAẞE"], ["100%"], [])
    assert found(http, "ann", offset=3, limit=1) == ["joanna"]
    tenant = server.http(server.token("team/*:read", "annex:write", "anne:read"))
    assert found(tenant, "ann") == ["anne", "team/ANN"]
    assert get(tenant, "space-search", limit=1)["total"] == 2


def test_usage_follows_the_space_and_is_kept_from_a_narrowed_token(server, alice):
    def usage(http):
        return get(http, "space-search", containing="alice", usage=True)["spaces"][0]["usage"]

    assert usage(server.http())["bytes"] == server.service.quotas.bytes_of("alice") > 0
    alice.reindex()
    assert usage(server.http())["indexed"] == alice.head()
    alice.put("a", "state", 1, kind="state")  # which starts no indexing
    assert (usage(server.http())["indexed"], usage(server.http())["events"]) == (alice.head() - 1, alice.head())
    assert usage(server.http(server.token(Grant("alice", ["read"], agent_ids=["b"])))) is None


def test_waiting_demands_are_shown_to_their_owners_until_they_are_decided_or_erased(server, store):
    access = Access(store)
    admin, tenant, reader = (server.http(server.token(grant)) for grant in ("*:admin", "team/*:admin", "*:read"))

    def waiting(http, **parameters):
        return [demand["space"] for demand in get(http, "waiting-demands", **parameters)["demands"]]

    first = access.demand("team/a", **ASKED)
    assert waiting(admin) == ["team/a"]
    access.demand("other", **ASKED)
    access.demand("team/b", **ASKED)
    assert (waiting(admin, offset=1), waiting(tenant), waiting(reader)) == (
        ["other", "team/b"],
        ["team/a", "team/b"],
        [],
    )
    assert (found(tenant), found(reader)) == (["team/a", "team/b"], [])
    access.grant(first.id)
    store.space("team/b").erase_user()
    assert (waiting(admin), found(tenant)) == (["other"], ["team/a"])


def test_only_the_operator_is_told_where_the_store_is(server, store):
    assert get(server.http(), "store") == {
        "location": store.engine.location,
        "is_served": True,
        "max_space_bytes": None,
    }
    for grant in ("alice:admin", "*:read,write,erase"):
        assert get(server.http(server.token(grant)), "store")["location"] is None
    server.service.tokens = LocalTokens(store)
    assert not get(server.http(), "store")["is_served"]


@pytest.mark.parametrize("user", [False, True])
def test_a_download_is_what_the_command_exports(server, alice, user):
    expected = io.StringIO()
    total = export_user(alice, expected) if user else export_log(alice, expected, spaces=["alice"])
    file, notes = parts(server.http().get("/v1/download", params={"space": "alice", "user": user}))
    assert file == expected.getvalue()
    assert {"done": 256, "total": total} in notes
    assert notes[-1] == {"complete": True, "total": total}


def test_a_download_ends_with_its_token(server, store, alice, monkeypatch):
    token, real = Access(store).create_token("alice:read"), store.engine.export_events

    def revoking(*arguments):
        Access(store).revoke_token(token.id)
        return real(*arguments)

    monkeypatch.setattr(store.engine, "export_events", revoking)
    file, notes = parts(server.http(token.secret).get("/v1/download", params={"space": "alice"}))
    assert "revoked" in notes[-1]["problem"]
    assert "k299" not in file


def test_whole_spaces_need_whole_rights(server, alice):
    narrowed = server.token(Grant("alice", ["read", "erase"], agent_ids=["a"]))
    for token, extent in ((narrowed, "space"), (server.token("alice:admin"), "user")):
        asked = {"space": "alice", "user": extent == "user", "extent": extent}
        for method, path in (("GET", "download"), ("GET", "whole-erasure/preview"), ("POST", "whole-erasure")):
            answer = server.http(token).request(method, f"/v1/{path}", params=asked)
            assert answer.status_code == 403
    assert alice.count() == 299


def test_workspaces_go_with_their_space_only_for_a_token_that_may_erase_them_all(server, store, alice):
    asked = {"space": "alice", "extent": "workspaces"}
    store.space("alice/shop/old").put("a", "k", 1)
    for below in ("alice/shop:read,erase", "alice/*:erase", Grant("alice/*", ["read", "erase"], agent_ids=["a"])):
        http = server.http(server.token("alice:admin", below))
        assert http.get("/v1/whole-erasure/preview", params=asked).status_code == 403
        assert http.post("/v1/whole-erasure", params=asked).status_code == 403
    http = server.http(server.token("alice:read,erase", "alice/*:read,erase"))
    preview = get(http, "whole-erasure/preview", **asked)
    assert ([space["live"] for space in preview["spaces"]], preview["tokens"]) == ([299, 1, 1], [])
    receipt = parts(http.post("/v1/whole-erasure", params=asked))[1][-1]["receipt"]
    assert (receipt["space"], receipt["count"], "workspaces" in receipt["pending_kinds"]) == ("alice", 302, False)
    assert [store.space(name).count() for name in ("alice", "alice/shop", "alice/shop/old", "alicia")] == [0, 0, 0, 1]


def test_whoever_may_erase_the_workspaces_is_not_sent_to_the_operator(server, alice):
    for grants, advice in ((["alice:erase"], "ask the operator"), (["alice:erase", "alice/*:erase"], "may erase each")):
        assert advice in " ".join(server.connect(server.token(*grants), space="alice").erase_space().pending)


def test_a_user_who_erases_themselves_still_gets_the_receipt(server, store, alice):
    http = server.http(server.token("alice:admin", "alice/*:admin", subject="alice"))
    assert get(http, "whole-erasure/preview", space="alice") == {
        "spaces": [{"name": "alice", "events": 301, "live": 299}, {"name": "alice/shop", "events": 1, "live": 1}],
        "consents": 1,
        "tokens": ["alice"],
        "covers_own_token": True,
    }
    receipt = parts(http.post("/v1/whole-erasure", params={"space": "alice"}))[1][-1]["receipt"]
    assert (receipt["user"], receipt["count"], receipt["spaces"]) == ("alice", 301, ["alice", "alice/shop"])
    assert http.get("/v1/me").status_code == 401
    assert [store.space(name).count() for name in ("alice", "alice/shop", "alicia")] == [0, 0, 1]


def test_an_erasure_outlasts_its_request_and_is_not_repeated(server, store, alice, monkeypatch):
    http, ticket, may_end, real = server.http(), "t" * 32, threading.Event(), Eraser.clear
    start = {"url": "/v1/whole-erasure", "params": {"space": "alice"}, "headers": {"Idempotency-Key": ticket}}
    monkeypatch.setattr(Eraser, "clear", lambda *arguments: may_end.wait(60) and real(*arguments))
    with http.stream("POST", **start) as answer:
        assert '{"done":300,"total":301}' in answer.iter_lines()
    assert alice.count() == 0
    may_end.set()
    receipt = parts(server.http(ticket).post("/console/erasure"))[1][-1]
    assert receipt["receipt"]["count"] == 301
    alice.put("a", "later", 1)
    assert parts(http.post(**start))[1] == [receipt]
    for other in ({"params": {"space": "bob"}}, {"headers": {"Idempotency-Key": "short"}}):
        assert http.post(**start | other).status_code == 400
    assert (alice.count(), store.space("bob").count()) == (1, 1)
    for secret in ("", "u" * 32, server.admin):
        assert server.http(secret).post("/console/erasure").status_code == 404


def test_a_failed_erasure_gives_no_receipt_and_tells_a_tenant_no_address(server, alice, monkeypatch):
    def fail(*_):
        raise StoreUnavailable("db.internal is down.")

    monkeypatch.setattr(Eraser, "erase", fail)
    answer = server.http(server.token("alice:erase")).post(
        "/v1/whole-erasure", params={"space": "alice", "extent": "space"}
    )
    assert list(parts(answer)[1][-1]) == ["problem"]
    assert "db.internal" not in answer.text
