"""A tenant's requests take turns, so that however many or slow they are, they leave threads for the others."""

import asyncio
import weakref
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

import anyio
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from ..access.records import Token

PER_SPACE = 8
_PER_SUBJECT = 4  # times as many as in one space
_IN_ALL = 16


class Turns:
    """A request waits on the event loop, in the line of its space and then in that of its token's subject.

    Neither will do alone: a space can have many tokens, and a token many spaces.
    """

    def __init__(self, per_space: int) -> None:
        self.threads = _IN_ALL * per_space
        self._per_space = per_space
        self._lines: weakref.WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = weakref.WeakValueDictionary()

    @asynccontextmanager
    async def taken(
        self, token: Token, space: str | None, receive: Receive | None = None, *, is_about_tokens: bool = False
    ) -> AsyncIterator[None]:
        """Raises ClientDisconnect if `receive`, which has given the whole body, tells that the caller left the line."""
        subject = token.account
        with ExitStack() as held:
            if is_about_tokens:  # a line of its own, so that a tenant can revoke the token that fills the others
                await _join(self._line("tokens", subject, self._per_space), held, receive)
            else:
                if space := _space_of(token, space):
                    await _join(self._line("space", space, self._per_space), held, receive)
                await _join(self._line("subject", subject, _PER_SUBJECT * self._per_space), held, receive)
            yield

    def _line(self, kind: str, name: str, turns: int) -> asyncio.Semaphore:
        if (line := self._lines.get((kind, name))) is None:
            line = self._lines[kind, name] = asyncio.Semaphore(turns)
        return line


def _space_of(token: Token, named: str | None) -> str | None:
    """The space that is named, or else the token's only one. No one stands in the line of another's space."""
    if named and any(grant.reaches(named) for grant in token.grants):
        return named
    own = {grant.only_space for grant in token.grants} - {None}
    return own.pop() if len(own) == 1 else None


async def _join(line: asyncio.Semaphore, held: ExitStack, receive: Receive | None) -> None:
    if receive is None or not line.locked():
        await line.acquire()
        held.callback(line.release)
        return
    has_left = False

    async def watch_caller() -> None:
        nonlocal has_left
        while (await receive())["type"] != "http.disconnect":
            pass
        has_left = True
        waiting.cancel_scope.cancel()

    async with anyio.create_task_group() as waiting:
        waiting.start_soon(watch_caller)
        await line.acquire()
        held.callback(line.release)
        waiting.cancel_scope.cancel()
    if has_left:
        raise ClientDisconnect
