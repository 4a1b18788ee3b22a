"""Real LlamaIndex agents, with a scripted model."""

import asyncio
import copy

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ChatMessage, ImageBlock, TextBlock, ThinkingBlock, ToolCallBlock
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.memory import Memory
from llama_index.core.storage.chat_store.base_db import MessageStatus
from llama_index.core.storage.chat_store.sql import SQLAlchemyChatStore

from memory_interop.adapters import LangGraphAdapter, LlamaIndexAdapter
from tests.adapters.drivers.llamaindex import scripted_llm

pytestmark = pytest.mark.usefixtures("off_the_loop")

FACT = "The dog is called Biscuit."


@pytest.fixture
def adapter(store):
    return LlamaIndexAdapter(store)


def converse(memory, *prompts, calls=(), tools=None):
    sent = []

    async def run():
        agent = FunctionAgent(llm=scripted_llm(sent, *calls), tools=tools)
        for prompt in prompts:
            await agent.run(prompt, memory=memory)

    asyncio.run(run())
    return sent


def said(store):
    return [memory.text for memory in store.query(kinds=["episodic"])]


@pytest.mark.parametrize("with_chat_store", [True, False])
def test_every_turn_is_captured_once_and_recall_does_not_pile_up(store, adapter, with_chat_store):
    LangGraphAdapter(store).remember(FACT)
    memory = (
        adapter.memory("s", profile_tokens=0)
        if with_chat_store
        else Memory.from_defaults("s", memory_blocks=[adapter.memory_block()])
    )
    sent = converse(memory, "What is the dog called?", "What is the dog called?", "I live in Oslo.")
    assert [prompt.count(f"- {FACT}") for prompt in sent[:2]] == [1, 1]
    assert "- user: " not in "".join(sent)
    assert said(store) == ["What is the dog called?", "Noted."] * 2 + ["I live in Oslo.", "Noted."]
    assert store.head() == 7
    assert "- user: I live in Oslo." in converse(adapter.memory("t"), "Who can live in Oslo?")[0]


@pytest.mark.parametrize("with_chat_store", [True, False])
def test_what_overflows_is_recalled_and_not_stored_twice(store, adapter, with_chat_store):
    chat_store = adapter.chat_store() if with_chat_store else None
    memory = Memory.from_defaults(
        "s", memory_blocks=[adapter.memory_block()], chat_store=chat_store, token_limit=60, token_flush_size=10
    )
    prompts = [FACT, *(f"Filler number {number} of this rather long talk." for number in range(6)), "The dog?"]
    sent = converse(memory, *prompts)
    assert FACT not in [message.content for message in memory.get_all(MessageStatus.ACTIVE)]
    assert f"user: {FACT}" in sent[-1]
    assert said(store) == [text for prompt in prompts for text in (prompt, "Noted.")]


def test_messages_return_without_loss(adapter):
    messages = [
        ChatMessage(role="user", blocks=[TextBlock(text="Look"), ImageBlock(image=b"\x89PNG\r\n\x1a\n\0")]),
        ChatMessage(
            role="assistant",
            blocks=[ThinkingBlock(content="Hm"), ToolCallBlock(tool_call_id="c", tool_name="f", tool_kwargs={"a": 1})],
        ),
        ChatMessage(role="tool", content="42", additional_kwargs={"tool_call_id": "c"}),
        ChatMessage(role="model", content=None),
    ]
    adapter.memory("s").put_messages(messages)
    assert adapter.memory("s").get_all() == copy.deepcopy(adapter.memory("s")).get_all() == messages


