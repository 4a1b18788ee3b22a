"""What a token cannot read is absent, by the side doors too."""

import io

import pytest

from memory_interop import NotFound, PermissionDenied, VersionConflict
from memory_interop.learning import record_outcome
from memory_interop.model.results import Residue
from memory_interop.server.access import Grant
from memory_interop.transfer import export_log
from memory_interop.transfer.publication import _note_publication

ALL = ["read", "write", "erase"]
MINE = {"context": {"session_id": "s1"}, "kind": "semantic"}
THEIRS = {"context": {"session_id": "s2", "pin": 1234}, "kind": "working"}


@pytest.fixture(params=[{"agent_ids": ["me"]}, {"kinds": ["semantic"]}, {"session_ids": ["s1"]}], ids=str)
def narrow(server, request):
    return server.connect(server.token(Grant("default", ALL, **request.param)))


@pytest.fixture
def by_session(server):
    return server.connect(server.token(Grant("default", ALL, session_ids=["s1"])))


def test_every_read_covers_only_its_part(store, narrow):
    mine = store.put("me", "k", "green tea", **MINE)
    theirs = store.put("them", "k", "black tea", **THEIRS)
    for agent in ("me", "them"):
        store.touch(agent, "k", 100)
    assert narrow.get("them", "k") is narrow.get(id=theirs.id, as_of=2) is None
    assert [m.id for m in narrow.search("tea")] == [m.id for m in narrow.query()] == [mine.id]
    assert (
        narrow.query({"$or": [{"agent_id": "them"}, {"kind": "working"}]})
        == narrow.search("tea", agent_ids="them")
        == []
    )
    assert (narrow.count(), narrow.count({"value": "black tea"})) == (1, 0)
    assert "black" not in narrow.prompt_block() + narrow.prompt_block("black tea")
    assert [change.memory.id for change in narrow.diff(0)] == [mine.id]
    for agent in ("me", "them"):
        store.delete(agent, "k")
    assert narrow.history("them", "k") == []
    assert [event.position for event in narrow.replay()] == [1, 3, 5]
    assert list(narrow.subscribe(after=0, timeout=0)) == narrow.history("me", "k") == store.history("me", "k")
    with pytest.raises(PermissionDenied, match="narrowed"):
        export_log(narrow, io.StringIO())
    with pytest.raises(PermissionDenied, match="narrowed"):
        narrow.reindex()


def test_hidden_memories_move_no_score(store, narrow):
    for number, text in enumerate(["green tea", "tea and cake", "a divorce lawyer"]):
        store.put("me", str(number), text, **MINE)
    before = narrow.search("divorce tea", explain=True)
    for number in range(20):
        store.put("them", str(number), "divorce papers", **THEIRS)
    store.put("them", "wide", {f"field{number}": "divorce" for number in range(100)}, **THEIRS)
    assert narrow.search("divorce tea", explain=True) == before


def test_a_cursor_from_a_wider_listing_opens_nothing(store, narrow):
    for number in range(3):
        store.put("them", str(number), "theirs", **THEIRS)
    mine = store.put("me", "k", "mine", **MINE)
    assert narrow.query(cursor=store.query(limit=1).cursor) == [mine]


def test_a_hidden_memory_cannot_be_changed_and_looks_absent(store, narrow):
    theirs = store.put("them", "k", "black tea", **THEIRS)
    assert narrow.delete("them", "k") is narrow.delete(id=theirs.id) is False
    assert narrow.erase("them", "k").count == narrow.erase_where(ids=[theirs.id]).count == 0
    assert narrow.erase_where({"value": "black tea"}, dry_run=True).count == 0
    for call in (
        lambda: narrow.correct(theirs, "x"),
        lambda: narrow.touch("them", "k", 1),
        lambda: narrow.put("me", "k", "x", derived_from=theirs, **MINE),
    ):
        with pytest.raises(NotFound):
            call()
    with pytest.raises(VersionConflict) as conflict:
        narrow.put("them", "k", "x", expected_version=7, **MINE)
    assert (conflict.value.actual, conflict.value.current) == (0, None)
    for options in ({}, {"on_conflict": "append"}, {"on_conflict": lambda *_: pytest.fail("It was shown.")}):
        with pytest.raises(PermissionDenied):
            narrow.put("them", "k", "x", **MINE, **options)
    with pytest.raises(PermissionDenied, match="narrowed"):
        narrow.erase_space()
    assert store.head() == 1


