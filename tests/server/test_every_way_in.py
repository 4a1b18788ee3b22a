"""Rules that other memory systems have kept on one path and lost on another."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest
from typer.testing import CliRunner

from memory_interop import MemoryStore, StoreUnavailable, learning
from memory_interop.cli import app
from memory_interop.server.access import Access
from memory_interop.server.mcp.scopes import Scopes
from memory_interop.transfer import verify_store
from tests.learning.scripted import Script, facts, say
from tests.server.live import wait_until
from tests.server.mcp.test_tools import Tools
from tests.server.process import ServerProcess


class Library:
    def __init__(self, store):
        self.remember, self.correct = store.remember, store.correct
        self.put = lambda key, text, since: store.put("default", key, text, valid_from=since)
        self.search = lambda query: [hit.text for hit in store.search(query)]


class Mcp:
    def __init__(self, store):
        tools = Tools(Scopes(store))
        self.remember = lambda text: tools("remember", text=text)
        self.correct = lambda id, text: tools("correct", id=id, text=text)
        self.put = lambda key, text, since: tools("remember", key=key, text=text, valid_from=since)
        self.search = lambda query: tools.texts(query=query)


class Command:
    def __init__(self, location):
        def run(*arguments):
            result = CliRunner().invoke(app, ["--location", location, "--embedder", "none", "--json", *arguments])
            assert result.exit_code == 0, result.output
            return json.loads(result.stdout)

        self.remember = lambda text: run("remember", text)
        self.correct = lambda id, text: run("correct", id, text)
        self.put = lambda key, text, since: run("put", "default", key, text, "--valid-from", since)
        self.search = lambda query: [hit["text"] for hit in run("search", query)]


@pytest.fixture
def store(open_store):
    return open_store(clock=None)


@pytest.fixture(params=["library", "http", "mcp", "command"])
def way(request, store, location):
    return {
        "library": lambda: Library(store),
        "http": lambda: Library(request.getfixturevalue("server").connect()),
        "mcp": lambda: Mcp(store),
        "command": lambda: Command(location),
    }[request.param]()


def test_an_older_fact_stays_behind_a_newer_one_on_every_way_in(way, store):
    way.put("city", "Ana lives in Porto", "2025-01-01")
    way.put("city", "Ana lives in Faro", "2023-01-01")
    assert way.search("Ana lives") == ["Ana lives in Porto"]
    assert store.get("default", "city", valid_at="2024-01-01").text == "Ana lives in Faro"


def test_a_correction_leaves_search_and_stays_in_history_on_every_way_in(way, store):
    wrong = store.remember("Her name is Anna")
    way.correct(wrong.id, "Her name is Hannah")
    assert way.search("Her name is Anna") == ["Her name is Hannah"]
    assert [event.text for event in store.history(id=wrong.id)] == ["Her name is Anna", "Her name is Hannah"]


def test_another_client_changes_nothing_and_doubles_nothing(store, server, location):
    known = store.remember("Releases go out on Tuesdays")
    for way in (Library(server.connect()), Mcp(store), Command(location)):
        assert way.search("Releases") == [known.text]
        way.remember(known.text)
    assert (store.head(), store.query()) == (1, [known])


def test_removing_an_agent_leaves_what_it_shared(store):
    shared = store.put("team", "rule", "Write tests")
    store.put("leaver", "note", "Mine alone")
    edited = store.acting_as("leaver").correct(shared, "Write tests first")
    assert store.erase_where({"agent_id": "leaver"}).count == 1
    assert store.query() == [edited]


def test_a_distillation_that_finds_nothing_says_so(store):
    say(store, "Good morning")
    report = learning.distill(store, "s", llm=Script(facts()))
    assert (report.turns, report.added, report.superseded, report.errors) == (1, (), (), ())


def test_a_server_a_program_and_the_command_write_at_once_and_one_is_killed(store, location):
    token, acknowledged = Access(store).create_token("default:read,write").secret, {}

    def keep_writing(name, write):
        acknowledged[name] = written = []
        with suppress(StoreUnavailable):
            for n in count():
                write(f"{name}{n}")
                written.append(f"{name}{n}")
                if server.process.poll() is not None:
                    return

    def by_command(text):
        subprocess.run([sys.executable, "-m", "memory_interop", "remember", text, "--location", location], check=True)

    with (
        ServerProcess(location) as server,
        MemoryStore(server.url, token=token) as remote,
        ThreadPoolExecutor() as pool,
    ):
        writers = {"server": remote.remember, "program": store.remember, "command": by_command}
        running = [pool.submit(keep_writing, *writer) for writer in writers.items()]
        try:
            wait_until(lambda: all(acknowledged.get(name) for name in writers))
        finally:
            server.kill()
        for writer in running:
            writer.result()
    with MemoryStore(location, embedder="none") as reopened:
        assert {memory.text for memory in reopened.query()} >= {text for own in acknowledged.values() for text in own}
        assert all(reopened.search(own[-1])[0].text == own[-1] for own in acknowledged.values())
        assert verify_store(reopened).ok
