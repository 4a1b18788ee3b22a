"""Promises that only real processes can test."""

import json
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading

import pytest

from memory_interop import MemoryStore

PRELUDE = """
import sys
from memory_interop import MemoryStore
from memory_interop.testing import FakeEmbedder
location, name = sys.argv[1:]
"""


def start(location, name, code):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), location, str(name)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output


def test_eight_processes_on_a_new_file_lose_no_increment(location):
    code = """
        print("ready", flush=True)
        input()
        store = MemoryStore(location, embedder="none")
        for _ in range(200):
            store.put("all", "counter", 1, on_conflict=lambda current, incoming: current.value + incoming, actor=name)
    """
    writers = [start(location, number, code) for number in range(8)]
    assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 8
    for writer in writers:
        print(file=writer.stdin, flush=True)
    for writer in writers:
        finish(writer)
    with MemoryStore(location, embedder="none") as store:
        events = list(store.replay())
    assert [(event.position, event.version, event.value) for event in events] == [(n, n, n) for n in range(1, 1601)]
    assert [event.recorded_at for event in events] == sorted(event.recorded_at for event in events)


@pytest.mark.posix
def test_acknowledged_writes_survive_sigkill_and_batches_stay_whole(location, open_store):
    code = """
        store = MemoryStore(location, embedder=FakeEmbedder())
        for n in range(10**6):
            with store.batch() as batch:
                batch.put("left", f"{name}x{n}", f"marker{name}x{n}")
                batch.put("right", f"{name}x{n}", "the other half")
            print(f"{name}x{n}", flush=True)
            if n % 5 == 0:
                store.search("marker")
    """
    chance, acknowledged = random.Random(0), []
    for round in range(3):
        writers = [start(location, f"{round}{letter}", code) for letter in "abc"]
        for writer in writers:
            acknowledged += [writer.stdout.readline().strip() for _ in range(chance.randint(1, 40))]
            writer.send_signal(signal.SIGKILL)
            acknowledged += [line.strip() for line in writer.stdout if line.endswith("\n")]
            assert writer.wait() == -signal.SIGKILL
    store = open_store(clock=None)
    left, right = ({memory.key for memory in store.query(agent_ids=[side])} for side in ("left", "right"))
    assert left == right >= set(acknowledged)
    assert store.head() == 2 * len(left)
    for key in chance.sample(acknowledged, 20):
        assert store.search(f"marker{key}")[0].key == key


def test_a_commit_is_flushed_to_disk_also_after_indexing(store):
    """Power cannot be cut here, so this holds the settings that make a commit survive it."""
    store.remember("a walrus")
    store.search("walrus")
    store.erase_space()
    log = store.engine.log
    assert (log.rows("PRAGMA synchronous", ()), log.rows("PRAGMA journal_mode", ())) == ([(2,)], [("wal",)])


def test_another_process_is_followed_and_searched_while_it_holds_the_store(location, open_store):
    store = open_store(clock=None)
    assert store.search("walrus") == []
    feed = store.subscribe(timeout=120)
    writer = start(location, "", 'store = MemoryStore(location); store.remember("a walrus"); input()')
    assert next(feed).value == store.search("walrus")[0].value == "a walrus"
    print(file=writer.stdin, flush=True)
    finish(writer)
    open_store().close()
    assert store.head() == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.posix
def test_a_store_opened_before_a_fork_works_on_both_sides(location, open_store):
    code = """
        import os
        store = MemoryStore(location, embedder=FakeEmbedder())
        store.remember("before")
        store.search("before")
        child = os.fork()
        for n in range(50):
            store.put("child" if child == 0 else "parent", str(n), f"word{n}")
        assert store.search("word49")[0].text == "word49"
        store.close()
        sys.exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    finish(start(location, "", code))
    assert open_store().count() == 101


def test_the_library_opens_no_connection_and_imports_nothing_heavy(location):
    MemoryStore(":memory:").health()  # the one download
    code = """
        import json, os
        for switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"):
            del os.environ[switch]
        network = []
        sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and network.append(event))
        store = MemoryStore(location)
        store.remember("Dana is allergic to peanuts")
        hits = store.search("What can't she eat?")
        print(json.dumps([network, hits.degraded, len(hits), os.environ["ORT_DISABLE_TELEMETRY"]]))
    """
    assert json.loads(finish(start(location, "", code))) == [[], False, 1, "1"]
    probe = "import sys, memory_interop, memory_interop.adapters; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "apsw", "onnxruntime", "tokenizers", "pydantic", "httpx", "typer", "psycopg"} & set(loaded)


def test_a_thousand_calls_leave_no_thread_behind(store):
    before = threading.active_count()
    for number in range(500):
        store.remember(f"fact {number}")
        store.search("fact")
    assert threading.active_count() <= before + 1  # the one that indexes
    store.close()
    assert threading.active_count() <= before