def test_a_merge_into_an_unknown_id_is_not_found(server):
    http = server.http(server.token(Grant("default", ALL, kinds=["semantic"])))
    write = {"operation": "put", "id": "x", "value": {}, "on_conflict": "merge"}
    assert http.post("/v1/batch?space=default", json={"writes": [write]}).json()["code"] == "not_found"


def test_a_write_outside_undoes_its_batch(store, narrow):
    with pytest.raises(PermissionDenied), narrow.batch() as batch:  # noqa: PT012
        batch.put("me", "k", 1, **MINE)
        batch.put("them", "k", 1, **THEIRS)
    assert store.head() == 0


def test_it_has_every_write_inside_its_part(narrow):
    memory = narrow.put("me", "k", [1], **MINE)
    assert narrow.put("me", "k", [2], on_conflict="append").value == [1, 2]
    assert narrow.put("me", "k", [3], on_conflict=lambda old, new: old.value + new).value == [1, 2, 3]
    assert narrow.correct(memory, "fixed").version == 4
    assert narrow.touch("me", "k", 5).expires_at
    assert narrow.remember("fixed", agent_id="me", **MINE).id == memory.id
    assert narrow.delete("me", "k", idempotency_key="once") is narrow.delete("me", "k", idempotency_key="once") is True
    assert narrow.put("me", "k", "again", **MINE).version == 7
    assert narrow.erase("me", "k").ids == (memory.id,)


def test_remember_does_not_find_a_hidden_twin(store, by_session):
    hidden = store.remember("I like tea", **THEIRS)
    own = by_session.remember("I like tea", **MINE)
    assert own.id != hidden.id
    assert by_session.remember("I like tea", **MINE) == own


def test_a_memory_cannot_be_moved_out_and_shows_only_its_versions_inside(store, by_session):
    store.put("a", "k", "old", **THEIRS)
    store.put("a", "k", "new", **MINE)
    assert [event.value for event in by_session.history("a", "k")] == ["new"]
    assert by_session.get("a", "k", as_of=1) is None
    assert [change.type for change in by_session.diff(1)] == ["added"]
    with pytest.raises(PermissionDenied):
        by_session.put("a", "k", "x", **THEIRS)


def test_a_writer_cannot_move_a_memory_into_its_sight(store, server):
    store.put("a", "k", "old", **THEIRS)
    wide_writer = server.connect(server.token("default:write", Grant("default", ["read"], kinds=["semantic"])))
    with pytest.raises(PermissionDenied):
        wide_writer.put("a", "k", "x", kind="semantic")


def test_others_idempotency_keys_neither_answer_nor_block(store, by_session):
    store.put("a", "k", "black tea", idempotency_key="key", **THEIRS)
    with pytest.raises(PermissionDenied):
        by_session.put("a", "k", "black tea", idempotency_key="key", **THEIRS)
    first = by_session.put("a", "own", 1, idempotency_key="key", **MINE)
    assert by_session.put("a", "own", 1, idempotency_key="key", **MINE) == first


def test_sources_and_derivations_outside_are_not_named(store, narrow):
    source = store.put("them", "source", "x", **THEIRS)
    mine = store.put("me", "k", "y", derived_from=source, **MINE)
    store.put("them", "derived", "z", derived_from=mine, **THEIRS | {"kind": mine.kind})
    assert narrow.get("me", "k").derived_from == narrow.history("me", "k")[0].derived_from == ()
    seen = [memory.id for memory in narrow.query({"key": "derived"})]
    assert set(narrow.erase("me", "k").ids) == {mine.id, *seen}
    assert store.query() == [source]


