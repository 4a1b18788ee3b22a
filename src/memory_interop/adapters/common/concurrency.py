"""Blocking work under asyncio, and values that follow a run across its threads and tasks."""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

R = TypeVar("R")


def threaded(function: Callable[..., R]) -> Callable[..., Coroutine[Any, Any, R]]:
    """The async form of a blocking function or method. It runs on a worker thread."""

    @functools.wraps(function)
    async def call(*args: Any, **kwargs: Any) -> R:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


@contextmanager
def bound(variable: ContextVar[R], value: R) -> Iterator[None]:
    """Sets a context variable for the length of a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
