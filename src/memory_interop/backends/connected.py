"""What the built-in backends share: their options, their name, and a client that connects when first needed."""

import atexit
import contextlib
import glob
import hashlib
import os
import re
import shutil
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar
from urllib.parse import unquote

from ..model.checks import brief, check_number
from ..model.errors import BackendUnavailable, InvalidInput, MemoryInteropError
from .protocol import DEFAULT_TIMEOUT, Capabilities

Client = TypeVar("Client")
T = TypeVar("T")
Path = str | os.PathLike[str]

DEFAULT_COLLECTION = "memory_interop"
MAX_TEXT = 6000  # characters for a backend that takes text, whose model could reject a longer one on every retry

_COLLECTION = re.compile(r"[A-Za-z][A-Za-z0-9_-]{1,46}[A-Za-z0-9]")
# Not urlsplit, which would take a password with an unescaped "/" or "#" for a part of the place.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]*://)(?:[^:/?#]*(?::(?!\d+[/?,])(?P<password>.*))?@)?(?P<place>[^?#@]*)(?:[?#].*)?"
)


def digest(*names: str) -> str:
    """32 hex digits, which need no escaping in any query language."""
    return hashlib.blake2b("\0".join(names).encode(), digest_size=16).hexdigest()


def describe(error: BaseException) -> str:
    """Formats a driver's error as a sentence."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".strip().rstrip(".:") + "."


class Connected(ABC, Generic[Client]):
    """A backend with a lazily opened client.

    `kind` is its entry point's name. One with a `suffix` is embedded, and by default keeps its files beside the log.
    `option_names` are the options that `open_backend` lets through to its constructor.
    """

    kind: ClassVar[str]
    suffix: ClassVar[str | None] = None
    option_names: ClassVar[tuple[str, ...]] = ("url", "path", "collection", "api_key", "timeout")
    residue: ClassVar[str | None] = None  # see `Capabilities.residue`
    reads_back: ClassVar[bool] = False  # a crash or failover of its server can lose a confirmed write
    is_serial: ClassVar[bool] = False  # calls to its server run one at a time, as those to an embedded engine do
    capabilities = Capabilities()
    _client: Client | None

    def __init__(
        self,
        *,
        url: str | None = None,
        path: Path | None = None,
        collection: str = DEFAULT_COLLECTION,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        if not isinstance(collection, str) or not _COLLECTION.fullmatch(collection):
            raise InvalidInput(
                "collection must be 3 to 48 letters, digits, '_' or '-', from a letter to a letter or digit, "
                f"not {brief(collection)}."
            )
        if check_number(timeout, "timeout") <= 0:
            raise InvalidInput(f"timeout must be more than 0 seconds, not {timeout}.")
        if url is not None and path is not None:
            raise InvalidInput(f"The backend {self.kind!r} takes a url or a path, not both.")
        parts = _URL.fullmatch(url) if isinstance(url, str) else None
        if url is not None and not parts:
            raise InvalidInput(f"The url of the backend {self.kind!r} must have the form scheme://host:port.")
        if path is not None and (not isinstance(path, str | os.PathLike) or not os.fspath(path)):
            raise InvalidInput(f"path must name a file or a folder, not {brief(path)}.")
        if api_key is not None and not isinstance(api_key, str):
            raise InvalidInput("api_key must be text.")
        self.url = url or ""
        self.path = "" if path is None else os.path.realpath(os.path.expanduser(path))
        self.collection, self.api_key, self.timeout = collection, api_key, timeout
        lookup = self.reads_back and bool(url)  # an embedded engine cannot restart between two calls
        self.capabilities = replace(self.capabilities, residue=self.residue, timeout=timeout, lookup=lookup)
        place = parts["scheme"] + parts["place"].rstrip("/") if parts else self.path or self._place()
        self.name = f"{self.kind}:{place}#{collection}"
        password = (parts and parts["password"]) or ""
        self._secrets = [secret for secret in (api_key, password, unquote(password)) if secret]
        self._closed = False
        self._forget_client()
        if self.path:
            with _forking:
                _in_process.add(self)

    @classmethod
    def beside(cls, location: Any) -> dict[str, Any]:
        """The options that put its data next to this log."""
        location = os.fspath(location) if isinstance(location, os.PathLike) else location
        if cls.suffix is None or not isinstance(location, str) or "://" in location:
            return {}
        if location == ":memory:":
            folder = tempfile.mkdtemp(prefix="memory-interop-")
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            location = os.path.join(folder, "memory")
        return {"path": location + cls.suffix}

    def close(self) -> None:
        self._closed = True
        with contextlib.ExitStack() as locked:
            if self.pause(locked):
                self._release(self._client)

    def pause(self, until: contextlib.ExitStack) -> bool:
        """Waits for the running call, and blocks new ones until the stack is closed. False if the wait timed out."""
        if is_locked := self._process == os.getpid() and self._lock.acquire(timeout=self.timeout):
            until.callback(self._lock.release)
        return is_locked

    @abstractmethod
    def _connect(self) -> Client: ...

    def _disconnect(self, client: Client) -> None:
        client.close()  # type: ignore[attr-defined]

    def _place(self) -> str:
        """The location part of `name`, for a backend with neither a url nor a path."""
        places = " or a ".join(name for name in ("url", "path") if name in self.option_names)
        raise InvalidInput(f"The backend {self.kind!r} needs to know where its data is. Give it a {places}.")

    def _use(self, work: Callable[[Client], T]) -> T:
        """Runs `work` with the client, and masks secrets in any error.

        If the client was already open, it may be stale after a server restart, so a failure is retried once.
        """
        if self._process != os.getpid():
            self._forget_client()
        try:
            if self._client is not None:
                with contextlib.suppress(Exception):
                    return self._attempt(work)
            return self._attempt(work)
        except Exception as error:
            text = describe(error)
            if not any(secret in text for secret in self._secrets):
                raise
            for secret in self._secrets:
                text = text.replace(secret, "***")
            raise RuntimeError(text) from None

    def _attempt(self, work: Callable[[Client], T]) -> T:
        with self._lock if self.is_serial or not self.url else contextlib.nullcontext():
            with self._lock:
                if self._closed:
                    raise BackendUnavailable(f"The backend {self.name} is closed. Open a new store.")
                if self._client is None:
                    self._client = self._connect_to_files() if self.path else self._connect()
                client = self._client
                self._calls[id(client)] += 1
            has_failed = False
            try:
                return work(client)
            except Exception as error:
                has_failed = not isinstance(error, MemoryInteropError)
                raise
            finally:
                with self._lock:
                    self._calls -= Counter([id(client)])
                    if has_failed or client is not self._client:
                        self._release(client)

    def _connect_to_files(self) -> Client:
        """Connects, and makes the engine's new files private to their owner. Existing files keep their modes."""
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        before, client = _files_at(self.path), self._connect()
        for made in _files_at(self.path) - before:
            with contextlib.suppress(OSError):  # a journal that has gone again, or a file system with no modes
                os.chmod(made, 0o700 if os.path.isdir(made) else 0o600)
        return client

    def _release(self, client: Client | None) -> None:
        """Retires the client. It is closed once no call is using it, so that one failure does not cause others."""
        if client is self._client:
            self._client = None
        if client is not None and not self._calls[id(client)]:
            with contextlib.suppress(Exception):  # a retired client is often broken
                self._disconnect(client)

    def _forget_client(self) -> None:
        """Starts with no client. Also called after a fork, when the connection and the lock are the parent's."""
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._calls = Counter[int]()  # how many are using each client
        self._client = None


def _files_at(path: str) -> set[str]:
    """The files that an engine may own: it treats its path as a folder or as a file name prefix."""
    return {found for ending in ("*", f"{os.sep}*") for found in glob.glob(glob.escape(path) + ending)}


_in_process: weakref.WeakSet[Connected[Any]] = weakref.WeakSet()
_forking = threading.Lock()
_paused = contextlib.ExitStack()


def _pause_engines() -> None:
    """Before a fork. A child that inherits an engine in mid-write would roll back its parent's write."""
    _forking.acquire()
    for backend in _in_process:
        backend.pause(_paused)


def _resume_engines() -> None:
    _paused.close()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_engines, after_in_parent=_resume_engines, after_in_child=_resume_engines)
