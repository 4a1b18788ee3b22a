from uuid import uuid4

from google.adk import Agent, Runner
from google.adk.apps import App
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.sessions import InMemorySessionService
from google.genai import types

from memory_interop.adapters import ADKAdapter


class Scripted(BaseLlm):
    """Makes each of `calls`, a tool's name and its arguments, and then answers. `sent` is its last call's contents."""

    model: str = "scripted"
    calls: list = []  # noqa: RUF012
    sent: str = ""
    all_sent: list = []  # noqa: RUF012

    async def generate_content_async(self, llm_request, stream=False):
        self.sent = "\n".join(content.model_dump_json(exclude_none=True) for content in llm_request.contents)
        self.all_sent.append(self.sent)
        part = types.Part(text="Noted.")
        if self.calls:
            name, arguments = self.calls.pop(0)
            part = types.Part.from_function_call(name=name, args=arguments)
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


def runner_of(service, model=None, app_name="app", **agent):
    return Runner(
        app_name=app_name,
        agent=Agent(name="helper", model=model or Scripted(), **agent),
        session_service=InMemorySessionService(),
        memory_service=service,
        auto_create_session=True,
    )


async def say(runner, user_id, text, session_id=None):
    message = types.Content(role="user", parts=[types.Part(text=text)])
    run = runner.run_async(user_id=user_id, session_id=session_id or uuid4().hex, new_message=message)
    return [event async for event in run]


async def converse(store, user_id, *turns):
    model, session_id = Scripted(), uuid4().hex
    agent = Agent(name="helper", model=model, tools=ADKAdapter(store).tools())
    runner = Runner(
        app=App(name="app", root_agent=agent, plugins=[ADKAdapter(store).plugin()]),
        session_service=InMemorySessionService(),
        auto_create_session=True,
    )
    for text, *model.calls in turns:
        await say(runner, user_id, text, session_id)
    return model.all_sent


async def write(store, user_id, fact):
    await say(runner_of(ADKAdapter(store).memory_service(), after_agent_callback=ADKAdapter.save_turn), user_id, fact)


def docs_names():
    return {"model": Scripted()}