def test_a_grant_for_some_kinds_destroys_no_others(store, server):
    [message] = store.add_messages([{"role": "user", "content": "I live in Berlin"}], session_id="s")
    fact = store.remember("Lives in Berlin", derived_from=[message])
    store.put("a", "promoted", "note", kind="episodic")
    promoted = store.put("a", "promoted", "rule", kind="procedural")
    janitor = server.connect(server.token(Grant("default", ["read", "erase"], kinds=["episodic"])))
    receipt = janitor.erase_where({"kind": "episodic"})
    assert (receipt.ids, [place.kind for place in receipt.pending]) == ((message.id,), ["derived"])
    assert store.query() == [fact, promoted]
    for refused in (lambda: janitor.redact("Berlin"), janitor.erase_user):
        with pytest.raises(PermissionDenied):
            refused()
    assert store.erase_where(ids=receipt.ids).ids == (fact.id,)


def test_erasing_a_user_needs_their_workspaces_too(store, server):
    for space in ("alice", "alice/secret-project"):
        store.space(space).remember("On leave")
    alice = server.connect(server.token("alice:admin"), space="alice")
    with pytest.raises(PermissionDenied, match=r"alice/\*"):
        alice.erase_user()
    [left] = alice.erase_space().pending
    assert (left.kind, "secret" in left) == ("workspaces", False)
    assert server.connect(server.token("alice:admin", "alice/*:admin"), space="alice").erase_user().complete
    with pytest.raises(PermissionDenied):
        alice.count()


def test_blanked_events_of_hidden_memories_stay_hidden(store, narrow):
    store.put("them", "k", "x", **THEIRS)
    store.erase("them", "k")
    assert list(narrow.replay()) == []


def test_a_conversation_token_has_its_transcript(store, server):
    said = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "hi"}]
    store.add_messages(said, session_id="s2")
    agent = server.connect(server.token(Grant.conversation("default", "s1")))
    assert [len(agent.add_messages(said[:length], session_id="s1")) for length in (1, 2, 2)] == [1, 1, 0]
    with pytest.raises(PermissionDenied):  # also when all of it is stored, or it would confirm a guess
        agent.add_messages(said, session_id="s2")
    store.erase_where(session_id="s1")
    assert [m.text for m in agent.add_messages([*said, {"role": "user", "content": "new"}], session_id="s1")] == ["new"]


def test_a_write_only_token_learns_nothing_from_its_writes(store, server):
    stored = store.put("a", "k", "black tea", {"pin": 1234})
    writer = server.connect(server.token("default:write,erase"))
    assert writer.remember("black tea", agent_id="a").id != stored.id
    with pytest.raises(VersionConflict) as conflict:
        writer.put("a", "k", "x", expected_version=0)
    assert conflict.value.current is None
    for strategy in ("append", lambda old, new: new):
        with pytest.raises(PermissionDenied, match="on_conflict"):
            writer.put("a", "k", "x", on_conflict=strategy)
    with pytest.raises(PermissionDenied):
        writer.erase_where({"context.pin": 1234}, dry_run=True)
    with writer.batch() as batch:
        batch.put("a", "k", "new")
        batch.delete("a", "k")
    store.put("a", "k", "black tea", {"pin": 1234})
    for result in (*batch.results, writer.touch("a", "k", 9)):
        assert result.context == {}
        assert "tea" not in f"{result.value} {result.text}"


def test_a_writer_does_not_learn_who_wrote_what_it_cannot_read(store, server):
    store.acting_as("lawyer").put("them", "k", 1, valid_from="2020-01-01", ttl=100)
    delete = {"writes": [{"operation": "delete", "agent_id": "them", "key": "k"}]}
    answer = server.http(server.token("default:write")).post("/v1/batch?space=default", json=delete)
    assert answer.json()["results"][0][0]["key"] == "k"
    assert "lawyer" not in answer.text
    assert "2020-01-01" not in answer.text


