"""A LangGraph planner, a CrewAI researcher and an AutoGen writer that share nothing but one memory.

    pip install ".[langgraph,crewai,autogen]" autogen-ext
    python examples/research_pipeline.py [LOCATION]

It needs no key. The frameworks are real, and the models are stand-ins that can only use what their prompts hold.
"""

import asyncio
import json
import logging
import os
import re
import sys
from typing import TypedDict

# CrewAI reads these when it is imported, and would otherwise report to its makers.
os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false", CREWAI_DISABLE_VERSION_CHECK="true")

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.replay import ReplayChatCompletionClient
from crewai import Agent, BaseLLM, Crew, Task
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore

from memory_interop import MemoryStore
from memory_interop.adapters import AutoGenAdapter, CrewAIAdapter, LangGraphAdapter
from memory_interop.audit import knew, reads

# What the researcher can look up. The bridge is made up.
ARCHIVE = {
    "cost": "The cost of the Harbour Bridge was 48 million euros.",
    "length": "The length of the Harbour Bridge is 1,200 metres.",
    "colour": "The colour of the Harbour Bridge is red.",
}


class Planning(TypedDict):
    subject: str
    aspects: list[str]


def plan(store: MemoryStore) -> None:
    def write_plan(state: Planning, *, store: BaseStore) -> None:
        for aspect in state["aspects"]:
            store.put(("plan",), aspect, {"content": f"Plan: find the {aspect} of the {state['subject']}."})

    adapter = LangGraphAdapter(store, acting_as="planner")
    graph = StateGraph(Planning).add_node(write_plan).add_edge(START, "write_plan")
    graph.compile(store=adapter.base_store(agent_id="planner")).invoke(
        {"subject": "Harbour Bridge", "aspects": ["cost", "length"]}
    )


class ResearcherModel(BaseLLM):
    """Looks up each step of the plan that it is shown, and answers the questions that CrewAI's memory asks."""

    def supports_function_calling(self) -> bool:
        return False

    def call(self, messages, *args, **kwargs) -> str:
        prompt = "\n".join(message["content"] for message in messages)
        if "Extract memory statements" in prompt:
            return json.dumps({"memories": [fact for fact in ARCHIVE.values() if fact in prompt]})
        if "Content to store:" in prompt:
            return json.dumps({"suggested_scope": "/findings", "categories": ["finding"], "importance": 0.8})
        if "consolidation plan" in prompt:
            return json.dumps({"insert_new": True})
        return "Final Answer: " + " ".join(fact for name, fact in ARCHIVE.items() if f"find the {name}" in prompt)


def research(store: MemoryStore) -> None:
    logging.getLogger("crewai.llms.base_llm").setLevel(logging.ERROR)  # it warns that a stand-in has no tokenizer
    llm = ResearcherModel(model="stand-in")
    researcher = Agent(role="researcher", goal="Find facts", backstory="Works in the archive", llm=llm)
    task = Task(description="Follow the plan for the Harbour Bridge.", expected_output="Facts", agent=researcher)
    memory = CrewAIAdapter(store, acting_as="researcher").memory(llm=llm)
    Crew(agents=[researcher], tasks=[task], memory=memory).kickoff()


class WriterModel(ReplayChatCompletionClient):
    """Writes down the findings that it is shown."""

    async def create(self, messages, **options):
        findings = re.findall(
            r"(?m)^- (?:\w+: )?(The \w+ of .*)", "\n".join(str(message.content) for message in messages)
        )
        self.chat_completions.append(" ".join(sorted(findings)) or "I know nothing about it.")
        return await super().create(messages, **options)


def write(store: MemoryStore) -> str:
    memory = AutoGenAdapter(store, acting_as="writer").memory()
    writer = AssistantAgent("writer", WriterModel([]), system_message="Write a brief on the subject.", memory=[memory])
    return asyncio.run(writer.run(task="The Harbour Bridge")).messages[-1].to_text()


def print_timeline(store: MemoryStore) -> None:
    """Writes are the log's events. A read stands after the last event that it could see."""
    lines = {}
    for event in store.replay():
        via = event.source_framework or "Python"
        lines[event.position, False, f"{event.actor} wrote, via {via}: {event.text}"] = event.recorded_at
    for reading in reads(store):
        shown = ", ".join(map(str, sorted(version.position for version in reading.shown)))
        lines.setdefault((reading.position, True, f"{reading.agent_id} was shown {shown}"), reading.recorded_at)
    for (position, is_read, line), time in sorted(lines.items()):
        print(f"  {time:%H:%M:%S}  {'' if is_read else position:>2}  {line}")


def print_knowledge(store: MemoryStore, agent: str, position: int) -> None:
    print(f"\nWhat the {agent} knew at position {position}")
    latest = {memory.id: memory for memory in knew(store, agent, as_of=position)}
    for memory in sorted(latest.values(), key=lambda memory: memory.position):
        print(f"  {memory.text} (from the {memory.actor})")


def main(location: str) -> None:
    # Search by keywords alone needs no model download. Leave `embedder` out to search by meaning too.
    with MemoryStore(location, space="harbour-bridge", embedder="none") as store:
        plan(store)
        planned = store.head()
        research(store)
        print(f"First draft:  {write(store)}")
        drafted = store.head()

        [cost] = store.search("cost in euros", agent_ids=["researcher"], top_k=1)
        store.correct(cost, "The cost of the Harbour Bridge was 61 million euros.", actor="editor")
        print(f"Second draft: {write(store)}")

        print("\nWho wrote and read what")
        print_timeline(store)
        print_knowledge(store, "researcher", planned)
        print_knowledge(store, "writer", drafted)
        print_knowledge(store, "writer", store.head())


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else ":memory:")
