"""Every failure as problem+json."""

import json
import logging
import traceback
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ..model.errors import MemoryInteropError
from ..model.problems import PROBLEM_TYPE, make_problem, to_problem
from .access import Token

logger = logging.getLogger("memory_interop.server")

_ERRORS_NAMED = 5


def problem(code: str, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return _respond(make_problem(code, status, detail), headers)


def problem_for(error: MemoryInteropError, token: Token | None) -> Response:
    body = describe(error, token)
    return _respond(body, {"Retry-After": "1"} if body["status"] == 503 else None)


def describe(error: MemoryInteropError, token: Token | None) -> dict[str, Any]:
    """The problem's JSON. Only an operator is told the cause of an outage, since it names hosts and files."""
    body = to_problem(error)
    if body["status"] == 503:
        logger.warning("%s", body["title"])
        if not (token and token.runs_the_store):
            body["detail"] = f"{body['title']} on the server. Try again, or ask its operator."
    return body


def note_unexpected(error: BaseException) -> str:
    """Logs it without its text, which may quote a memory. Returns what the caller is told."""
    logger.error("Unexpected %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return "The server failed unexpectedly. Its log says where."


def answer_with_problems(app: FastAPI) -> None:
    """For the framework's own errors. The gate answers for all others."""

    @app.exception_handler(RequestValidationError)
    async def from_validation(request: Request, error: RequestValidationError) -> Response:
        faults = [f"{'.'.join(map(str, fault['loc']))[:200]}: {fault['msg'][:200]}" for fault in error.errors()]
        fix = "Send application/json as /openapi.json describes it."
        return problem("invalid_input", 400, f"{'; '.join(faults[:_ERRORS_NAMED])}. {fix}")

    @app.exception_handler(HTTPException)
    async def from_routing(request: Request, error: HTTPException) -> Response:
        status = error.status_code
        if status == 405 or (status == 404 and "route" not in request.scope):
            detail = (
                "The server has no such route. Check the address and the method against /openapi.json. "
                "A store's location ends before /v1 or /mcp."
            )
            return problem("no_such_route", status, detail, error.headers)
        return problem("limit_exceeded" if status == 413 else "invalid_input", status, error.detail, error.headers)


def _respond(body: dict[str, Any], headers: Mapping[str, str] | None = None) -> Response:
    # As ASCII, since a detail may quote input that is not valid Unicode.
    return Response(json.dumps(body), body["status"], headers, PROBLEM_TYPE)
