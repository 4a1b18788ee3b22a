"""Distillation, lessons, outcomes, retention and documents. The model is the server's: no request can name one."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from fastapi import Response
from pydantic import Field

from ... import learning
from ...learning.outcomes import Relation
from ...model.errors import NotFound
from ...model.results import Memory
from ...recall.weights import MIN_RELEVANCE
from ...store.stores import MemoryStore
from .. import bodies
from ..dependencies import SpaceStore, reply
from ..shapes import Done, answer_shape, shape_of
from . import make_router

router = make_router("Learning")

T = TypeVar("T")


class _Acting(bodies.Body):
    acting_as: str | None = Field(None, description="The actor of what is written, and who is recorded as reading.")
    run_id: str | None = None


class _Recall(_Acting):
    top_k: int = 5
    min_score: float = MIN_RELEVANCE
    filter: dict[str, Any] | None = None
    as_of: bodies.AsOf = None
    also_read: list[str] | None = Field(None, max_length=100)


class DistillRequest(bodies.Body):
    session_id: str
    capture: Literal["all", "explicit"] | None = Field(None, description="By default the server's setting.")
    agent_id: str | None = Field(None, description="Whose the new facts are. By default their messages' agent.")


class LearnRequest(_Acting):
    task: str
    trajectory: str | list[Any] = Field(description="Text, or steps or messages.", examples=["Ran the tests."])
    success: bool | None = Field(None, description="By default the model judges.")
    used: list[str] | None = Field(None, max_length=100, description="The ids of the lessons that it followed.")
    agent_id: str | None = None
    context: dict[str, Any] | None = None


class LessonsRequest(_Recall):
    task: str
    top_k: int = 3


class LessonUseRequest(_Acting):
    used: list[str] = Field(min_length=1, max_length=100, description="Ids of lessons.", examples=[["id"]])
    success: bool
    agent_id: str | None = None


class OutcomeRequest(_Acting):
    decision: str
    outcome: str
    relation: Relation = "caused"
    agent_id: str | None = None
    context: dict[str, Any] | None = None
    derived_from: list[str] | None = Field(None, description="Ids of memories.")


class WhyRequest(_Recall):
    outcome: str


class WhatIfRequest(_Recall):
    action: str


class RetentionRule(bodies.Body):
    kind: bodies.Kind | Literal["reads"]
    max_age: float | None = Field(None, description="Seconds.")
    max_count: int | None = None
    renew_on_use: bool = False
    action: Literal["expire", "erase"] = "expire"
    with_derived: bool = Field(False, description="With `erase`: also what was derived, such as a message's facts.")


class RetentionRequest(bodies.Body):
    rules: list[RetentionRule] | None = Field(None, max_length=100, description="By default the server's.")
    dry_run: bool = False


class DocumentRequest(bodies.Body):
    source: str = Field(description="What it is cited as, and replaced by: a name or a URL. It is not fetched.")
    text: str = Field(description="Empty text removes the document.")
    format: Literal["markdown", "html", "text"] | None = Field(None, description="By the suffix, or else Markdown.")
    agent_id: str = "default"
    context: dict[str, Any] | None = None
    max_chars: int = 1200
    include_withheld: bool = Field(False, description="Store the chunks that may be erased ones.")


@router.post("/distill", response_model=shape_of(learning.Distilled))
def distill(store: SpaceStore, body: DistillRequest) -> Response:
    """Turns a session's new messages into facts."""
    _need_to_write(store)
    return reply(learning.distill(store, **body.given()).to_dict())


@router.post("/learn", response_model=shape_of(learning.Learned))
def learn(store: SpaceStore, body: LearnRequest) -> Response:
    """Draws up to three lessons from an attempt at a task."""
    _need_to_write(store)
    used = None if body.used is None else _by_ids(store, body.used)
    return reply(_call(learning.learn, store, body, used=used).to_dict())


@router.post("/lessons", response_model=answer_shape("Lessons", lessons=list[learning.Lesson], degraded=bool))
def lessons(store: SpaceStore, body: LessonsRequest) -> Response:
    """The lessons from similar tasks, ranked also by how they have fared."""
    found = _call(learning.lessons, store, body)
    return reply({"lessons": [lesson.to_dict() for lesson in found], "degraded": found.degraded})


@router.post("/lesson-uses", response_model=Done)
def record_use(store: SpaceStore, body: LessonUseRequest) -> Response:
    """Notes that an attempt which followed these lessons succeeded or failed."""
    _call(learning.record_use, store, body, used=_by_ids(store, body.used))
    return reply({"status": "ok"})


@router.post("/outcomes", response_model=shape_of(Memory))
def record_outcome(store: SpaceStore, body: OutcomeRequest) -> Response:
    """Keeps what a decision led to."""
    return reply(_call(learning.record_outcome, store, body).to_dict())


@router.post("/why", response_model=shape_of(learning.Causes))
def why(store: SpaceStore, body: WhyRequest) -> Response:
    """The decisions that caused, enabled or prevented a similar outcome."""
    return reply(_call(learning.why, store, body).to_dict())


@router.post("/what-if", response_model=shape_of(learning.Causes))
def what_if(store: SpaceStore, body: WhatIfRequest) -> Response:
    """What similar decisions have caused, enabled or prevented."""
    return reply(_call(learning.what_if, store, body).to_dict())


@router.post("/retention", response_model=shape_of(learning.Forgotten))
def apply_retention(store: SpaceStore, body: RetentionRequest) -> Response:
    """Expires or erases what is past the rules' limits."""
    rules = None if body.rules is None else [rule.given() for rule in body.rules]
    return reply(learning.apply_retention(store, rules, dry_run=body.dry_run)[0].to_dict())


@router.post("/documents", response_model=shape_of(learning.DocumentReport))
def add_document(store: SpaceStore, body: DocumentRequest) -> Response:
    """Stores a document in chunks, in place of whatever its source gave before."""
    return reply(learning.add_document(store, **body.given()).to_dict())


def _need_to_write(store: MemoryStore) -> None:
    """A token that could not store the result does not get to spend the server's model."""
    store.commit([])


def _call(function: Callable[..., T], store: MemoryStore, body: _Acting, **instead: Any) -> T:
    given = body.given() | instead
    return function(bodies.read_by(store, given), **given)


def _by_ids(store: MemoryStore, ids: list[str]) -> list[Any]:
    found = [store.get(id=id) for id in ids]
    if None in found:
        raise NotFound(f"The space has no lesson with the id {ids[found.index(None)][:60]!r}. Leave it out.")
    return found
