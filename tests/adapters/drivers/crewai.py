import json
import re

from crewai import Agent, BaseLLM, Crew, Task

from memory_interop.adapters import CrewAIAdapter


class ScriptedLLM(BaseLLM):
    """Gives `replies` to the agent and then "Noted.", and answers the memory's own questions by rule."""

    replies: list = []  # noqa: RUF012
    extracted: list = []  # noqa: RUF012
    consolidate: object = None  # from the ids that it is shown to a plan
    sent: list = []  # noqa: RUF012

    def __init__(self, **script):
        super().__init__(model="scripted", **script)

    def supports_function_calling(self):
        return False

    def call(self, messages, *args, **kwargs):
        prompt = "\n".join(message["content"] for message in messages)
        if "Extract memory statements" in prompt:
            return json.dumps({"memories": self.extracted})
        if "Content to store:" in prompt:
            return json.dumps({"suggested_scope": "/facts", "categories": ["fact"], "importance": 0.7})
        self.sent.append(prompt)
        if "consolidation plan" in prompt:
            ids = re.findall(r"id=(\S+)", prompt)
            return json.dumps(self.consolidate(ids) if self.consolidate else {"insert_new": True})
        return self.replies.pop(0) if self.replies else "Final Answer: Noted."


def make_crew(memory, llm, description, role="Researcher"):
    agent = Agent(role=role, goal="Help", backstory="Careful", llm=llm)
    return Crew(
        agents=[agent], tasks=[Task(description=description, expected_output="Text", agent=agent)], memory=memory
    )


def converse(store, user_id, *turns):
    llm = ScriptedLLM()
    memory = CrewAIAdapter(store.space(user_id)).memory(llm=llm)
    for (text,) in turns:
        make_crew(memory, llm, text).kickoff()
    return llm.sent


def write(store, user_id, fact):
    llm = ScriptedLLM(extracted=[fact])
    make_crew(CrewAIAdapter(store.space(user_id)).memory(llm=llm), llm, fact).kickoff()


def docs_names():
    return {"llm": ScriptedLLM(extracted=["Alice prefers trains."])}
