"""A stand-in for an issuer, which publishes keys on loopback and signs whatever a test asks for."""

import json
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from memory_interop.server.oidc import Oidc
from tests.server.live import serving

AUDIENCE = "memory"
DISCOVERY = "/.well-known/openid-configuration"


@cache
def private_key(name, algorithm="RS256"):
    if algorithm == "EdDSA":
        return ed25519.Ed25519PrivateKey.generate()
    return ec.generate_private_key(ec.SECP256R1()) if algorithm == "ES256" else rsa.generate_private_key(65537, 2048)


def public_key(name, algorithm="RS256"):
    key = private_key(name, algorithm).public_key()
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True) | {"kid": name}


class StandIn:
    """`pages` has each path's JSON. While `is_answering` is clear, requests hang."""

    def __init__(self):
        self.asked, self.posted, self.status, self.is_answering = [], [], 200, threading.Event()
        self.is_answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = url = f"http://127.0.0.1:{self._server.server_port}"
        endpoints = {
            "jwks_uri": f"{url}/keys",
            "authorization_endpoint": f"{url}/auth",
            "token_endpoint": f"{url}/token",
        }
        self.pages = {DISCOVERY: {"issuer": url, **endpoints}, "/keys": {"keys": [public_key("first")]}}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_answering.set()
        self._server.shutdown()
        self._server.server_close()

    def claims(self, sub="alice", **changes):
        """A change to None leaves the claim out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": sub, "exp": int(time.time()) + 3600} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, sub="alice", *, key="first", algorithm="RS256", header=None, **changes):
        signer = private_key(key, algorithm.replace("PS", "RS"))
        payload = json.dumps(self.claims(sub, **changes)).encode()
        return jwt.api_jws.encode(payload, signer, algorithm, {"kid": key} if header is None else header)

    @contextmanager
    def serving(self, store, options=None, **settings):
        with serving(store, oidc=Oidc(self.url, AUDIENCE, **settings), **options or {}) as server:
            yield server

    def _handler(self):
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.asked.append(self.path)
                issuer.is_answering.wait(60)
                body = json.dumps(issuer.pages.get(self.path, {})).encode()
                self.send_response(issuer.status if self.path in issuer.pages else 404)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def do_POST(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                issuer.posted.append((form, self.headers["Authorization"]))
                self.do_GET()

            def log_message(self, *_):
                pass

        return Handler
