"""A real agent of each framework, with a scripted model. One module a framework, named as its adapter stamps it.

A module has two functions, plain or async. `store` was opened with space=None, and the user's space is `user_id`.

    converse(store, user_id, *turns)   holds a new conversation through the automatic form; returns what the model was
                                       sent at each call. A turn is the user's text, and then the model's tool calls.
    write(store, user_id, fact)        runs an agent that stores the fact in its framework's own form
"""

import asyncio
import inspect
from importlib import import_module


def drive(framework, verb, store, user_id, *arguments):
    result = getattr(import_module(f"{__name__}.{framework}"), verb)(store, user_id, *arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def converse(framework, store, user_id, *turns):
    """A turn with no tool call may be just its text."""
    return drive(framework, "converse", store, user_id, *((turn,) if isinstance(turn, str) else turn for turn in turns))
