"""The erasure of a whole user or space, as a job that outlasts the request which started it."""

import asyncio
import secrets
from typing import Any, Literal

from starlette.concurrency import run_in_threadpool

from ..access.records import Token
from ..log.heads import read_heads
from ..log.pages import read_between
from ..model.errors import InvalidInput, LimitExceeded, MemoryInteropError, NotFound
from ..model.json_form import plain
from ..model.results import ErasureReceipt, Holdings
from ..requests.erasures import Erase, GetHoldings
from ..store.views import stamped
from .problems import describe, note_unexpected
from .service import Service

_MOST_RUNNING, _MOST_KEPT = 4, 64
_SHORTEST_TICKET = 32

Extent = Literal["space", "workspaces", "user"]
"""One space, that and the spaces below it, or those and their consents and tokens too."""


def holdings_of(service: Service, space: str, extent: Extent) -> Holdings:
    """What goes beside the space. It checks no token."""
    if extent == "space":
        return Holdings([], [], [])
    held = service.store.space(space).run(GetHoldings())
    return held if extent == "user" else Holdings(held.workspaces, [], [])


class Job:
    def __init__(self, service: Service, token: Token, space: str, extent: Extent) -> None:
        self._service, self.token, self.space, self.extent = service, token, space, extent
        self._log = service.tokens.engine.log
        self._starts: dict[str, int] = {}
        self._total: int | None = None
        self.task = asyncio.create_task(self._run())

    def progress(self) -> dict[str, int | None]:
        """Each erased memory adds one event. So does another's write, which makes this an estimate."""
        if self._total is None:
            return {"done": 0, "total": None}
        heads = read_heads(self._log, list(self._starts))
        done = sum(max(0, heads[space].position - start) for space, start in self._starts.items())
        return {"done": min(done, self._total), "total": self._total}

    async def _run(self) -> dict[str, Any]:
        """The result is a `receipt` or a `problem`."""
        try:
            async with self._service.turns.taken(self.token, self.space):
                return {"receipt": await run_in_threadpool(self._erase)}
        except MemoryInteropError as error:
            return {"problem": describe(error, self.token)["detail"]}
        except Exception as error:
            return {"problem": note_unexpected(error)}

    def _erase(self) -> dict[str, Any]:
        store = stamped(self._service.store_for(self.token, self.space), actor="console")
        held = holdings_of(self._service, self.space, self.extent)
        self._starts = {space: self._log.head(space).position for space in (self.space, *held.workspaces)}
        self._total = sum(
            len({record.created for record in read_between(self._log, space, 0, head) if not record.erased})
            for space, head in self._starts.items()
        )
        if self.extent == "user":
            receipt = store.run(Erase(user=True))
        else:  # the deepest first, since a receipt tells of what is left below its space
            names = sorted(self._starts, reverse=True)
            receipt = ErasureReceipt.of([store.space(name).run(Erase(everything=True)) for name in names])
        return {
            "user" if self.extent == "user" else "space": self.space,
            "erased_at": plain(self._service.tokens.now()),
            "erased_by": self.token.subject or self.token.id,
            "spaces": list(self._starts),
            "consents": len(held.consents),
            "tokens": len(held.tokens),
            **receipt.to_dict(),
        }


class Jobs:
    """The latest jobs of this process, by ticket. Use it on the event loop.

    A ticket is a secret that the caller chooses. It fetches the receipt, since the erasure may end the caller's token.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._jobs: dict[str, Job] = {}

    def start(self, token: Token, space: str, extent: Extent, ticket: str | None) -> Job:
        """With the ticket of the same erasure, it returns that job."""
        ticket = secrets.token_hex(_SHORTEST_TICKET) if ticket is None else ticket
        if len(ticket) < _SHORTEST_TICKET:
            raise InvalidInput(f"The key fetches the receipt, so give it {_SHORTEST_TICKET} or more random characters.")
        if earlier := self._jobs.get(ticket):
            if (earlier.token.id, earlier.space, earlier.extent) != (token.id, space, extent):
                raise InvalidInput("The key belongs to another erasure. Choose a new one.")
            return earlier
        if (
            sum(job.token.account == token.account and not job.task.done() for job in self._jobs.values())
            >= _MOST_RUNNING
        ):
            raise LimitExceeded(f"{_MOST_RUNNING} erasures of yours are still running. Wait for one to end.")
        for ended in [other for other, job in self._jobs.items() if job.task.done()][:-_MOST_KEPT]:
            del self._jobs[ended]
        job = self._jobs[ticket] = Job(self._service, token, space, extent)
        return job

    def find(self, ticket: str) -> Job:
        if job := self._jobs.get(ticket):
            return job
        raise NotFound("This server knows no such erasure: it never began, or the server has been restarted.")
