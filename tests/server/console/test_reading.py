"""What the server tells the console of conversations, prompts and what an agent had been shown."""

import pytest

from memory_interop.audit import reads
from memory_interop.context.tokens import count_tokens
from memory_interop.server.access import Grant
from tests.server.console.sample import SPACE, write_chats
from tests.server.console.test_routes import ask


@pytest.fixture
def chats(store, clock):
    return write_chats(store.space(SPACE), clock)


@pytest.fixture
def http(server):
    return server.http()


def sessions(http, **options):
    return [(row["id"], row["count"]) for row in ask(http, "list_conversations", **options)["sessions"]]


def texts(found):
    return [message["text"] for message in found["messages"]]


def say(space, session, *texts, **options):
    messages = [{"role": "user", "content": text} for text in texts]
    return space.add_messages(messages, session_id=session, mode="append", **options)


def test_sessions_are_listed_by_their_real_dates_at_any_moment(http, chats, clock):
    space = chats.space
    space.put("a", "checkpoint", 1, {"session_id": "moving"}, kind="state")
    space.put("a", "event", "In no session", kind="episodic")
    space.put("a", "odd", "Its session is no name", {"session_id": ["moving"]}, kind="episodic")
    say(space, "brief", "Soon gone", ttl=5)
    assert sessions(http) == [("brief", 1), ("dinner", 4), ("moving", 3), ("cooking", 2)]
    assert sessions(http, as_of=4) == [("moving", 3), ("cooking", 1)]
    assert sessions(http, as_of=0) == []
    assert sessions(http, containing="ING", offset=1) == [("cooking", 2)]
    clock.advance(5)
    space.delete(id=chats.move[0].id)
    space.erase_where(session_id="cooking")
    assert sessions(http) == [("dinner", 4), ("moving", 2)]
    moving = ask(http, "list_conversations")["sessions"][1]
    assert (moving["opening"]["text"], moving["last"]["valid_from"][:16]) == (chats.move[1].text, "2023-09-14T09:02")


def test_a_message_is_among_its_neighbours_also_when_corrected_or_deleted(http, store):
    space = store.space(SPACE)
    said = say(space, "long", *map(str, range(30)))
    space.correct(said[10].id, "ten")

    def page(**options):
        return texts(ask(http, "get_conversation", session="long", limit=3, **options))

    assert page(around=said[10].id) == ["9", "ten", "11"]
    assert page(around=said[10].id, as_of=30) == ["9", "10", "11"]
    assert (page(), page(around="nonsense"), page(start=10**9)) == (["0", "1", "2"],) * 2 + (["27", "28", "29"],)
    space.delete(id=said[10].id)
    assert page(around=said[10].id) == ["9", "11", "12"]


def test_a_narrowed_token_gets_only_its_own_sessions_however_long_their_ids(server, http, chats):
    mine, other = "m" * 300, "o" * 300
    for session in (mine, other):
        say(chats.space, session, session[0] * 5000, agent_id=session[0])
    assert sessions(http)[:2] == [(other, 1), (mine, 1)]
    grants = Grant(SPACE, ["read"], session_ids=["cooking"]), Grant(SPACE, ["read"], agent_ids=["m"])
    narrowed = server.http(server.token(*grants))
    assert sessions(narrowed) == [(mine, 1), ("cooking", 2)]
    for session, total in {mine: 1, other: 0, "dinner": 0}.items():
        assert ask(narrowed, "get_conversation", session=session)["total"] == total
    (long,) = ask(narrowed, "get_conversation", session=mine)["messages"]
    assert (len(long["text"]), long["is_cut"]) == (4000, True)


def test_conversations_are_found_without_reading_the_log(http, store, monkeypatch):
    space, log, rows = store.space(SPACE), store.engine.log, []
    for session in range(5):
        say(space, f"s{session}", *map(str, range(500)))
    sessions(http)  # it makes the catalog

    def counted(read):
        return lambda *arguments: rows.extend(found := read(*arguments)) or found

    for name in ("read", "fetch", "scan"):
        monkeypatch.setattr(log, name, counted(getattr(log, name)))
    assert sessions(http)[0] == ("s4", 500)
    assert texts(ask(http, "get_conversation", session="s0", start=250, limit=2)) == ["250", "251"]
    assert 0 < len(rows) < 50


@pytest.mark.parametrize("as_of", [None, 3])
def test_a_prompt_gets_the_librarys_text_and_leaves_no_record(http, chats, as_of):
    space, prompt = chats.space, "Where do I live?"
    before = space.head(), list(reads(space))
    params = {"space": SPACE} | ({} if as_of is None else {"as_of": as_of})
    found = http.post("/v1/prompt", params=params, json={"prompt": prompt, "max_tokens": 90}).json()
    expected = {"block": space.prompt_block(prompt, max_tokens=90, as_of=as_of), "profile": space.profile(as_of=as_of)}
    for name, block in expected.items():
        assert "Porto" in block
        assert found[name]["text"] == block
        assert [memory["id"] for memory in found[name]["memories"]] == [memory.id for memory in block.memories]
        assert found[name]["tokens"] == pytest.approx(count_tokens(block), rel=0.25)
        assert "tokens" not in block.to_dict()
    assert found["block"]["tokens"] <= 90
    assert (space.head(), list(reads(space))) == before
    assert "max_tokens" in http.post("/v1/prompt", params=params, json={"prompt": "a", "max_tokens": -1}).text


def test_an_answer_leads_to_the_reads_of_its_writer_in_its_turn(http, chats):
    space = chats.space
    space.acting_as("support", "another run").search("Porto")
    space.correct(chats.answer.id, "Corrected by someone else", actor="console")
    space.correct(chats.move[0].id, "I live in Braga.")
    found = ask(http, "get_shown", memory=chats.answer.id)
    assert (found["memory"]["text"], found["question"]["text"]) == (chats.answer.text, chats.question.text)
    assert [(read["verb"], read["is_earlier"]) for read in found["reads"]] == [
        ("prompt_block", False),
        ("profile", False),
    ]
    then = next(memory for memory in found["reads"][0]["memories"] if memory["id"] == chats.move[0].id)
    assert (then["text"], then["version_now"]) == (chats.move[0].text, 2)
    assert [read["is_earlier"] for read in ask(http, "get_shown", memory=chats.farewell.id)["reads"]] == [True, True]
    assert ask(http, "get_shown", memory=chats.diet[1].id)["reads"] == []
    space.erase(id=chats.answer.id)
    assert http.get("/v1/shown", params={"space": SPACE, "memory": chats.answer.id}).status_code == 404


def test_the_last_reads_are_found_however_far_back(http, store):
    space = store.space(SPACE)
    reader, fact = space.acting_as("reader"), space.put("a", "fact", "A fact")
    for stretch in (600, 100, 0):
        reader.get(id=fact.id)
        space.put_many({"agent_id": "a", "key": f"{stretch}-{n}", "value": n} for n in range(stretch))
    space.put("reader", "note", "Its first version", actor="another")
    note = reader.put("reader", "note", "Written")
    reader.get(id=fact.id)
    for limit, expected in {5: ([701, 601, 1], False), 2: ([701, 601], True)}.items():
        found = ask(http, "get_shown", memory=note.id, limit=limit)
        assert ([read["position"] for read in found["reads"]], found["has_more"]) == expected
