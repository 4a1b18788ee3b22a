"""LangGraph's middleware, and whose space its tools use."""

from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware, SummarizationMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from memory_interop import InvalidInput
from memory_interop.adapters import LangGraphAdapter
from tests.adapters.drivers.langgraph import call, scripted

FACT = "Ann takes sertraline daily"


@pytest.fixture
def adapter(store):
    store.space("ann").remember(FACT)
    return LangGraphAdapter(store)


def say(text):
    return {"messages": [("user", text)]}


def config(user=None, thread="t"):
    return {"configurable": {"thread_id": thread, "user_id": user}}


def sent(model):
    return "\n".join(message.text for message in model.sent[-1])


def texts(store):
    return [memory.text for memory in store.query(kinds=["episodic"])]


@pytest.mark.parametrize("ours", [True, False])
async def test_an_async_agent_stores_each_message_once(adapter, open_store, ours, off_the_loop):
    saver = LangGraphAdapter(open_store()).checkpointer("user_id") if ours else InMemorySaver()
    model = scripted(call("search_memory", query="zebra"), "One.", "Two.")
    agent = create_agent(model, adapter.tools(), middleware=[adapter.middleware("user_id")], checkpointer=saver)
    for text in ("What does Ann take?", "Daily?"):
        result = await agent.ainvoke(say(text), config("ann"))
    assert FACT in sent(model)
    assert FACT not in repr(result)
    stored = await adapter.space("ann").aio.query(kinds=["episodic"])
    assert [memory.text for memory in stored] == ["What does Ann take?", "One.", "Daily?", "Two."]
    await saver.adelete_thread("t")
    assert await adapter.space("ann").aio.count(kinds=["episodic"]) == (0 if ours else 4)


def test_the_user_is_in_the_context_or_the_config_and_must_be_one(adapter):
    @dataclass
    class Context:
        user_id: str | None = None

    model = scripted("Ok.", "Ok.")
    agent = create_agent(model, middleware=[adapter.middleware("user_id")], context_schema=Context)
    agent.invoke(say("What does Ann take?"), context=Context("ann"))
    assert FACT in sent(model)
    agent.invoke(say("What does Ann take?"), config("bob"))
    assert FACT not in sent(model)
    with pytest.raises(InvalidInput, match="names no user"):
        agent.invoke(say("Hi"), context=Context())
    with pytest.raises(InvalidInput, match="two spaces"):
        agent.invoke(say("Hi"), config("bob"), context=Context("ann"))
    assert len(model.sent) == 2


@pytest.mark.parametrize("as_dicts", [True, False])
def test_with_no_thread_a_resent_history_continues_its_conversation(adapter, as_dicts):
    ann, history = adapter.space("ann"), []
    agent = create_agent(scripted("One.", "Two.", "Three."), middleware=[ann.middleware()])
    for text in ("Hi", "Yes"):
        history = agent.invoke({"messages": [*history, ("user", text)]})["messages"]
        history = [(each.type, each.text) for each in history] if as_dicts else history
    agent.invoke(say("Hi"))
    assert texts(ann) == ["Hi", "One.", "Yes", "Two.", "Hi", "Three."]
    sessions = [memory.context["session_id"] for memory in ann.query(kinds=["episodic"])]
    assert len(set(sessions[:4])) == 1
    assert sessions[4] != sessions[0]


def test_what_a_summary_replaced_is_recalled_and_the_summary_is_not_stored(adapter):
    model, ann = scripted(*["Ok."] * 3), adapter.space("ann")
    summary = SummarizationMiddleware(scripted("Small talk."), trigger=("messages", 5), keep=("messages", 1))
    agent = create_agent(model, middleware=[summary, ann.middleware(profile_tokens=0)], checkpointer=InMemorySaver())
    for text in ("The locker code is 4417", "Fine weather", "What is the locker code?"):
        agent.invoke(say(text), config())
    assert "4417" in model.sent[-1][-1].text
    assert sent(model).count("What is the locker code?") == 1
    assert "Small talk." not in repr(texts(ann))


def test_what_other_middleware_redacts_is_not_stored(adapter):
    redacting = PIIMiddleware("email", apply_to_output=True)
    agent = create_agent(scripted("Wrote to a@b.org"), middleware=[redacting, adapter.middleware()])
    agent.invoke(say("Write to a@b.org"))
    assert texts(adapter) == ["Write to [REDACTED_EMAIL]", "Wrote to [REDACTED_EMAIL]"]


def test_a_fact_that_is_erased_during_an_approval_is_not_sent_after_it(adapter):
    model = scripted(call("remember", text="Ann rows"), "Done.")
    middleware = [adapter.middleware("user_id"), HumanInTheLoopMiddleware({"remember": True})]
    agent = create_agent(model, adapter.tools(), middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke(say("What does Ann take?"), config("ann"))
    assert FACT in sent(model)
    adapter.space("ann").erase_where({"text": FACT})
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config("ann"))
    assert FACT not in sent(model)
    assert texts(adapter.space("ann")) == ["What does Ann take?", "Done."]


def test_a_subagent_has_the_users_memory_and_its_prompt_is_not_the_users(adapter):
    inner = scripted(call("search_memory", query="sertraline"), "Found.")
    helper = create_agent(inner, adapter.tools(), middleware=[adapter.middleware()])

    @tool
    def ask(question: str) -> str:
        """Asks a helper."""
        return helper.invoke(say(question))["messages"][-1].text

    outer = scripted(call("ask", question="I am a model"), "Done.")
    create_agent(outer, [ask], middleware=[adapter.middleware("user_id")]).invoke(say("Go"), config("ann"))
    assert FACT in inner.sent[-1][-1].text
    assert texts(adapter.space("ann")) == ["Go", "Done."]


def test_options_bound_the_profile_too(adapter):
    model, ann = scripted("Ok."), adapter.space("ann")
    create_agent(model, middleware=[ann.middleware(agent_ids=["other"], save=False)]).invoke(say("What does Ann take?"))
    assert (sent(model), texts(ann)) == ("What does Ann take?", [])
    with pytest.raises(InvalidInput):
        ann.middleware(profile_tokens=-1)


def search(user, tools, **graph):
    model = scripted(call("search_memory", query="sertraline"), "Ok.")
    create_agent(model, tools, **graph).invoke(say("Look"), config(user))
    return model.sent[-1][-1].text


def test_tools_follow_a_checkpointer_of_another_adapter(adapter, open_store):
    saver = LangGraphAdapter(open_store(space=None)).checkpointer("user_id")
    assert FACT in search("ann", adapter.tools(), checkpointer=saver)
    assert FACT not in search("bob", adapter.space("ann").tools(), checkpointer=saver)
    assert FACT in search("bob", adapter.space("ann").tools(fixed=True), checkpointer=saver)


def test_wiring_that_could_mix_users_is_refused(adapter):
    by_user = adapter.base_store(("memories", "{space}"))
    with pytest.raises(InvalidInput, match="space_key"):
        search("ann", adapter.tools(), store=by_user)
    assert FACT in search("ann", adapter.tools(space_key="user_id"), store=by_user)
    with pytest.raises(InvalidInput, match="names no user"):
        search(None, adapter.tools(space_key="user_id"))
    with pytest.raises(InvalidInput, match="could mix users"):
        search("bob", adapter.space("ann").tools(), checkpointer=adapter.space("bob").checkpointer())
    with pytest.raises(InvalidInput, match="same space_key"):
        search("ann", [], middleware=[adapter.middleware("user_id")], checkpointer=adapter.checkpointer())
