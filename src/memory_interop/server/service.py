"""What a running server shares between its requests. All of it can be lost: the log has the state."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from ..access.engine import LimitedEngine
from ..access.quotas import Quotas
from ..access.records import Token
from ..access.tokens import Tokens
from ..log.sqlite.connection import IN_MEMORY
from ..log.sqlite.log import SqliteLog
from ..model.json_pieces import NeedsThread, hurried
from ..projections.catalog.cache import Catalog
from ..requests.base import Scope
from ..store.stores import MemoryStore
from .console.summaries import Summaries
from .feeds import Feeds
from .oidc.issuer import Issuer, TokensAndIssuer
from .oidc.resource import Resource
from .oidc.settings import Oidc
from .telemetry import Telemetry
from .turns import PER_SPACE, Turns
from .upkeep import Upkeep

T = TypeVar("T")

_TOKEN_THREADS, _PROBE_THREADS = 16, 2


class Service:
    def __init__(
        self,
        store: MemoryStore,
        requests_per_space: int = PER_SPACE,
        max_space_bytes: int | None = None,
        max_model_calls: int | None = None,
        oidc: Oidc | None = None,
        public_url: str | None = None,
    ) -> None:
        self.store = store
        self.issuer = Issuer(oidc) if oidc else None
        self.resource = Resource(oidc, public_url)
        self.tokens = TokensAndIssuer(store, self.issuer) if self.issuer else Tokens(store)
        self.quotas = Quotas(self.tokens, max_space_bytes, max_model_calls)
        self.upkeep = Upkeep(store, self.quotas)
        self.telemetry = Telemetry(self.quotas)
        self.turns = Turns(requests_per_space)
        # Apart from the threads that do the requests' work, which may all be busy.
        self.token_threads, self.probe_threads = CapacityLimiter(_TOKEN_THREADS), CapacityLimiter(_PROBE_THREADS)
        self.is_stopping = False
        log = self.tokens.engine.log
        self.catalog = next(each for each in self.tokens.engine.projections if isinstance(each, Catalog))
        self.feeds = Feeds(log)
        self.summaries = Summaries(log)
        self.tokens.engine.projections.append(self.summaries)
        self._reads_never_wait = isinstance(log, SqliteLog) and log.name != IN_MEMORY

    def store_for(self, token: Token, space: str = "") -> MemoryStore:
        """The store as a token may use it."""
        engine = LimitedEngine(self.tokens, token, self.upkeep.note_change, self.quotas.guard)
        return self.store.view(scope=Scope(space), reader=None, engine=engine)

    def stop(self) -> None:
        """Ends the open feeds, and fails the probe for readiness."""
        self.is_stopping = True
        self.feeds.wake_all()

    async def look_up(self, read: Callable[[], T], threads: CapacityLimiter | None = None) -> T:
        """Runs a read of a few rows. On SQLite it runs inline, which is faster, unless it meets a large value."""
        if self._reads_never_wait:
            with suppress(NeedsThread), hurried():
                return read()
        return await to_thread.run_sync(read, limiter=threads)
