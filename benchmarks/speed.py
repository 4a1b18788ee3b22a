"""Each figure is a ratio to something measured in the same run, on the same text, with full durability."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
from huggingface_hub import constants

from memory_interop import MemoryStore
from memory_interop.recall.embedders.onnx import OnnxEmbedder
from memory_interop.transfer import import_file

from . import datasets
from .corpus import Corpus
from .measuring import RATIO_HEADERS, Ratio, medians, print_table
from .peers import Mem0, langgraph_store, spoken

LARGE = 100_000


def run(data: Path, work: Path) -> None:
    corpus = Corpus(data, work)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        scratch = Path(folder)
        parts = (
            _put_and_get(corpus, scratch),
            _large_space(corpus, work, scratch),
            _conversation(data, work, scratch),
            _cold_start(corpus),
            _hook(corpus, scratch),
        )
        print_table(RATIO_HEADERS, (ratio.row() for part in parts for ratio in part))


def _bare_commit(path: Path, texts: list[str]) -> Callable[[int], object]:
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (key TEXT PRIMARY KEY, value TEXT)"
    )
    return lambda n: connection.execute("INSERT INTO t VALUES (?, ?)", (f"key-{n}", texts[n]))


def _put_and_get(corpus: Corpus, scratch: Path) -> Iterator[Ratio]:
    texts = [message["content"] for message in islice(corpus.messages(), 4000)]
    ours, theirs = MemoryStore(scratch / "put.db"), langgraph_store(scratch / "put-langgraph.db")
    put, bare, their_put = medians(
        3000,
        lambda n: ours.put("agent", f"key-{n}", {"text": texts[n]}),
        _bare_commit(scratch / "put-bare.db", texts),
        lambda n: theirs.put(("agent",), f"key-{n}", {"text": texts[n]}),
        burst=100,
    )
    yield Ratio("one `put`", "a bare insert and commit", put, bare, 2)
    yield Ratio("one `put`", "`SqliteStore.put`", put, their_put, 1 / 2)
    gets = medians(
        3000, lambda n: ours.get("agent", f"key-{n}"), lambda n: theirs.get(("agent",), f"key-{n}"), burst=100
    )
    ours.close()  # or its background would embed beside the next parts
    yield Ratio("one `get`", "`SqliteStore.get`", *gets, 1)


def _large_space(corpus: Corpus, work: Path, scratch: Path) -> Iterator[Ratio]:
    store = MemoryStore(shutil.copy(corpus.store(LARGE), scratch), embedder=corpus)
    texts = [spoken(message) for message in islice(corpus.messages(), LARGE)]
    vectors, queries = corpus.embed(texts), corpus.embed(corpus.questions)

    def search(n: int) -> object:
        return store.search(corpus.question(n))

    plain, past, filtered = medians(
        len(queries),
        search,
        lambda n: store.search(corpus.question(n), as_of=LARGE - 100),
        lambda n: store.search(corpus.question(n), filter={"context.topic": n % 10}),
        burst=10,
    )
    # Apart from the others, as NumPy's threads spin for a while after a scan and slow whatever comes next.
    scans = medians(
        len(queries), search, lambda n: np.argpartition(vectors @ queries[n % len(queries)], -10)[-10:], burst=95
    )
    yield Ratio("hybrid search of 100,000", "a NumPy float32 scan", *scans, 0.75)
    yield Ratio("the same with `as_of`", "the plain search", past, plain, 1.25)
    yield Ratio("the same with a filter", "the plain search", filtered, plain, 1.5)

    theirs = _filled_langgraph(corpus, texts, work)
    searches = medians(20, search, lambda n: theirs.search(("agent",), query=corpus.question(n)), burst=5)
    yield Ratio("hybrid search of 100,000", "`SqliteStore.search`", *searches, 1 / 30)

    def write(n: int) -> None:
        store.add_messages(
            [{"role": "user", "name": corpus.speakers[0], "content": corpus.sentences[n]}], session_id="new"
        )

    _, after_write, warm = medians(len(queries), write, search, search)
    yield Ratio("a search right after a write", "a warm search", after_write, warm, 2)

    victims = [memory.id for memory in store.query(limit=LARGE // 2)[::512]]
    erasures = medians(
        90, lambda n: store.erase(id=victims[n]), _bare_commit(scratch / "erase-bare.db", texts), burst=5
    )
    yield Ratio("erasing one of 100,000", "a bare insert and commit", *erasures, 25)


def _filled_langgraph(corpus: Corpus, texts: list[str], work: Path) -> object:
    from langgraph.store.base import PutOp

    store = langgraph_store(work / "langgraph.db", corpus)
    for start in range(0, len(texts), 100):
        if store.get(("agent",), f"key-{start + 99}") is None:
            store.batch([PutOp(("agent",), f"key-{n}", {"text": texts[n]}) for n in range(start, start + 100)])
    return store


def _conversation(data: Path, work: Path, scratch: Path) -> Iterator[Ratio]:
    conversation, embedder = datasets.locomo(data)[0], OnnxEmbedder.default()
    lines = [
        {**message, "session_id": name} for name, messages in conversation.sessions.items() for message in messages
    ]
    (file := scratch / "conversation.jsonl").write_text("\n".join(map(json.dumps, lines)))

    def imported(n: int) -> None:
        with MemoryStore(scratch / f"import-{n}.db") as store:
            import_file(store, file)
            store.reindex()

    times = medians(15, imported, lambda _: embedder.embed([spoken(message) for message in lines]))
    yield Ratio(f"importing and embedding {len(lines)} messages", "the bare embedder", *times, 1 / 0.85)

    questions = [question for question, _ in conversation.questions]
    with MemoryStore(scratch / "import-0.db") as ours, closing(Mem0(conversation, embedder, work)) as theirs:
        searches = medians(140, lambda n: ours.search(questions[n]), lambda n: theirs.search(questions[n]), burst=10)
    yield Ratio("search of a conversation, embedding included", "mem0", *searches, 1 / 5)


def _cold_start(corpus: Corpus) -> Iterator[Ratio]:
    def command(path: Path) -> Callable[[int], object]:
        start = [sys.executable, "-m", "memory_interop", "--location", str(path), "search", "--json"]
        return lambda n: subprocess.run([*start, corpus.question(n)], check=True, capture_output=True)

    times = medians(9, command(corpus.store(LARGE)), command(corpus.store(100)))
    yield Ratio("`memory-interop search` from cold, 100,000", "the same on 100", *times, 2)


def _hook(corpus: Corpus, scratch: Path) -> Iterator[Ratio]:
    """The project has the 100,000, and the user's own space a few facts. Each prompt opens a session."""
    (scratch / ".git").mkdir()
    (scratch / ".git/config").write_text('[remote "origin"]\nurl = git@example.org:shop\n')
    path = shutil.copy(corpus.store(LARGE, first="default/example.org/shop"), scratch / "hook.db")
    with MemoryStore(path) as store:
        store.put_many({"agent_id": "default", "key": str(n), "value": corpus.sentences[n]} for n in range(20))
        store.reindex()
    env = os.environ | {"HOME": str(scratch), "HF_HOME": constants.HF_HOME, "MEMORY_INTEROP_LOCATION": str(path)}

    def command(*arguments: str, **event: str) -> bytes:
        start, data = [sys.executable, "-m", "memory_interop", *arguments], json.dumps(event).encode()
        done = subprocess.run(start, input=data, cwd=scratch, env=env, check=True, capture_output=True)
        assert not done.stderr, done.stderr
        return done.stdout

    answers = []

    def prompt(n: int) -> None:
        event = {"hook_event_name": "UserPromptSubmit", "session_id": f"hook-{n}", "prompt": corpus.question(n)}
        answers.append(command("hook", "claude-code", **event))

    times = medians(15, prompt, lambda n: command("search", corpus.question(n + 50), "--space", ".", "--json"))
    assert any(answers), "The hook recalled nothing for any prompt."
    yield Ratio("a prompt's hook, 100,000", "`memory-interop search` from cold", *times, 1.2)
