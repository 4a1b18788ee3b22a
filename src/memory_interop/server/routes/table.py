"""A route for each request of the table."""

import inspect
from collections.abc import Iterator
from types import NoneType
from typing import Annotated, Any

import fastapi
from fastapi import Body, Path, Query, Response
from starlette.concurrency import run_in_threadpool

from ...model.json_form import choices_of, plain
from ...model.readable import is_tool_output, readable_text, readable_value, speaker_of
from ...model.results import Memory, PromptBlock
from ...model.times import position_or_time
from ...requests.arguments import AsOf, Paged
from ...requests.base import REQUIRED, TABLE, Arguments, Request
from ...requests.events import GetHead, ListEvents
from ...requests.reads import Get, Read, Search
from ...requests.reads import Query as QueryRequest
from ...requests.writes import Commit
from ..bodies import AlsoRead, Origin, Reader, read_by, stamped_by, with_key
from ..dependencies import Key, Space, reply, service_of, store_of
from ..shapes import Done, answer_shape, body_shape, input_field, shape_of
from . import make_router

router = make_router(None)

_SLOW_GET = ("with_vector", "valid_at", "acting_as")


class _Readable(Arguments):
    readable: bool = False


def _add_route(kind: type[Request[Any]]) -> None:
    async def endpoint(http: fastapi.Request, body: Any = None, **parameters: Any) -> Response:
        def answer() -> Response:  # a look-up may be run twice
            return _answer(kind, http, parameters | (body or {}))

        if kind is GetHead or (kind is Get and not any(map(body.get, _SLOW_GET))):
            return await service_of(http).look_up(answer)
        return await run_in_threadpool(answer)

    operation = kind.operation
    method, path = operation.route.split()
    endpoint.__signature__ = inspect.Signature(list(_parameters(kind)))  # type: ignore[attr-defined]
    if operation.answer:
        answer = answer_shape(f"{kind.__name__}Answer", **{operation.answer: operation.result})
    else:
        answer = Done if operation.result is NoneType else shape_of(operation.result)
    router.add_api_route(
        path,
        endpoint,
        methods=[method],
        name=operation.name,
        description=inspect.cleandoc(kind.__doc__ or ""),
        tags=[kind.__module__.removesuffix(".requests").rpartition(".")[2].title()],
        response_model=answer,
        status_code=operation.status,
    )


def _parameters(kind: type[Request[Any]]) -> Iterator[inspect.Parameter]:
    """Those of the route's function, as FastAPI reads them."""

    def parameter(name: str, annotation: Any, default: Any = REQUIRED) -> inspect.Parameter:
        default = inspect.Parameter.empty if default is REQUIRED else default
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

    operation = kind.operation
    yield parameter("http", fastapi.Request)
    if operation.space != "none":
        yield parameter("space", Space) if operation.space == "required" else parameter("space", str | None, None)
    if kind is Commit:
        yield parameter("header_key", Key, None)
    # Only a client may ask for no limit: it then fetches page after page.
    kinds = {name: choices_of(f.kind)[0] if name == "limit" else f.kind for name, f in kind.fields.items()}
    in_path = [name for name in kinds if f"{{{name}}}" in operation.route]
    for name, field in kind.fields.items():
        if name in in_path:
            yield parameter(name, Annotated[str, Path()])
        elif not (operation.has_body or field.rule.is_local):
            is_moment = AsOf in choices_of(field.kind)  # a query string has no types to tell a position by
            query = Query(description=field.rule.description, examples=["0"] if is_moment else None)
            yield parameter(name, Annotated[str if is_moment else shape_of(kinds[name], True), query], field.default)
    if operation.has_body:
        views = {
            Origin: operation.is_stamped,
            Reader: issubclass(kind, Read),
            AlsoRead: operation.also_reads,
            _Readable: kind in (Search, QueryRequest),
        }
        limit = {"limit": input_field(kinds["limit"], kind.limit)} if issubclass(kind, Paged) else {}
        shape = body_shape(f"{kind.__name__}Request", kind, *filter(views.get, views), but=in_path, **limit)
        yield parameter("body", Annotated[shape, Body()])


def _answer(kind: type[Request[Any]], http: fastapi.Request, given: dict[str, Any]) -> Response:
    operation, store = kind.operation, store_of(http, given.pop("space", None))
    if operation.is_stamped:
        store, header = stamped_by(store, given), given.pop("header_key", None)
        given = with_key(given, header)
    elif issubclass(kind, Read):
        store = read_by(store, given)
    if not operation.has_body:
        given |= {name: position_or_time(given[name]) for name in given if AsOf in choices_of(kind.fields[name].kind)}
    is_readable = given.pop("readable", False)
    result = store.run(kind(**given))
    answer = {operation.answer: plain(result)} if operation.answer else plain(result) or {"status": "ok"}
    if is_readable or isinstance(result, PromptBlock):
        shown: Any = result.memories if isinstance(result, PromptBlock) else result
        for memory, data in zip(shown, answer.get("hits") or answer.get("memories") or (), strict=True):
            data |= _for_a_model(memory)
    return reply(answer, operation.status)


def _for_a_model(memory: Memory) -> dict[str, Any]:
    return {
        "readable": readable_text(memory),
        "readable_value": readable_value(memory),
        "speaker": speaker_of(memory),
        "is_tool_output": is_tool_output(memory.value, memory.context),
    }


# The engines import every module of requests, so the table is complete.
for _kind in TABLE.values():
    if _kind.operation.route and _kind is not ListEvents:  # it waits without holding a thread, in timeline.py
        _add_route(_kind)