def test_a_receipt_names_the_servers_places_only_to_its_operator(store, server, monkeypatch):
    log = store.engine.log
    places = [
        Residue(f"{log.name}: it keeps old rows.", "log", log.name, "it keeps old rows."),
        f"The stream of 'another tenant': cannot use {log.name}.",
        f"{log.name}: a plain sentence may name anything, such as 'another tenant'.",
    ]
    monkeypatch.setattr(log, "scrub", lambda space: list(places))
    _note_publication(store, "default", "/srv/published")
    assert server.connect().erase("a", "k").pending == store.erase("a", "k").pending
    receipt = server.connect(server.token("default:erase")).erase("a", "k")
    assert receipt.pending[0] == "The server's log: it keeps old rows."
    assert "published" in receipt.pending[1]
    assert "/srv" not in str(receipt.pending)
    assert "another tenant" not in str(receipt.pending)


def test_a_receipt_names_a_session_only_to_who_can_read_the_space(store, server):
    message = store.put("a", "said", "tea", {"session_id": "s2", "checkpointed": True})
    store.put("a", "checkpoint", "tea", {"session_id": "s2"}, kind="state")
    for grant, is_named in (
        ("default:read,erase", True),
        ("default:erase", False),
        (Grant("default", ALL, session_ids=["s1"]), False),
    ):
        [place] = server.connect(server.token(grant)).erase(id=message.id).pending
        assert (place.startswith("The checkpoints of"), "s2" in place) == (True, is_named)


@pytest.mark.parametrize("session", [["s1"], {"s1": 1}, "s1\0", "S1"], ids=repr)
def test_what_only_resembles_its_session_is_hidden(store, by_session, session):
    store.put("them", "k", "black tea", {"session_id": session})
    assert by_session.search("tea") == by_session.query() == list(by_session.replay()) == []


def test_valid_at_opens_no_hidden_version(store, by_session):
    store.put("me", "k", "black tea", **THEIRS, valid_from="2020-01-01")
    store.put("me", "k", "green tea", **MINE)
    assert by_session.get("me", "k", valid_at="2021-01-01") is None
    assert by_session.search("tea", valid_at="2021-01-01") == []


def test_audit_and_learning_cover_only_its_part(store, server):
    store.put("me", "k", "green tea", **MINE)
    theirs = store.put("them", "k", "black tea", **THEIRS)
    record_outcome(store, "black tea", "no sleep")
    http = server.http(server.token(Grant("default", ALL, session_ids=["s1"])))
    asked = {
        "stats": {},
        "knew": {"agent_id": "them"},
        "trace": {"id": theirs.id},
        "revert": {"actors": ["them"]},
        "why": {"outcome": "no sleep", "min_score": 0},
        "retention": {"rules": [{"kind": "working", "max_age": 1e-6, "action": "erase"}]},
    }
    answers = {name: http.post(f"/v1/{name}?space=default", json=body) for name, body in asked.items()}
    assert [answer.status_code for answer in answers.values()] == [200, 403, 404, 200, 200, 403]
    assert not [name for name, answer in answers.items() if "black" in answer.text or '"them"' in answer.text]
    assert store.head() == 3


def test_other_spaces_are_not_listed_joined_or_described(store, server):
    for space in ("team/a", "team/b", "teams", "bob"):
        store.space(space).remember("tea")
    member = server.connect(server.token("team/*:read"), space="team/a")
    assert member.spaces() == ["team/a", "team/b"]
    assert len(member.space("team/a", also_read=["team/b"]).search("tea")) == 2
    errors = set()
    for space in ("bob", "bot"):
        with pytest.raises(PermissionDenied) as denied:
            member.space("team/a", also_read=[space]).search("tea")
        errors.add(str(denied.value).replace(space, ""))
    assert len(errors) == 1
    assert member.health()["ok"]
    assert "memory.db" not in str(member.health())


def test_the_reserved_space_is_out_of_every_reach(server):
    assert server.http().get("/v1/events", params={"space": "$system"}).status_code == 400
    limited = server.service.store_for(server.service.tokens.verify(server.admin), "$system")
    with pytest.raises(PermissionDenied):
        limited.query()
