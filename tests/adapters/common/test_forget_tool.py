"""What a model's forget_memory takes out of recall, and what it leaves."""

from tests.adapters.tools import memory_tools


def say(store, session, role, text):
    return store.add_messages([{"role": role, "content": text}], session_id=session, mode="append")


def save(store, said, fact):
    say(store, "1", "user", said)
    remember, _, _, forget = memory_tools(store, session_id="1")
    id = remember(fact).split()[-1].rstrip(".")
    return lambda: forget(id)


def recalled(store):
    return [memory.text for memory in store.query(order_by="created")]


def test_later_replies_that_repeat_the_fact_go_with_it(store):
    forget = save(store, "I live at 9 Birch Walk", "Ann lives at 9 Birch Walk")
    say(store, "2", "assistant", "Your address is 9 Birch Walk.")
    say(store, "2", "assistant", "Ann, shall we go for a walk?")
    assert forget().startswith("Forgotten, with 2 messages")
    assert recalled(store) == ["Ann, shall we go for a walk?"]


def test_another_lasting_thing_in_the_message_stays_until_that_is_erased(store):
    forget = save(store, "I live at 9 Birch Walk and I am allergic to penicillin.", "Lives at 9 Birch Walk")
    [message] = store.query(kinds=["episodic"])
    assert "is kept" in forget()
    assert recalled(store) == ["I am allergic to penicillin."]
    store.erase(id=message.id)
    assert recalled(store) == []


def test_a_message_that_says_the_fact_in_other_words_goes_whole(store):
    save(store, "I work nights at the hospital.", "Ann is a nurse")()
    assert recalled(store) == []


def test_what_was_said_before_the_turn_that_saved_it_goes_too(store):
    say(store, "1", "user", "I live at 12 Harbour Row.")
    save(store, "Please remember that.", "User lives at 12 Harbour Row")()
    assert recalled(store) == []


def test_a_shorter_repetition_of_a_message_goes_with_it(store):
    [said] = say(store, "1", "user", "I take warfarin every day.")
    say(store, "2", "assistant", "You take warfarin. Anything else?")
    memory_tools(store)[3](said.id)
    assert recalled(store) == []


def test_a_correction_replaces_the_one_before_and_outlives_the_message(store):
    [berlin] = say(store, "1", "user", "I live in Berlin.")
    correct = memory_tools(store, session_id="2")[2]
    for city in ("Porto", "Lisbon"):
        say(store, "2", "user", f"Now it is {city}")
        correct(berlin.id, f"User lives in {city}")
    store.erase(id=berlin.id)
    assert [fact.text for fact in store.query(kinds=["semantic"])] == ["User lives in Lisbon"]
