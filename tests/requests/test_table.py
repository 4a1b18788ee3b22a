"""All that follows from a request's class."""

import inspect
from typing import NamedTuple

import pytest

from memory_interop import InvalidInput, MemoryStore, PermissionDenied
from memory_interop.access.consent import Consent
from memory_interop.access.engine import LimitedEngine
from memory_interop.access.grants import Grant
from memory_interop.access.tokens import Tokens
from memory_interop.engine.local import LocalEngine
from memory_interop.requests import base, reads
from memory_interop.requests.arguments import Whole
from memory_interop.requests.base import TABLE, Request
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
    with pytest.raises(AttributeError, match="but"):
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