def test_the_chat_store_answers_as_the_stock_one(adapter):
    def batch(letters):
        return [ChatMessage(content=letter) for letter in letters]

    steps = [
        ("add_messages", "s", batch("abcde")),
        ("add_message", "t", *batch("z")),
        ("archive_oldest_messages", "s", 2),
        ("add_messages", "s", batch("fg"), MessageStatus.ARCHIVED),
        ("get_messages", "s", None, 3, 1),
        ("delete_oldest_messages", "s", 1),
        ("archive_oldest_messages", "s", 0),
        ("delete_messages", "s", MessageStatus.ARCHIVED),
        ("set_messages", "s", batch("dex"), MessageStatus.ARCHIVED),
        ("set_messages", "s", batch("dey")),
        ("archive_oldest_messages", "s", 9),
        ("delete_messages", "s"),
    ]

    async def play(chat_store):
        seen = []
        for method, *arguments in steps:
            seen.append(await getattr(chat_store, method)(*arguments))
            for status in (None, *MessageStatus):
                seen += [await chat_store.get_messages("s", status), await chat_store.count_messages("s", status)]
            seen.append(sorted(await chat_store.get_keys()))
        return seen

    assert asyncio.run(play(adapter.chat_store())) == asyncio.run(play(SQLAlchemyChatStore(table_name="stock")))


def test_a_message_is_deleted_by_its_index(adapter):
    memory = adapter.memory("s", chat_history=[ChatMessage(content=letter) for letter in "abc"])
    deleted = [asyncio.run(memory.sql_store.delete_message("s", index)) for index in (1, 5, -1)]
    assert [message and message.content for message in deleted] == ["b", None, "c"]
    assert [message.content for message in memory.get_all()] == ["a"]


@pytest.mark.parametrize("insert_method", ["user", "system"])
def test_setting_what_was_got_adds_nothing(store, adapter, insert_method):
    store.remember(FACT)
    memory = adapter.memory("s", insert_method=insert_method)
    converse(memory, "What is the dog called?")
    head, got = store.head(), memory.get()
    assert FACT in str(got)
    memory.set(got)
    assert store.head() == head


def test_reset_takes_only_its_session_and_keeps_history(store, adapter):
    converse(adapter.memory("t"), "other")
    LangGraphAdapter(store).add_messages([{"role": "user", "content": "theirs"}], session_id="s")
    memory = adapter.memory("s")
    assert "theirs" in converse(memory, "mine")[0]
    memory.reset()
    assert memory.get_all() == []
    assert said(store) == ["other", "Noted.", "theirs"]
    assert store.count(as_of=5) == 5


def test_the_tools_work_and_their_results_are_not_stored_again(store, adapter):
    fact = store.remember(FACT)
    calls = [("search_memory", {"query": "dog"}), ("remember", {"text": "Ada has a cat."})]
    assert FACT in converse(adapter.memory("s"), "Hello", calls=calls, tools=adapter.tools())[1]
    store.erase(id=fact.id)
    assert [m.value for m in store.query(kinds=["semantic"])] == ["Ada has a cat."]
    assert "Biscuit" not in repr(list(store.replay()))


def test_a_chat_engine_takes_it_too(store, adapter):
    store.remember(FACT)
    sent = []
    SimpleChatEngine.from_defaults(llm=scripted_llm(sent), memory=adapter.memory("s")).chat("What is the dog called?")
    assert FACT in sent[0]
    assert said(store) == ["What is the dog called?", "Noted."]


def test_what_others_said_in_the_session_is_not_captured_again(store, adapter):
    theirs = [{"role": "user", "name": "Ada", "content": "Hi"}, {"role": "assistant", "name": "bot", "content": "Yes?"}]
    LangGraphAdapter(store).add_messages(theirs, session_id="s")
    assert [message.content for message in adapter.memory("s").get("And now?")] == ["Hi", "Yes?"]
    assert store.head() == 2


def test_a_resent_chat_history_does_not_bring_back_an_erased_message(store, adapter):
    converse(adapter.memory("s"), FACT, "I live in Oslo.")
    history = asyncio.run(adapter.chat_store().get_messages("s"))
    store.erase(id=store.query()[0].id)
    before, sent = said(store), []

    async def run():
        await FunctionAgent(llm=scripted_llm(sent)).run("Hello", chat_history=history, memory=adapter.memory("s"))

    asyncio.run(run())
    assert said(store)[:-1] == [*before, "Hello"]
    assert FACT not in repr([sent, *store.replay()])
