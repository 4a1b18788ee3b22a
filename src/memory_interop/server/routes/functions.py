"""A route for each function of `audit` and `learning`. Its arguments are the body, and its result is the answer.

A function is wrapped here only where its HTTP form differs, such as ids in place of objects.
"""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import Body, Request, Response
from pydantic import Field

from ... import audit, learning
from ...learning.models import Metered
from ...model.checks import KINDS, Rule
from ...model.errors import NotFound
from ...model.json_form import plain
from ...requests.arguments import AsOf, Kinds, Names, Where
from ...requests.base import REQUIRED, Arguments
from ...store.stores import MemoryStore
from ...store.views import unrecorded
from ..bodies import AlsoRead, Reader, read_by
from ..dependencies import SpaceStore, reply, service_of
from ..shapes import Done, body_shape, input_field, shape_of
from . import make_router

router = make_router(None)

Function = Callable[..., Any]

# The server decides these. No request may choose a model, name one of the server's files or reach another space.
_WITHHELD = ("store", "llm", "attempts", "lease", "path", "space")
_JSON_TYPES: dict[str, Any] = {  # of the arguments whose annotation is not their JSON form
    "as_of": AsOf | None,
    "capture": Literal["all", "explicit"] | None,
    "derived_from": Names | None,
    "filter": Where | None,
    "format": Literal["markdown", "html", "text"] | None,
    "include_withheld": bool,
    "kind": Literal[(*KINDS, "reads")],
    "kinds": Kinds | None,
    "max_age": float | None,
    "trajectory": Annotated[str | list[Any], Field(description="Text, or steps or messages.", examples=["Ran tests."])],
}


def _add_route(path: str, function: Function, *views: type[Arguments], rest: Function | None = None) -> None:
    """`views` add the fields that choose a view of the store. `rest` is what a wrapper passes its `**options` to."""

    uses_model = "llm" in inspect.signature(rest or function).parameters

    def endpoint(request: Request, store: SpaceStore, body: dict[str, Any]) -> Response:
        if uses_model:
            body["llm"] = _model_for(request, store)
        result = function(read_by(store, body) if views else store, **body)
        return reply({"status": "ok"} if result is None else plain(result))

    name, answer = function.__name__, function.__annotations__["return"]
    fields = _fields(rest or function) | _fields(function)
    shape = body_shape(f"{name.title().replace('_', '')}Request", *views, **fields)
    endpoint.__annotations__["body"] = Annotated[shape, Body()]
    router.add_api_route(
        path,
        endpoint,
        methods=["POST"],
        name=name,
        description=(function.__doc__ or "").partition("\n\n")[0],
        tags=["Trace and undo" if name in audit.__all__ else "Learning"],
        response_model=Done if answer is None else shape_of(answer),
    )


def _model_for(request: Request, store: MemoryStore) -> Metered:
    """The server's model, on the caller's budget. Whoever cannot store the result may not spend it."""
    store.commit([])
    quotas = service_of(request).quotas
    quotas.check_model_call(request.auth, store.require_space())
    return Metered(partial(quotas.spend_model_call, request.auth))


def _fields(function: Function) -> dict[str, Any]:
    """A body's field for each argument. Its line under `Args:` in the docstring describes it."""
    described = dict(re.findall(r"^    (\w+): (.+)$", inspect.getdoc(function) or "", re.MULTILINE))
    fields = {}
    for name, argument in inspect.signature(function).parameters.items():
        if name not in _WITHHELD and argument.kind is not argument.VAR_KEYWORD:
            kind = _JSON_TYPES.get(name, argument.annotation)
            kind = Annotated[kind, Rule(description=described[name])] if name in described else kind
            fields[name] = input_field(kind, REQUIRED if argument.default is argument.empty else argument.default)
    return fields


class Knowledge(NamedTuple):
    memories: list[audit.Known]


class Lessons(NamedTuple):
    lessons: list[learning.Lesson]
    degraded: bool


def knew(store: MemoryStore, **options: Any) -> Knowledge:
    """Returns the versions that an agent had been shown by then."""
    return Knowledge(audit.knew(store, **options))


