"""A JSON server on a free loopback port, on which the stand-ins are built."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, parse_qsl, urlsplit

KEY = "only-for-tests"


def route(method, pattern):
    """The method gets the request and the pattern's groups, and returns a body or `(status, body[, headers])`."""

    def mark(function):
        function.route = method, re.compile(pattern)
        return function

    return mark


class RestServer:
    credential = None  # a header that every request must have, and its value

    def __enter__(self):
        self.lock = threading.RLock()
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                url, raw = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = SimpleNamespace(
                    headers=self.headers, query=dict(parse_qsl(url.query)), body=raw and json.loads(raw), size=len(raw)
                )
                request.lists = parse_qs(url.query)
                reply = answer(self.command, url.path, request)
                status, body, *headers = reply if isinstance(reply, tuple) else (200, reply)
                data = json.dumps(body).encode()
                self.send_response(status)
                for name, value in dict(*headers, **{"Content-Type": "application/json"}).items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method, path, request):
        if self.credential and request.headers.get(self.credential[0]) != self.credential[1]:
            return 401, {"error": {"code": "UNAUTHENTICATED", "message": "Invalid API key"}}
        for function in vars(type(self)).values():
            wanted, pattern = getattr(function, "route", (None, None))
            if wanted == method and (match := pattern.fullmatch(path)):
                with self.lock:
                    return function(self, request, *match.groups())
        return 404, {"error": f"no route for {method} {path}"}
