"""What a running server shares between its requests. All of it can be lost: the log has the state."""

from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from ..access.engine import LimitedEngine
from ..access.tokens import Token, Tokens
from ..engine.protocol import Engine
from ..log.sqlite.file import IN_MEMORY
from ..log.sqlite.log import SqliteLog
from ..store.sync import MemoryStore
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
        self._reads_never_wait = isinstance(log, SqliteLog) and log.name != IN_MEMORY

    def store_for(self, token: Token, space: str | None = None) -> MemoryStore:
        """The store as a token may use it."""
        engine: Engine = LimitedEngine(self.tokens.engine, token, self.upkeep.note_change)
        return self.store._view(_engine=engine, _space=space, _also_read=(), _recorder=None)

    async def look_up(self, read: Callable[[], T]) -> T:
        """Runs a read of a few rows. A file answers in less time than the change of threads would take."""
        return read() if self._reads_never_wait else await run_in_threadpool(read)