def trace(store: MemoryStore, id: str, version: int | None = None) -> audit.Trace:
    """Returns where a memory came from, who was shown it, and what they wrote afterwards.

    Args:
        version: By default every version.
    """
    return audit.trace(store, id, version=version)


_Traced: Any = body_shape("TracedMemory", **_fields(trace))


def revert(
    store: MemoryStore,
    actors: Annotated[list[str], Field(description="As the log names them.", examples=[["scout"]])] | None = None,
    run_id: str | None = None,
    trace: Annotated[_Traced, Field(description="This memory and all that it affected.")] | None = None,
    after: AsOf | None = None,
    dry_run: bool = False,
) -> audit.Reversal:
    """Undoes, in one commit, the writes that fit all that is given: at least one of `actors`, `run_id` and `trace`.

    Args:
        after: Only writes after this position or time.
    """
    found = audit.trace(store, trace["id"], version=trace.get("version")) if trace else None
    return audit.revert(store, actor=actors, after=after or 0, run_id=run_id, trace=found, dry_run=dry_run)


def distill(store: MemoryStore, **options: Any) -> learning.Distilled:
    """Turns a session's new messages into facts, with the server's model."""
    return learning.distill(store, **options)


def learn(
    store: MemoryStore,
    used: Annotated[list[str], Field(description="Ids of the lessons that it followed.", max_length=100)] | None = None,
    **options: Any,
) -> learning.Learned:
    """Draws up to three lessons from an attempt at a task, with the server's model."""
    return learning.learn(store, used=None if used is None else _get_lessons(store, used), **options)


def lessons(store: MemoryStore, **options: Any) -> Lessons:
    """Returns the lessons from similar tasks, ranked also by how they have fared."""
    found = learning.lessons(store, **options)
    return Lessons(found, found.degraded)


def record_use(
    store: MemoryStore,
    used: Annotated[list[str], Field(description="Ids of lessons.", min_length=1, max_length=100, examples=[["id"]])],
    **options: Any,
) -> None:
    """Notes that an attempt which followed these lessons succeeded or failed."""
    learning.record_use(store, _get_lessons(store, used), **options)


_Rule: Any = body_shape("RetentionRule", **_fields(learning.Retention))


def apply_retention(
    store: MemoryStore,
    rules: Annotated[list[_Rule], Field(description="By default the server's.", max_length=100)] | None = None,
    dry_run: bool = False,
) -> learning.Forgotten:
    """Expires or erases what is past the rules' limits."""
    return learning.apply_retention(store, rules, dry_run=dry_run)[0]


def add_document(store: MemoryStore, source: str, text: str, **options: Any) -> learning.DocumentReport:
    """Stores a document in chunks, in place of whatever its source gave before.

    Args:
        source: What it is cited as, and replaced by: a name or a URL. It is not fetched.
        text: Empty text removes the document.
    """
    return learning.add_document(store, source=source, text=text, **options)


def _get_lessons(store: MemoryStore, ids: list[str]) -> list[Any]:
    found = [unrecorded(store).get(id=id) for id in ids]
    if None in found:
        raise NotFound(f"The space has no lesson with the id {ids[found.index(None)][:60]!r}. Leave it out.")
    return found


_add_route("/knew", knew, rest=audit.knew)
_add_route("/trace", trace)
_add_route("/revert", revert)
_add_route("/stats", audit.stats)
_add_route("/distill", distill, rest=learning.distill)
_add_route("/learn", learn, Reader, rest=learning.learn)
_add_route("/lessons", lessons, Reader, AlsoRead, rest=learning.lessons)
_add_route("/lesson-uses", record_use, Reader, rest=learning.record_use)
_add_route("/outcomes", learning.record_outcome, Reader)
_add_route("/why", learning.why, Reader, AlsoRead)
_add_route("/what-if", learning.what_if, Reader, AlsoRead)
_add_route("/retention", apply_retention)
_add_route("/documents", add_document, rest=learning.add_document)
