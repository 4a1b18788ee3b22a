"""The transcript that every adapter's history is built on."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_interop import InvalidInput
from memory_interop.adapters import Adapter
from memory_interop.adapters.common.transcript import Codec, Transcript
from memory_interop.audit import reads
from tests.adapters.tools import memory_tools

CODEC = Codec(
    dump=dict,
    load=dict,
    to_message=lambda item: {"role": item["who"], "content": item["says"]},
    from_memory=lambda memory: {"who": memory.context["role"], "says": memory.text},
)


class One(Adapter):
    framework = "one"


class Two(Adapter):
    framework = "two"


def said(text, who="user", **more):
    return {"who": who, "says": text, **more}


@pytest.fixture
def transcript(store):
    return Transcript(One(store), "s", CODEC)


def test_items_return_as_written_and_are_ordinary_messages(store, transcript):
    items = [said("yes", parts=[1, {"a": None}]), said("yes"), said("", "assistant", call="f")]
    transcript.append(items)
    assert Transcript(One(store), "s", CODEC).items() == items
    assert [transcript.items(limit) for limit in (0, 2, 9)] == [[], items[1:], items]
    assert [(m.value, m.context["role"], m.source_framework) for m in store.query()][1] == ("yes", "user", "one")


def test_another_framework_continues_the_session_and_cannot_remove_it(store, transcript):
    items = [said("rules", "system"), said("hi", extra=1), said("42", "tool"), said("hello", "assistant")]
    transcript.append(items)
    other = Transcript(Two(store), "s", CODEC)
    assert other.items() == [said("hi"), said("hello", "assistant")]
    assert other.pop() == said("hello", "assistant")
    assert other.items(1) == [said("hi")]
    other.append([said("mine")])
    other.clear()
    assert Transcript(Two(store), "s", CODEC).items() == []
    assert transcript.items() == items


def test_clear_keeps_history_and_spares_other_agents_and_sessions(store, transcript):
    others = [Transcript(One(store), "s", CODEC, "critic"), Transcript(One(store), "t", CODEC)]
    for each in (transcript, *others):
        each.append([said("a")])
    fact = One(store).remember("a fact", context={"session_id": "s"})
    before = store.head()
    transcript.clear()
    assert (transcript.items(), transcript.pop()) == ([], None)
    assert [each.items() for each in others] == [[said("a")]] * 2
    assert store.get(id=fact.id)
    assert store.count(as_of=before) == 4


def test_rewriting_a_window_grows_linearly(store, transcript):
    items = []
    for turn in range(30):
        items += [said("again"), said(f"answer {turn}", "assistant")]
        transcript.replace(items[-20:])
    assert transcript.items() == items[-20:]
    assert store.head() <= 30 * 6


def test_a_resent_transcript_adds_nothing(store, transcript):
    items = [said("a"), said("b"), said("a")]
    transcript.replace(items)
    head = store.head()
    transcript.replace(items)
    Transcript(One(store), "s", CODEC).replace(items)
    assert store.head() == head
    transcript.replace([said("a"), said("new"), said("b")])
    assert transcript.items() == [said("a"), said("new"), said("b")]


def test_a_rewrite_does_not_undo_an_erasure_or_a_correction(store, transcript):
    items = [said("secret"), said("wrong", extra=1), said("c")]
    transcript.append(items)
    secret, wrong, _ = store.query()
    store.erase(id=secret.id)
    store.correct(wrong, "right")
    for _ in range(2):
        transcript.replace([*items, said("d")])
    assert transcript.items() == [said("right"), said("c"), said("d")]


def test_recalled_text_is_not_stored_again(store, transcript):
    fact = store.remember("The dog is called Biscuit")
    block, found = store.prompt_block("dog"), memory_tools(store)[1]("dog")
    found = f"<first>{found}</first>\n{found}"
    transcript.append([said(block, "system"), said(f"Which dog?\n\n{block}"), said(found, "tool")])
    assert transcript.items() == [said("Which dog?"), said(found, "tool")]
    store.erase(id=fact.id)
    assert "Biscuit" not in repr([*store.replay(), transcript.items()])


def test_each_item_is_popped_once(store, transcript):
    transcript.append([said(str(number)) for number in range(20)])
    with ThreadPoolExecutor(4) as pool:
        popped = list(pool.map(lambda _: Transcript(One(store), "s", CODEC).pop(), range(20)))
    assert sorted(int(item["says"]) for item in popped) == list(range(20))


def test_a_bad_item_stores_nothing(store, transcript):
    with pytest.raises(InvalidInput, match="not JSON"):
        transcript.append([said("a"), said("b", extra=object())])
    assert store.head() == 0


def test_merge_tells_calls_without_text_apart(transcript):
    turns = [[said("", "assistant", call=call), said("", approves=call), said("done", "tool")] for call in "ab"]
    for turn in (*turns, turns[1]):
        transcript.merge(turn)
    assert transcript.items() == [*turns[0], *turns[1]]


@pytest.mark.parametrize("gone", [[0], [1], [2, 3], [0, 1, 2, 3]])
@pytest.mark.parametrize("verb", ["erase", "delete"])
def test_a_copy_from_another_process_brings_nothing_back(store, transcript, verb, gone):
    items = [said("a"), said("b", "assistant"), said("c"), said("d", "assistant")]
    transcript.append(items)
    memories = store.query()
    ids = [memories[place].id for place in gone]
    assert store.erase_where(ids=ids).count if verb == "erase" else all(store.delete(id=id) for id in ids)
    Transcript(One(store), "s", CODEC).replace([*items, said("new")])
    assert transcript.items() == [*(item for place, item in enumerate(items) if place not in gone), said("new")]


def test_a_copy_that_may_end_in_an_erased_message_is_refused(store, transcript):
    transcript.append([said("a"), said("secret")])
    store.erase_where({"value": "secret"})
    with pytest.raises(InvalidInput, match="read the history from the store"):
        Transcript(One(store), "s", CODEC).replace([said("a"), said("secret")])
    assert transcript.items() == [said("a")]


@pytest.mark.parametrize("reads", [True, False])
def test_merge_keeps_a_repeated_turn(transcript, reads):
    turn = [said("yes"), said("Done.", "assistant")]
    turns = [turn if reads else [said("Delete it"), said("Sure?", "assistant")], turn, turn]
    for each in turns:
        if reads:
            transcript.items()
        transcript.merge(each)
    assert transcript.items() == [item for each in turns for item in each]


def test_another_session_cannot_hide_a_message(store, transcript):
    transcript.append([said("a")])
    store.put("default", f"{transcript._notes}hidden/x", [store.query()[0].id], {"session_id": "t"}, kind="state")
    assert transcript.items() == [said("a")]


def test_what_follows_a_read_is_new_even_after_an_erasure(store, transcript):
    transcript.append([said("a"), said("secret")])
    store.erase_where({"value": "secret"})
    other = Transcript(One(store), "s", CODEC)
    other.replace([*other.items(), said("new")])
    assert transcript.items() == [said("a"), said("new")]


def test_a_rewrite_can_insert_and_put_back(store, transcript):
    transcript.append([said("a"), said("c")])
    for texts in ("abc", "abac", "xabc", "xac", "xabc", "", "xabc"):
        transcript.replace(map(said, texts))
        assert transcript.items() == list(map(said, texts))


def test_only_what_is_shown_is_recorded(store):
    store.add_messages([{"role": "user", "content": "The dog barks"}] * 20, session_id="t", mode="append")
    fact = store.remember("The dog is called Biscuit")
    vet = One(store, acting_as="vet")
    transcript, (_, search, correct, _) = Transcript(vet, "s", CODEC), memory_tools(vet)
    for _ in range(2):
        transcript.merge([said("a"), said("b", "assistant")])
    transcript.replace([said("a"), said("c"), said("d")])
    transcript.pop()
    correct(fact.id, "The dog is called Rex")
    assert list(reads(store, "vet")) == []
    transcript.items(1)
    assert search("dog").count("- [id") == 2
    assert sorted(len(reading.shown) for reading in reads(store, "vet")) == [1, 2]


def test_a_copy_from_another_process_keeps_a_correction_and_new_instructions(store, transcript):
    items = [said("a"), said("wrong", "assistant"), said("secret"), said("d", "assistant")]
    transcript.append(items)
    _, wrong, secret, _ = store.query()
    One(store).correct(wrong, "right")
    store.erase(id=secret.id)
    Transcript(One(store), "s", CODEC).replace([said("rules", "system"), *items])
    assert [item["says"] for item in transcript.items()] == ["rules", "a", "right", "d"]


def test_a_corrected_message_stays_in_its_own_transcript_alone(store, transcript):
    colleague, other = Transcript(One(store), "s", CODEC, "critic"), Transcript(Two(store), "s", CODEC)
    transcript.append([said("rules", "system"), said("wrong")])
    rules, wrong = store.query()
    store.correct(rules, "new rules")
    Two(store).correct(wrong, "right")
    assert transcript.items() == [said("new rules", "system"), said("right")]
    assert (colleague.items(), other.items()) == ([], [said("right")])
    transcript.clear()
    other.clear()
    assert (transcript.items(), other.items(), store.count(kinds=["episodic"])) == ([], [], 2)


def test_a_correction_never_hands_a_native_form_to_another_framework(store, transcript):
    transcript.append([said("same", only_for="one")])
    Two(store).correct(store.query()[0], "same")
    assert Transcript(Two(store), "s", CODEC).items() == [said("same")]
    assert transcript.items() == [said("same", only_for="one")]
