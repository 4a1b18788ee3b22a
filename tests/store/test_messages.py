import random

import pytest

from memory_interop import InvalidInput


def chat(words):
    """Capitals are the assistant's, and a word with a colon is a system prompt."""
    roles = {True: "assistant", False: "user"}
    return [{"role": "system" if ":" in word else roles[word.isupper()], "content": word} for word in words.split()]


def add(store, words, **options):
    return " ".join(memory.value for memory in store.add_messages(chat(words), session_id="s", **options))


def test_a_message_becomes_an_episodic_memory(store):
    parts = [{"type": "text", "text": "a walrus"}, {"type": "image_url", "image_url": {"url": "data:x"}}]
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "c1"}]}
    message = {"role": "user", "name": "Ann", "id": "m1", "timestamp": "2023-05-08T15:56:00+02:00", "content": parts}
    first, second = store.add_messages([message, call], session_id="s", context={"app": "x"})
    assert (first.value, first.text, first.kind) == (parts, "a walrus", "episodic")
    assert first.context == {"app": "x", "role": "user", "name": "Ann", "session_id": "s", "message_id": "m1"}
    assert first.valid_from.isoformat() == "2023-05-08T13:56:00+00:00"
    assert second.context["tool_calls"] == [{"id": "c1"}]


def test_an_id_is_stored_once_in_a_session(store):
    message = {"role": "user", "content": "hello", "id": 1}
    assert len(store.add_messages([message, message], session_id="s")) == 1
    assert store.add_messages([message], session_id="s", agent_id="other", mode="append") == []
    assert len(store.add_messages([message], session_id="t")) == 1


@pytest.mark.parametrize(
    ("sent", "new"),
    [
        (["a B c D", "a B c D"], ""),
        (["a B", "a B c D"], "c D"),
        (["a B c D", "c D e"], "e"),
        (["a B c D e F", "a B c D"], ""),
        (["a B", "B c", "c D"], "D"),
        (["a", "a B"], "B"),
        (["a SURE", "yes DONE", "b SURE", "yes DONE"], "yes DONE"),
        (["yes SURE", "b DONE", "yes DONE"], "yes DONE"),
        (["a B yes OK c D", "p Q yes OK r S"], "p Q yes OK r S"),
        (["yes OK a B yes OK", "yes OK yes NO"], "yes NO"),
        (["a B c D yes OK", "a B c REDONE", "a B c REDONE yes OK"], "yes OK"),
        (["a B c D", "SUMMARY c D e", "SUMMARY c D e F"], "F"),
        (["a B c D e F", "a EDITED c D e F g", "a EDITED c D e F g H"], "H"),
        (["yes OK", "yes OK yes OK"], "yes OK"),
        (["yes OK yes OK", "yes OK yes OK yes"], "yes"),
        (["a B yes C", "yes"], "yes"),
        (["a B", "x Y"], "x Y"),
        (["a B c D", "a B c REDONE"], "REDONE"),
        (["a B c D", "a B c REDONE", "a B c REDONE e"], "e"),
        (["s: a B c D", "s: c D e"], "e"),
        (["a B c D", "SUMMARY c D e"], "SUMMARY e"),
        (["a B c D e F", "a EDITED c D e F g"], "EDITED g"),
        (["a OK", "b OK"], "b OK"),
        (["s:1 a B", "s:2 a B c"], "s:2 c"),
    ],
)
def test_a_transcript_is_aligned_with_the_session(store, sent, new):
    assert [add(store, words) for words in sent][-1] == new


