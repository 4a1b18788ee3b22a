"""The console's files. They hold no data, so they need no token."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from ..console.sign_in import LINK_SECONDS, LocalTokens
from ..dependencies import service_of
from ..gate import bearer_in
from ..problems import problem

OPEN_PATHS = ("/", "/console", "/console/")

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def mount(app: FastAPI) -> None:
    folder = files("memory_interop.server.console") / "static"
    known = {file.name: file for file in folder.iterdir() if PurePath(file.name).suffix in _TYPES}

    def send_file(request: Request) -> Response:
        name = request.path_params["name"] or "index.html"
        if name not in known:
            return problem("not_found", 404, "The console has no such file. Open /console/.", _HEADERS)
        return Response(known[name].read_bytes(), headers=_HEADERS, media_type=_TYPES[PurePath(name).suffix])

    # Relative, so that it also holds below a proxy's prefix.
    for path in ("/", "/console"):
        app.add_route(path, lambda request: RedirectResponse("console/"), include_in_schema=False)
    app.add_route("/console/sign-in", _sign_in, ["POST"], include_in_schema=False)
    app.add_route("/console/{name:path}", send_file, include_in_schema=False)


async def _sign_in(request: Request) -> Response:
    """It runs on the event loop, so two requests cannot both redeem the code."""
    tokens = service_of(request).tokens
    code = bearer_in(request.headers.get("authorization", ""))
    if isinstance(tokens, LocalTokens) and (secret := tokens.redeem(code)):
        return JSONResponse({"secret": secret}, headers=_HEADERS)
    detail = f"A sign-in link works once, within {LINK_SECONDS // 60} minutes. Run `memory-interop ui` for a new one."
    return problem("unauthenticated", 401, detail, {"WWW-Authenticate": "Bearer"})
