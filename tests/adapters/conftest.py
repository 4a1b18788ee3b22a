"""Lets a test be `async def`."""

import asyncio
import functools
import inspect

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if inspect.iscoroutinefunction(test := pyfuncitem.obj):
        pyfuncitem.obj = functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture
def off_the_loop(store, monkeypatch):
    """Fails the test if the store is read or written on a thread that runs an event loop."""

    def guarded(name, work):
        def call(*args):
            assert asyncio._get_running_loop() is None, f"{name} blocked the event loop"
            return work(*args)

        return call

    for name in ("batch", "get", "search", "query"):
        monkeypatch.setattr(store.engine, name, guarded(name, getattr(store.engine, name)))