@pytest.mark.parametrize(
    ("before", "sent"),
    [("a B yes DONE", "yes DONE"), ("a B yes", "yes"), ("a B c D", "a B"), ("a SURE yes DONE", "b SURE yes DONE")],
)
def test_what_may_be_resent_or_new_is_refused_with_the_fix(store, before, sent):
    add(store, before)
    with pytest.raises(InvalidInput, match=r"resent or new.*mode='append'"):
        add(store, sent)
    assert store.count() == len(before.split())
    assert add(store, sent, mode="append") == sent


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("style", ["whole", "window", "turn"])
def test_no_new_message_is_lost_and_no_erased_one_returns(store, style, seed):
    """A caller that repeats itself, and that does as the error says."""
    chance, history, erased = random.Random(seed), [], set()
    for number in range(25):
        turn = [chance.choice(["yes", "no", f"q{number}"]), chance.choice(["OK", "DONE", f"A{number}"])]
        history += turn if number else ["hello", "HI"]
        sent = {"whole": history, "window": history[-10:], "turn": history[-2:]}[style]
        try:
            add(store, " ".join(sent))
        except InvalidInput:
            add(store, " ".join(history[-2:]), mode="append")
        assert [memory.value for memory in store.query()] == [word for word in history if word not in erased]
        if (word := chance.choice(history))[-1].isdigit() and chance.random() < 0.4:
            store.erase_where({"value": word})
            erased.add(word)


def test_append_stores_all_but_for_a_retry(store):
    assert [add(store, "a a", mode="append") for _ in range(2)] == ["a a"] * 2
    assert [add(store, "b", mode="append", idempotency_key="once") for _ in range(2)] == ["b"] * 2
    assert store.count() == 5


@pytest.mark.parametrize("verb", ["delete", "erase"])
@pytest.mark.parametrize("gone", ["a", "B", "c", "B c", "c D", "a B c D"])
def test_a_resend_brings_nothing_back(store, verb, gone):
    ids = [m.id for m in store.add_messages(chat("a B c D"), session_id="s") if m.value in gone.split()]
    assert store.erase_where(ids=ids).count if verb == "erase" else all(store.delete(id=id) for id in ids)
    assert add(store, "a B c D") == ""
    assert add(store, "a B c D e") == "e"
    assert add(store, "c D e F") == "F"
    assert add(store, " ".join(word for word in ["a", "B", "c", "D", "e", "F", "g"] if word not in gone)) == "g"


@pytest.mark.parametrize("verb", ["delete", "erase"])
@pytest.mark.parametrize(
    ("sent", "new"),
    [("SUMMARY secret D e F", "SUMMARY"), ("a EDITED secret D e F", "EDITED")],
)
def test_a_changed_history_brings_nothing_back(store, verb, sent, new):
    getattr(store, verb)(id=store.add_messages(chat("a B secret D e F"), session_id="s")[2].id)
    assert add(store, sent) == new


@pytest.mark.parametrize("verb", ["delete", "erase"])
@pytest.mark.parametrize("sent", ["B secret", "secret D", "secret REDONE D"])
def test_a_piece_of_history_that_may_hold_a_removed_message_is_refused(store, verb, sent):
    getattr(store, verb)(id=store.add_messages(chat("a B secret D e F"), session_id="s")[2].id)
    with pytest.raises(InvalidInput, match="resent or new"):
        add(store, sent)


@pytest.mark.parametrize("sent", ["a B secret", "a B new", "a B secret D", "new"])
def test_a_message_in_the_place_of_an_erased_last_one_is_refused(store, sent):
    store.erase(id=store.add_messages(chat("a B secret"), session_id="s")[2].id)
    with pytest.raises(InvalidInput, match="where an erased message was"):
        add(store, sent)
    add(store, "D", mode="append")
    assert add(store, "a B secret D e") == "e"


@pytest.mark.parametrize("erase", [lambda store: store.erase_where(session_id="s"), lambda store: store.erase_space()])
@pytest.mark.parametrize("kept", [2, 1000])
def test_an_erased_session_can_be_used_again_and_does_not_return(store, erase, kept):
    old, new = " ".join(f"q{n} A{n}" for n in range(5)), []
    add(store, old)
    erase(store)
    assert add(store, old) == ""
    for number in range(10):
        new += [f"r{number}", f"B{number}"]
        add(store, " ".join(new[-kept:]))
    assert add(store, old) == ""
    assert [memory.value for memory in store.query()] == new


