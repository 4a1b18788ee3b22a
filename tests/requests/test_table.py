"""All that follows from a request's class."""

import inspect
from typing import NamedTuple

import pytest
from starlette.testclient import TestClient

from memory_interop import InvalidInput, MemoryStore, PermissionDenied
from memory_interop.access.consent import Consent
from memory_interop.access.engine import LimitedEngine
from memory_interop.access.grants import Grant
from memory_interop.access.tokens import Tokens
from memory_interop.engine.local import LocalEngine
from memory_interop.model.read_records import Shown
from memory_interop.requests import base, reads
from memory_interop.requests.arguments import Whole
from memory_interop.requests.base import TABLE, Request
from memory_interop.requests.erasures import Erase
from memory_interop.requests.events import ExportEvents, ImportEvents, RecordRead
from memory_interop.requests.writes import Put, Write
from memory_interop.server import create_app
from memory_interop.server.access import Access


def test_each_request_has_one_handler_and_its_route(store):
    paths = create_app(store).openapi()["paths"]
    for name, kind in TABLE.items():
        assert sum(hasattr(runner, name) for runner in (LocalEngine, Tokens, Consent)) == 1, name
        if kind.operation.route:
            method, path = kind.operation.route.split()
            assert paths[f"/v1{path}"][method.lower()]["operationId"] == name


@pytest.mark.parametrize(
    ("verb", "kind"), [("get", reads.Get), ("search", reads.Search), ("count", reads.Count), ("profile", reads.Profile)]
)
def test_a_verb_and_its_request_agree(verb, kind):
    _, *parameters = inspect.signature(getattr(MemoryStore, verb)).parameters.values()
    assert {each.name: each.default for each in parameters} == {name: f.default for name, f in kind.fields.items()}


def test_a_request_is_checked_and_frozen():
    with pytest.raises(InvalidInput, match=r"Unknown option 'topk'.*top_k"):
        reads.Search(query="tea", topk=3)
    with pytest.raises(InvalidInput, match="texts is missing"):
        reads.GetSimilarities(query="tea")
    search = reads.Search(query="tea", kinds="semantic", as_of="2025-03-01")
    assert search.to_dict() == {"query": "tea", "kinds": ["semantic"], "as_of": "2025-03-01T00:00:00Z"}
    with pytest.raises(AttributeError, match="Make a new one"):
        search.top_k = 3
    assert (search.but(top_k=3).top_k, search.top_k) == (3, 10)


class Doubled(NamedTuple):
    space: str
    number: int


@pytest.fixture
def run_new(store, monkeypatch):
    """Declares a request that access has never heard of, and runs it with a token."""
    monkeypatch.setattr(base, "TABLE", {})
    monkeypatch.setattr(store.engine, "double", lambda scope, ask: Doubled(scope.space, 2 * ask.number), raising=False)

    def run_new(grant, **declared):
        class Double(Request[Doubled], space="required", **declared):
            number: Whole

        engine = LimitedEngine(Tokens(store), Access(store).create_token(grant))
        return store.view(engine=engine).run(Double(number=2))

    return run_new


def test_a_request_that_declares_no_right_is_denied_to_every_token(run_new):
    with pytest.raises(PermissionDenied, match="No token may run Double"):
        run_new("*:admin")


def test_a_declared_right_is_needed_on_the_whole_space(run_new):
    narrowed = Grant("default", ["read"], kinds=["semantic"])
    assert run_new("default:read", rights=["read"]) == ("default", 4)
    assert run_new(narrowed, rights=["read"], for_narrowed=True) == ("default", 4)
    for grant in ("default:write", "other:admin", narrowed):
        with pytest.raises(PermissionDenied):
            run_new(grant, rights=["read"])


@pytest.mark.parametrize(
    "call",
    [
        lambda store: store.commit(None),
        lambda store: store.commit(Put(agent_id="a", key="k", value=1)),
        lambda store: store.commit([Write()]),
        lambda store: store.commit([{"operation": ["put"]}]),
        lambda store: store.commit([{"operation": "put", 1: 2}]),
        lambda store: store.run(Put(agent_id="a", key="k", value=1)),
        lambda store: store.run(reads.Count),
        lambda store: store.run(reads.GetSimilarities(query="tea", texts="coffee")),
        lambda store: store.run(reads.GetVersions(positions=1)),
        lambda store: store.run(RecordRead(agent_id="a", verb="get", shown=None)),
        lambda store: store.run(RecordRead(agent_id="a", verb="get", shown=[{"id": "x"}])),
        lambda store: store.run(RecordRead(agent_id="a", verb="get", shown=[Shown("default", "x", "1", None)])),
        lambda store: store.run(ImportEvents(events=7)),
        lambda store: store.run(ImportEvents(events=["line"])),
        lambda store: store.run(ImportEvents(events=[{"rewritten": 7}])),
        lambda store: store.run(ImportEvents(events=[{"rewritten": [7]}])),
        lambda store: store.run(Erase(everything="false")),
        lambda store: store.run(Erase(user="no")),
        lambda store: store.acting_as("a").record_read("search", None),
        lambda store: store.acting_as("a").record_read("search", ["an id"]),
        lambda store: store.spaces(0),
        lambda store: Access(store).create_token([{"space": "alice"}]),
    ],
)
def test_a_wrong_value_in_a_request_made_by_hand_is_invalid_input(store, call):
    store.put("a", "k", "tea")
    store.acting_as("a").get("a", "k")  # an import looks further if there are read records
    with pytest.raises(InvalidInput):
        call(store)
    assert store.head() == 1


def test_a_server_refuses_a_malformed_import(store):
    store.put("a", "k", "tea")
    store.acting_as("a").get("a", "k")
    headers = {"Authorization": f"Bearer {Access(store).create_token('*:admin').secret}"}
    answer = TestClient(create_app(store)).post(
        "/v1/import?space=default", json={"events": [{"rewritten": 7}]}, headers=headers
    )
    assert (answer.status_code, answer.json()["code"]) == (400, "invalid_input")


def test_an_import_reads_a_generator_once(store):
    store.put("a", "k", "tea")
    store.erase("a", "k")
    lines = store.run(ExportEvents())
    assert store.space("copy").run(ImportEvents(events=iter(lines))) == 2
    assert not ImportEvents(events=iter(())).events


def test_a_field_with_no_check_is_refused_where_it_is_declared():
    with pytest.raises(TypeError, match=r"Unchecked\.number has no check"):

        class Unchecked(Request[int]):
            number: int | None = None


def test_self_is_an_unknown_option_like_any_other():
    with pytest.raises(InvalidInput, match="Unknown option 'self'"):
        reads.Search(query="tea", self=1)
