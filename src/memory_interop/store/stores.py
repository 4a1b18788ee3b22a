"""The store, and the same store for asyncio."""

import copy
import os
from collections.abc import Iterable
from typing import Any, Self, Unpack, cast

from ..config import Default, Settings, load_settings
from ..model import checks
from ..model.errors import InvalidInput, StoreUnavailable, missing_extra
from ..model.times import Clock
from ..requests.base import Engine, R, Request, Scope
from ..requests.reads import Read
from ..requests.writes import Commit
from .aio import AsyncVerbs
from .batch import commit
from .follower import wait_for_starts
from .recorder import Reader
from .verbs import Verbs, ViewChanges

_DEFAULT, _NATIVE = Default("default"), Default("native")


class MemoryStore(Verbs):
    """A shared memory. It is safe to use from many threads, and its location from many processes.

    Use it in a `with` block, or call `close()`. A `Time` is an aware datetime or ISO 8601 text, a `Duration` is seconds
    or a timedelta, and an `AsOf` is a position or a time. Any verb raises InvalidInput for a wrong argument,
    StoreUnavailable if the log fails, and PermissionDenied if a server's token does not allow it.
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | Any = None,
        *,
        space: str | None = _DEFAULT,
        backend: str | Any = _NATIVE,
        embedder: str | Any = _DEFAULT,
        token: str | None = None,
        clock: Clock | None = None,
        **backend_options: Any,
    ) -> None:
        """Opens a store, and makes it if it is new. What is left out comes from the environment or the config file.

        Args:
            location: A file, ":memory:", a database's URL or a server's address.
            space: Whose memories the verbs work on. With None, choose one with `space()`.
            backend: Where search looks for candidates. `backend_options` are its options.
            embedder: What turns text into vectors. "none" searches by keywords.
            token: A server's bearer token.
            clock: A function that gives the time, for tests.

        Raises:
            IncompatibleStore: The location holds something else, or a newer format.
        """
        chosen = {"location": location, "space": space, "backend": backend, "embedder": embedder, "token": token}
        settings = load_settings(chosen | backend_options)
        self._scope = Scope("" if settings.space is None else checks.check_space(settings.space))
        self._reader: Reader | None = None
        self._engine = _open_engine(settings, clock)
        self._is_view = False

    @property
    def scope(self) -> Scope:
        return self._scope

    @property
    def engine(self) -> Engine:
        return self._engine

    @property
    def reader(self) -> Reader | None:
        return self._reader

    @property
    def aio(self) -> "AsyncMemoryStore":
        """This store, with verbs to await."""
        shared = AsyncMemoryStore.__new__(AsyncMemoryStore)
        shared.sync = self
        return shared

    def view(self, **changes: Unpack[ViewChanges]) -> Self:
        view = copy.copy(self)
        vars(view).update({f"_{name}": item for name, item in changes.items()}, _is_view=True)
        return view

    def run(self, request: Request[R]) -> R:
        if not isinstance(request, Request):
            raise InvalidInput(f"run takes a request, not {checks.brief(request)}. Give a write such as Put to commit.")
        scope = self._scope
        if request.operation.space == "required":
            wait_for_starts(self._engine, scope.space or self.require_space())
        if isinstance(request, Commit):
            return cast(R, commit(self._engine, scope, request))
        if not ((self._reader or scope.also_read) and isinstance(request, Read)):
            return self._engine.run(scope, request)
        if scope.also_read and request.operation.also_reads and isinstance(request.as_of, int):
            raise InvalidInput("A position belongs to one space, and this view reads several. Give as_of as a time.")
        result: R = self._engine.run(scope, request)
        if self._reader:
            head = getattr(result, "positions", {}).get(scope.space)
            self.record_read(request.operation.name, request.shown(result), request.asked, request.as_of, head)
        return result

    def close(self) -> None:
        """Closes the store and its views. Closing a view leaves the store open."""
        if not self._is_view:
            self._engine.close()


class AsyncMemoryStore(AsyncVerbs):
    """`MemoryStore` for asyncio, with the same arguments. `sync` is the store behind it.

    It has every verb of `MemoryStore`, to await. Use `async with` for the store and a batch, and `async for` for
    `replay` and `subscribe`.
    """

    sync: MemoryStore

    def __init__(self, location: Any = None, **settings: Any) -> None:
        self.sync = MemoryStore(location, **settings)

    __init__.__wrapped__ = MemoryStore.__init__  # type: ignore[attr-defined]  # for help() and inspect.signature()

    def space(self, name: str, also_read: Iterable[str] | None = None) -> "AsyncMemoryStore":
        """As `MemoryStore.space`."""
        return self.sync.space(name, also_read).aio

    def acting_as(self, agent_id: str, run_id: str | None = None) -> "AsyncMemoryStore":
        """As `MemoryStore.acting_as`."""
        return self.sync.acting_as(agent_id, run_id).aio


AnyStore = Verbs | AsyncMemoryStore


def sync_store(store: AnyStore) -> MemoryStore:
    """The store behind an async store or an adapter."""
    shared = store.sync if isinstance(store, AsyncMemoryStore) else getattr(store, "store", store)
    if not isinstance(shared, MemoryStore):
        raise InvalidInput(f"This takes a MemoryStore, not {checks.brief(store)}. Open one with MemoryStore().")
    return shared


def _open_engine(settings: Settings, clock: Clock | None) -> Engine:
    if clock is not None and not callable(clock):
        raise InvalidInput("clock must be a function that returns an aware datetime, or seconds since 1970.")
    if isinstance(settings.location, str) and settings.location.lower().startswith(("http://", "https://")):
        if clock is not None:
            raise InvalidInput("A server keeps its own time. Leave out clock, or give it to the server's store.")
        try:
            from ..client.engine import RemoteEngine
        except ImportError as error:
            raise StoreUnavailable(missing_extra("A server's location", "client")) from error
        return RemoteEngine(settings)
    # Imported here, so that importing the package loads no driver and no NumPy.
    from .assembly import open_local

    return open_local(settings, clock)
