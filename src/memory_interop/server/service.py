"""What a running server shares between its requests. All of it can be lost: the log has the state."""

from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from ..access.engine import LimitedEngine
from ..access.records import Token
from ..access.tokens import Tokens
from ..log.sqlite.connection import IN_MEMORY
from ..log.sqlite.log import SqliteLog
from ..requests.base import Scope
from ..store.stores import MemoryStore
from .console.summaries import Summaries
from .telemetry import Telemetry
from .upkeep import Upkeep

T = TypeVar("T")


class Service:
    def __init__(self, store: MemoryStore) -> None:
        self.store = store
        self.tokens = Tokens(store)
        self.upkeep = Upkeep(store)
        self.telemetry = Telemetry()
        self.is_stopping = False
        log = self.tokens.engine.log
        self.summaries = Summaries(log)
        self.tokens.engine.projections.append(self.summaries)
        self._reads_never_wait = isinstance(log, SqliteLog) and log.name != IN_MEMORY

    def store_for(self, token: Token, space: str = "") -> MemoryStore:
        """The store as a token may use it."""
        engine = LimitedEngine(self.tokens, token, self.upkeep.note_change)
        return self.store.view(scope=Scope(space), reader=None, engine=engine)

    async def look_up(self, read: Callable[[], T]) -> T:
        """Runs a read of a few rows. On SQLite it runs inline, which is faster than switching threads."""
        return read() if self._reads_never_wait else await run_in_threadpool(read)
