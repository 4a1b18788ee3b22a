"""An agent's turn and a session's history, beside the frameworks' own SQLite storage. The model answers at once."""

import asyncio
import gc
import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import httpx
from agents import SQLiteSession
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from memory_interop import MemoryStore
from memory_interop.adapters import LangGraphAdapter, OpenAIAgentsAdapter
from memory_interop.server.access import Access

from . import datasets
from .http import running
from .measuring import RATIO_HEADERS, Ratio, print_table

os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1")

LENGTHS = (10, 50, 200)  # turns
ITEMS = 10_000
_TIMED = 20  # turns around each length


def run(data: Path, work: Path) -> None:
    texts = [message["content"] for each in datasets.locomo(data) for message in each.messages]
    with tempfile.TemporaryDirectory(dir=work) as folder:
        scratch = Path(folder)
        parts = (_turns(texts, scratch, False), _turns(texts, scratch, True), _items(texts, scratch))
        print_table(RATIO_HEADERS, (ratio.row() for part in parts for ratio in part))
        print_table(("A remote LangGraph turn", "HTTP requests", "Target", ""), _requests(texts, scratch))


class _Model(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> Any:
        return self


def agent_turns(texts: list[str], has_tool: bool, **options: Any) -> Callable[[], object]:
    """Returns what takes the next turn of one thread."""

    def look_up(topic: str) -> str:
        """Looks up a topic."""
        return next(results)

    def replies() -> Iterator[AIMessage]:
        for number, text in zip(count(), cycle(texts[1::3])):
            if has_tool:
                yield AIMessage("", tool_calls=[{"name": "look_up", "args": {"topic": "it"}, "id": f"call_{number}"}])
            yield AIMessage(text)

    prompts, results = cycle(texts[::3]), cycle(texts[2::3])
    agent = create_agent(_Model(messages=replies()), [look_up], **options)
    return lambda: agent.invoke({"messages": [("user", next(prompts))]}, {"configurable": {"thread_id": "thread"}})


def _processor_time(work: Callable[[], object]) -> float:
    """In milliseconds, of all threads."""
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def _turns(texts: list[str], scratch: Path, has_tool: bool) -> Iterator[Ratio]:
    kind = "a LangGraph turn with a tool call" if has_tool else "a LangGraph turn"
    with (
        MemoryStore(scratch / f"turns-{has_tool}.db", embedder="none") as store,
        closing(sqlite3.connect(scratch / f"saver-{has_tool}.db", check_same_thread=False)) as connection,
    ):
        savers = LangGraphAdapter(store).checkpointer(), SqliteSaver(connection)
        agents = [agent_turns(texts, has_tool, checkpointer=saver) for saver in savers]
        rounds = [list(map(_processor_time, agents)) for _ in range(LENGTHS[-1] + _TIMED // 2)]
    times = [list(map(statistics.median, zip(*rounds[n - _TIMED // 2 :][:_TIMED], strict=True))) for n in LENGTHS]
    for length, (ours, theirs) in zip(LENGTHS, times, strict=True):
        yield Ratio(f"processor time of {kind}, after {length}", "`SqliteSaver`", ours, theirs, 1.2)
    growth = (max(last - first, 0.01) for first, last in zip(times[0], times[-1], strict=True))
    yield Ratio(f"its growth from {LENGTHS[0]} to {LENGTHS[-1]}", "`SqliteSaver`'s", *growth, 1)


def _items(texts: list[str], scratch: Path) -> Iterator[Ratio]:
    def item(number: int, text: str) -> Any:
        if number % 2 == 0:
            return {"role": "user", "content": text}
        parts = [{"type": "output_text", "text": text, "annotations": []}]
        return {"id": f"msg_{number}", "type": "message", "role": "assistant", "status": "completed", "content": parts}

    def read(session: Any) -> float:
        gc.collect()  # or one side pays for the other's garbage
        return _processor_time(lambda: asyncio.run(session.get_items()))

    open_store = partial(MemoryStore, scratch / "items.db", embedder="none")
    with open_store() as store, closing(SQLiteSession("chat", scratch / "items-sdk.db")) as theirs:
        ours, rounds = OpenAIAgentsAdapter(store).session("chat"), []
        items = [item(number, text) for number, text in zip(range(ITEMS), cycle(texts))]
        for session in (ours, theirs):
            asyncio.run(session.add_items(items))
        for number in range(7):
            for session in (ours, theirs):  # a turn between two reads
                asyncio.run(session.add_items([item(ITEMS + 2 * number + n, texts[2 * number + n]) for n in (0, 1)]))
            with open_store() as new:
                rounds.append([read(each) for each in (OpenAIAgentsAdapter(new).session("chat"), ours, theirs)])
    first, later, other = map(statistics.median, zip(*rounds, strict=True))
    yield Ratio(f"`get_items` of {ITEMS:,}, after a turn", "`SQLiteSession`", later, other, 2)
    yield Ratio(f"`get_items` of {ITEMS:,}, a store's first", "`SQLiteSession`", first, other, 2)


def _requests(texts: list[str], scratch: Path) -> Iterator[list[str]]:
    """The most in any of a thread's turns."""
    with MemoryStore(location := str(scratch / "served.db"), embedder="none") as store:
        token = Access(store).create_token("*:admin").secret
    sent, send = [], httpx.Client.send
    httpx.Client.send = lambda *args, **options: sent.append(1) or send(*args, **options)
    try:
        with running(location) as port, MemoryStore(f"http://127.0.0.1:{port}", token=token) as remote:
            for number, (name, has_tool, has_middleware) in enumerate(
                [
                    ("the checkpointer", False, False),
                    ("with a tool call", True, False),
                    ("with the middleware", False, True),
                ]
            ):
                adapter, counts = LangGraphAdapter(remote.space(f"user-{number}")), []
                adapter.remember(texts[0])  # for the middleware to recall
                middleware = [adapter.middleware()] if has_middleware else []
                turn = agent_turns(texts, has_tool, checkpointer=adapter.checkpointer(), middleware=middleware)
                for _ in range(LENGTHS[0]):
                    sent.clear()
                    turn()
                    counts.append(len(sent))
                verdict = ["", ""] if number else ["at most 6", "met" if max(counts) <= 6 else "MISSED"]
                yield [name, str(max(counts)), *verdict]
    finally:
        httpx.Client.send = send