def test_other_content_under_a_known_id_is_not_dropped(store):
    sent = [[{"role": "user", "content": text, "id": 1}] for text in ("first", "second", "first", "second")]
    assert [len(store.add_messages(messages, session_id="s")) for messages in sent] == [1, 1, 0, 0]


def test_a_history_may_hold_a_corrected_message_in_either_form(store):
    store.correct(store.add_messages(chat("a B wrong D"), session_id="s")[2], "right")
    assert (add(store, "a B wrong D e"), add(store, "a B right D e F")) == ("e", "F")


def test_a_corrected_message_keeps_its_date(store):
    (message,) = store.add_messages([{"role": "user", "content": "a", "timestamp": "2020-01-01"}], session_id="s")
    assert store.correct(message, "b").valid_from == store.put("default", message.key, "c").valid_from
    assert (store.get(id=message.id).value, store.get(id=message.id).valid_from) == ("c", message.valid_from)


def test_an_erased_first_message_does_not_swallow_new_ones(store):
    store.erase(id=store.add_messages(chat("secret B c D"), session_id="s")[0].id)
    assert add(store, "new") == "new"


def test_other_tool_calls_and_other_times_make_other_messages(store):
    for call in ("weather", "booking"):
        messages = [*chat("go"), {"role": "assistant", "content": None, "tool_calls": [call]}]
        assert store.add_messages(messages, session_id="s")[-1].context["tool_calls"] == [call]
    taken = [[{"role": "user", "content": "Took my pill", "timestamp": f"2024-01-0{day}"}] for day in (1, 2, 2)]
    assert [len(store.add_messages(messages, session_id="t")) for messages in taken] == [1, 1, 0]


def test_a_corrected_message_is_searched_by_its_text_parts(store):
    (message,) = store.add_messages(chat("a"), session_id="s")
    assert store.correct(message, [{"type": "text", "text": "b"}, {"type": "image", "url": "data:x"}]).text == "b"


def test_an_erased_id_stays_known(store):
    messages = [{"role": "user", "content": "secret", "id": "m1"}]
    store.add_messages(messages, session_id="s")
    store.erase_space()
    assert store.add_messages(messages, session_id="s") == []


def test_a_bad_message_is_named_and_nothing_is_stored(store):
    with pytest.raises(InvalidInput, match=r"Message 2: .*no role"):
        store.add_messages([*chat("a"), {"content": "b"}], session_id="s")
    with pytest.raises(InvalidInput, match="future"):
        store.add_messages([*chat("a"), {"role": "user", "content": "b", "timestamp": "2999-01-01"}], session_id="s")
    assert store.head() == 0


def test_recalled_text_is_not_stored_again(store):
    store.remember("The walrus is called Wally")
    history = []
    for turn in range(10):
        block = store.prompt_block("What is the walrus called?")
        assert "Wally" in block
        question = f"question {turn}"
        forms = [f"{question}\n\n{block}", [{"type": "text", "text": question}, {"type": "text", "text": block}]]
        history += [{"role": "user", "content": forms[turn % 2]}, {"role": "system", "content": block}]
        assert [memory.text for memory in store.add_messages(history, session_id="s")] == [question]


def test_routine_chatter_replayed_leaves_the_store_bounded(store):
    for _ in range(100):
        add(store, "hi HELLO thanks")
        store.remember("The user says hello")
    assert store.head() == 4


def test_half_an_emoji_does_not_lose_the_turn(store):
    cut = {
        "role": "tool",
        "name": "ci \ud83c",
        "content": [{"text": "passed \ud83c"}],
        "note": {"\udf89": "\ud83c\udf89"},
    }
    _, stored = store.add_messages([*chat("a"), cut], session_id="s")
    assert (stored.text, stored.context["note"]) == ("passed \ufffd", {"\ufffd": "\U0001f389"})
    assert store.add_messages([*chat("a"), cut], session_id="s") == []
