"""Requests to a server: the token, retries, and errors raised again as what they were."""

import os
import random
import time
from typing import Any

import httpx

from ..model.checks import to_json
from ..model.errors import IncompatibleStore, InvalidInput, MemoryInteropError, PermissionDenied, StoreUnavailable
from ..model.problems import PROBLEM_TYPE, from_problem
from ..proxies import client_for

_CONNECT_SECONDS = 5.0
_FIRST_CONTACT_SECONDS = 2.0  # a wrong address should fail soon
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_GATEWAY_FAILURES = (502, 503, 504)
_IN_DOUBT = "If the call was a change, it may or may not have been made."


class _Passing(Exception):
    """A failure that may be over soon. `may_have_run` is false if the server surely did nothing."""

    def __init__(self, error: MemoryInteropError, may_have_run: bool, pause: float = 0) -> None:
        self.error = error
        self.may_have_run = may_have_run
        self.pause = pause


class Connection:
    def __init__(self, location: str, token: str | None, timeout: float, retry_for: float) -> None:
        self.url = _check_url(location)
        token = token.strip() if isinstance(token, str) else token
        if token is not None and not (isinstance(token, str) and token.isascii() and token.isprintable()):
            raise InvalidInput("token must be the text that `memory-interop token create` printed.")
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._timeout = timeout
        self._retry_for = retry_for
        self._has_answered = False
        self._is_closed = False
        self._pid, self._client = os.getpid(), self._new_client()

    def ask(
        self,
        method: str,
        path: str,
        query: dict[str, Any],
        body: Any = None,
        *,
        repeatable: bool = True,
        extra_seconds: float | None = 0,
    ) -> Any:
        """The answer's JSON. What is not `repeatable` is sent again only if it surely had no effect.

        `extra_seconds` lengthens the timeout, and None lifts it.
        """
        content = None if body is None else to_json(body).encode()
        seconds = None if extra_seconds is None else self._timeout + extra_seconds
        timeout = httpx.Timeout(seconds, connect=min(_CONNECT_SECONDS, self._timeout))
        pause, deadline, is_in_doubt = _FIRST_PAUSE, None, False
        while True:
            try:
                return self._send(method, path, query, content, timeout)
            except _Passing as failure:
                error, wait = failure.error, max(failure.pause, pause * random.uniform(0.5, 1))
                is_in_doubt |= failure.may_have_run
            except PermissionDenied as refusal:  # the token may have ended between two attempts
                if is_in_doubt and method != "GET":
                    raise PermissionDenied(f"{refusal} {_IN_DOUBT}") from None
                raise
            patience = self._retry_for if self._has_answered else min(self._retry_for, _FIRST_CONTACT_SECONDS)
            deadline = deadline or time.monotonic() + patience
            if (is_in_doubt and not repeatable) or time.monotonic() + wait > deadline:
                if is_in_doubt and method != "GET":
                    raise StoreUnavailable(f"{error} {_IN_DOUBT}")
                raise error
            time.sleep(wait)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def close(self) -> None:
        self._is_closed = True
        if self._pid == os.getpid():
            self._client.close()

    def _new_client(self) -> httpx.Client:
        # Loading the certificates is slow, and plain HTTP has no use for them.
        return client_for(self.url, headers=self._headers, verify=self.url.startswith("https"))

    def _send(
        self, method: str, path: str, query: dict[str, Any], content: bytes | None, timeout: httpx.Timeout
    ) -> Any:
        if self._pid != os.getpid():  # after a fork, the open connections are the parent's
            self._client, self._pid = self._new_client(), os.getpid()
        try:
            if self._is_closed:
                raise RuntimeError
            answer = self._client.request(
                method, f"{self.url}/v1{path}", params=query, content=content, timeout=timeout
            )
        except httpx.RequestError as error:
            reason = str(error) or type(error).__name__
            message = f"No answer from {self.url} ({reason}). Check the address, and that the server runs."
            raise _Passing(StoreUnavailable(message), not isinstance(error, _NEVER_SENT)) from None
        except RuntimeError:
            if not self._is_closed:
                raise
            raise StoreUnavailable(f"The store at {self.url} is closed. Open a new MemoryStore.") from None
        self._has_answered = True
        return self._read(answer)

    def _read(self, answer: httpx.Response) -> Any:
        kind, status = answer.headers.get("content-type", "").partition(";")[0], answer.status_code
        error: MemoryInteropError
        try:
            if answer.is_success and kind == "application/json":
                return answer.json()
            problem = answer.json() if kind == PROBLEM_TYPE else {}
            error = from_problem(problem)
            passes = problem["code"] == "store_unavailable"
        except (ValueError, KeyError, TypeError):
            error, passes = self._foreign(status), status in _GATEWAY_FAILURES
        if status == 429:
            asked = answer.headers.get("retry-after", "")
            raise _Passing(error, False, int(asked) if asked.isdecimal() else 0)
        raise _Passing(error, True) if passes else error

    def _foreign(self, status: int) -> MemoryInteropError:
        if status < 300 or status == 404:
            return IncompatibleStore(f"What answers at {self.url} is not a memory-interop server. Check the address.")
        return StoreUnavailable(f"A proxy at {self.url} answered with status {status}. Check it, and the address.")


def _check_url(location: str) -> str:
    try:
        url = httpx.URL(location)
        if url.host and not (url.userinfo or url.query or url.fragment) and (url.port or 1) in range(1, 65536):
            return str(url).rstrip("/")
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InvalidInput("A server's location is like 'https://memory.example.org:8765'. Give its token as token=.")
