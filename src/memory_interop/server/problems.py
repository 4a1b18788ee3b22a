"""Every failure as problem+json."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ..model.errors import MemoryInteropError
from ..model.problems import PROBLEM_TYPE, make_problem, to_problem
from .access import Token

logger = logging.getLogger("memory_interop.server")

_CODES = {
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    405: "no_such_route",
    413: "limit_exceeded",
    429: "rate_limited",
}
_ERRORS_NAMED = 5


def problem(code: str, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return _respond(make_problem(code, status, detail), headers)


def problem_for(error: MemoryInteropError, token: Token | None) -> Response:
    body = to_problem(error)
    if body["status"] != 503:
        return _respond(body)
    logger.warning("%s", body["title"])
    if not (token and token.runs_the_store):  # the cause names hosts and files
        body["detail"] = f"{body['title']} on the server. Try again, or ask its operator."
    return _respond(body, {"Retry-After": "1"})


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(MemoryInteropError)
    async def from_the_store(request: Request, error: MemoryInteropError) -> Response:
        return problem_for(error, request.scope.get("auth"))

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
        code = _CODES.get(status, "invalid_input" if status < 500 else "internal_error")
        return problem(code, status, str(error.detail), error.headers)


def _respond(body: dict[str, Any], headers: Mapping[str, str] | None = None) -> Response:
    # As ASCII, since a detail may quote input that is not valid Unicode.
    return Response(json.dumps(body), body["status"], headers, PROBLEM_TYPE)
