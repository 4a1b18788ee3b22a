"""LangChain's agent."""

from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langmem import create_manage_memory_tool, create_search_memory_tool

from memory_interop.adapters import LangGraphAdapter

NAMESPACE = ("memories", "{user_id}")


class ScriptedModel(GenericFakeChatModel):
    sent: list = []  # noqa: RUF012  (pydantic copies it)

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        self.sent.append(messages)
        return super()._generate(messages, *args, **options)


def scripted(*replies):
    return ScriptedModel(messages=iter(replies))


def call(tool, **arguments):
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid4().hex}])


def run(store, user_id, text, *replies):
    """With LangMem's tools, on the adapter's store and checkpointer. Returns all that the model was sent."""
    adapter, model = LangGraphAdapter(store), scripted(*replies)
    agent = create_agent(
        model,
        [create_manage_memory_tool(NAMESPACE), create_search_memory_tool(NAMESPACE)],
        store=adapter.base_store(("memories", "{space}")),
        checkpointer=adapter.checkpointer(space_key="user_id"),
    )
    agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": uuid4().hex, "user_id": user_id}})
    return "\n".join(message.text for messages in model.sent for message in messages)


def converse(store, user_id, *turns):
    model = scripted(*(reply for _, *calls in turns for reply in (*(call(n, **given) for n, given in calls), "Noted.")))
    middleware = LangGraphAdapter(store).middleware(space_key="user_id")
    agent = create_agent(model, LangGraphAdapter(store).tools(), middleware=[middleware], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": uuid4().hex}}
    for text, *_ in turns:
        agent.invoke({"messages": [("user", text)]}, config, context={"user_id": user_id})
    return ["\n".join(message.text for message in messages) for messages in model.sent]


def write(store, user_id, fact):
    run(store, user_id, fact, call("manage_memory", content=fact), "Noted.")


def read(store, user_id, question):
    return run(store, user_id, question, call("search_memory", query=question), "Noted.")


def docs_names():
    return {"model": scripted(*["Noted."] * 9)}
