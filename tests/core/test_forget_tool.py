"""What a model's forget_memory takes out of recall, and what it leaves."""

from memory_interop.adapters._tools import memory_tools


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
