"""The console's export and erasure of a whole space or user, which report their progress. They are not in the API.

An answer is a stream of lines. One that starts with `_NOTE` is JSON about the work, and any other is part of the file.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool

from ...access.grants import Grant
from ...access.records import Token
from ...model.checks import check_space, to_json
from ...model.errors import MemoryInteropError, PermissionDenied, StoreUnavailable
from ...transfer.exports import ExportText
from ..dependencies import Caller, Key, Space, reply, service_of, store_of
from ..gate import bearer_in
from ..problems import describe
from ..whole_erasures import Extent, Job, Jobs, holdings_of
from . import make_router

router = make_router("Whole spaces")
WAITING_PATHS = ("/v1/download", "/v1/whole-erasure")

T = TypeVar("T")

_NOTE = b"\x1e"  # JSON never holds it unescaped
_SECONDS_BETWEEN_NOTES = 0.3
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_NEEDS = {
    "export": "the read right on all of {0!r}",
    "space": "the erase right on all of {0!r}",
    "workspaces": "the read and erase rights on all of {0!r} and of the spaces below it",
    "user": "admin on {0!r} and on the spaces below it",
}


def mount(app: FastAPI) -> None:
    app.state.erasures = Jobs(app.state.service)
    app.add_route("/console/erasure", _follow_again, ["POST"], include_in_schema=False)


@router.get("/powers", include_in_schema=False)
async def get_powers(space: Space, caller: Caller) -> Response:
    """Whether the caller may export the space, and erase to each extent. `user` allows a user's export too."""
    if not any(grant.reaches(check_space(space)) for grant in caller.grants):
        raise PermissionDenied(f"The token has no right in the space {space!r}. Check the name.")
    return reply(_powers(caller, space))


@router.get("/download", include_in_schema=False)
async def download(request: Request, space: Space, caller: Caller, user: bool = False) -> Response:
    """What `memory-interop export` writes. The file is whole only if the last note is `complete`."""
    _need(caller, space, "user" if user else "export")
    service, store, secret = service_of(request), store_of(request, space), bearer_in(request.headers["authorization"])

    async def in_turn(work: Callable[[], T]) -> T:
        async with service.turns.taken(caller, space):
            return await run_in_threadpool(work)

    text = await in_turn(lambda: ExportText.of_user(store) if user else ExportText(store, [space]))
    pieces = text.pieces()

    def read() -> bytes:
        if service.is_stopping:
            raise StoreUnavailable("The server is stopping. Export again once it is back.")
        if service.tokens.verify(secret) is None:
            raise PermissionDenied("The token has expired or was revoked. Sign in, and export again.")
        return next(pieces, "").encode()

    async def lines() -> AsyncIterator[bytes]:
        try:
            while piece := await in_turn(read):
                yield piece + _note(done=text.done, total=text.total)
            yield _note(complete=True, total=text.total)
        except MemoryInteropError as error:
            yield _note(problem=describe(error, caller)["detail"])

    return StreamingResponse(lines(), media_type="text/plain", headers=_HEADERS)


@router.get("/whole-erasure/preview", include_in_schema=False)
def preview_whole_erasure(request: Request, space: Space, caller: Caller, extent: Extent = "user") -> Response:
    """What would go. It counts what is live, which an index knows, and not each deleted memory."""
    _need(caller, space, extent)
    service = service_of(request)
    held = holdings_of(service, space, extent)
    views = [service.store.space(name) for name in (space, *held.workspaces)]
    own = {token.id for token in service.tokens.chain(caller)}
    return reply(
        {
            "spaces": [{"name": view.space_name, "events": view.head(), "live": view.count()} for view in views],
            "consents": len(held.consents),
            "tokens": [token["subject"] or token["id"] for token in held.tokens],
            "covers_own_token": any(token["id"] in own for token in held.tokens),
        }
    )


@router.post("/whole-erasure", include_in_schema=False)
async def start_whole_erasure(
    request: Request, space: Space, caller: Caller, extent: Extent = "user", ticket: Key = None
) -> Response:
    """It goes on if the caller leaves."""
    _need(caller, space, extent)
    return _followed(request.app.state.erasures.start(caller, space, extent, ticket))


async def _follow_again(request: Request) -> Response:
    """The erasure's ticket takes the place of a token."""
    return _followed(request.app.state.erasures.find(bearer_in(request.headers.get("authorization", ""))))


def _followed(job: Job) -> Response:
    async def lines() -> AsyncIterator[bytes]:
        while not job.task.done():
            with suppress(StoreUnavailable):  # the job itself reports an outage
                yield _note(**await run_in_threadpool(job.progress))
            await asyncio.wait([job.task], timeout=_SECONDS_BETWEEN_NOTES)
        yield _note(**job.task.result())

    async def outlast() -> None:
        """So that a server which is stopping counts the job among its unfinished requests."""
        await asyncio.wait([job.task])

    return StreamingResponse(lines(), media_type="text/plain", headers=_HEADERS, background=BackgroundTask(outlast))


def _powers(caller: Token, space: str) -> dict[str, bool]:
    return {
        "export": caller.reach(space, "read").is_whole,
        "space": caller.reach(space, "erase").is_whole,
        "workspaces": all(map(caller.holds, Grant.for_user(space, ["read", "erase"]))),
        "user": caller.administers(Grant.for_user(space, ["admin"])),
    }


def _need(caller: Token, space: str, power: str) -> None:
    """Before the answer begins. The engine checks each step as well."""
    if not _powers(caller, check_space(space))[power]:
        raise PermissionDenied(f"This needs {_NEEDS[power].format(space)}. Use a token that has it.")


def _note(**facts: Any) -> bytes:
    return b"%b%b\n" % (_NOTE, to_json(facts).encode())
