"""A session that was read before gives what a new process would read."""

import pytest

from memory_interop.adapters import OpenAIAgentsAdapter
from memory_interop.adapters.common import caches, history


def items(*texts):
    return [{"role": "user", "content": [{"type": "input_text", "text": text}]} for text in texts]


def session_on(store, id="s"):
    return OpenAIAgentsAdapter(store).session(id)


def heard(store, text, **options):
    return store.add_messages([{"role": "user", "content": text}], session_id="s", mode="append", **options)


CHANGES = {
    "added": lambda store, first: heard(store, "from elsewhere"),
    "corrected": lambda store, first: store.correct(first, "corrected"),
    "deleted": lambda store, first: store.delete(id=first.id),
    "moved": lambda store, first: store.put(first.agent_id, first.key, "moved", {"session_id": "other"}),
    "emptied": lambda store, first: store.put(first.agent_id, first.key, "no role", {"session_id": "s"}),
    "erased": lambda store, first: store.erase(id=first.id),
    "redacted": lambda store, first: store.redact("one"),
    "expiring": lambda store, first: store.touch(id=first.id, ttl=60),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
async def test_another_process_changes_a_message(store, open_store, clock, change):
    await session_on(store).add_items(items("one", "two"))
    before, other = await session_on(store).get_items(), open_store()
    first = other.query(kinds=["episodic"])[0]
    change(other, first)
    await session_on(store).get_items()
    clock.advance(61)
    assert await session_on(store).get_items() == await session_on(other).get_items() != before
    other.put(first.agent_id, first.key, first.value, first.context, kind="episodic")
    assert await session_on(store).get_items() == await session_on(open_store()).get_items()


async def test_a_later_read_lists_no_message_again_and_shares_no_item(store, monkeypatch):
    await session_on(store).add_items(items("one", "two"))
    (await session_on(store).get_items())[0]["content"][0]["text"] = "changed by the caller"
    await session_on(store).add_items(items("three"))
    query, listed = store.engine.query, []
    monkeypatch.setattr(store.engine, "query", lambda *args: listed.append(query(*args)) or listed[-1])
    assert await session_on(store).get_items() == items("one", "two", "three")
    assert not any(listed)


async def test_sessions_that_were_read_longest_ago_are_forgotten(store, monkeypatch):
    monkeypatch.setattr(caches, "MOST_BYTES", 8000)
    for id in "abcde":
        await session_on(store, id).add_items(items(id))
        assert (await session_on(store, id).get_items())[0] == items(id)[0]
    assert [key[1] for key in history._shelves[store.engine].histories] == ["d", "e"]
