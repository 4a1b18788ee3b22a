"""Whose run it is. The automatic forms and the tools take their space from here, so that they agree."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from ...model.checks import brief, check_name, optional_name
from ...model.errors import InvalidInput
from ...store.stores import MemoryStore
from ...store.views import in_space
from .spaces import USER_SPACE, SpaceTemplate
from .tools import TOOL_NAMES, MemoryTools, memory_tools, threaded

UNCHOSEN = (None, "default")
"""The spaces of a store for which the caller named none."""


class Run(NamedTuple):
    """What a run's other memory objects say about it."""

    space: str | None = None
    per_user: bool = False  # whether the space was named by the run's user, and not when an object was made
    session_id: str | None = None

    def of_user(self, space: str | None) -> "Run":
        """The same run, once its user's space is known. It refuses a conversation that is kept elsewhere."""
        return self if space is None else Run(one_space(space, self.space), True, self.session_id)


class Users:
    """From the user's id, which a run holds under `space_key`, to a space. With no key, runs name no user."""

    def __init__(self, space_key: str | None, space: str = USER_SPACE) -> None:
        self.key = optional_name(space_key, "space_key")
        self._template = SpaceTemplate(space)
        if space_key is None and space != USER_SPACE:
            raise InvalidInput("A space template needs space_key. For one fixed space, use adapter.space(name).")

    def space(self, example: str, *holders: object) -> str | None:
        """`holders` are dicts or objects that may have the id. `example` shows how to pass it, under `KEY`."""
        if self.key is None:
            return None
        ids = [each.get(self.key) if isinstance(each, Mapping) else getattr(each, self.key, None) for each in holders]
        space = one_space(*(self._template.name(user_id=id) for id in ids if id is not None))
        if space is None:
            fix = example.replace("KEY", repr(self.key))
            raise InvalidInput(f"This memory keeps each user apart, and the run names no user. Pass {fix}.")
        return space


def one_space(*spaces: str | None) -> str | None:
    named = sorted({space for space in spaces if space is not None})
    if len(named) > 1:
        raise InvalidInput(
            f"This run names two spaces, {brief(named[0])} and {brief(named[1])}, which could mix users. "
            "Give it one user, and give all its memory objects that user's space."
        )
    return named[0] if named else None


def view_for(store: MemoryStore, run: Run) -> MemoryStore:
    """The store in the run's space. A space that the caller chose gives way to a user's, but not to another choice."""
    if run.space is None or run.space == store.space_name:
        store.require_space()
        return store
    if not run.per_user and store.space_name not in UNCHOSEN:
        raise InvalidInput(
            f"This conversation is kept in the space {brief(run.space)}, and another of its memory objects uses "
            f"{brief(store.space_name)}, which could mix users. Make both from one space. "
            "For tools that are meant to be shared, pass tools(fixed=True)."
        )
    return in_space(store, run.space)


def is_same_store(one: MemoryStore, other: MemoryStore) -> bool:
    """Whether both write to one space of one log, even if each opened it."""
    if one.space_name != other.space_name:
        return False
    return one.engine is other.engine or ":memory:" != one.engine.location == other.engine.location


class RunTools:
    """The four tools, in the space and the session of whichever run calls them."""

    def __init__(self, store: MemoryStore, agent_id: str, fixed: bool) -> None:
        self._store = store
        self._agent_id = check_name(agent_id, "agent_id")
        self._fixed = fixed
        if fixed:
            store.require_space()

    def plain(self, run_of: Callable[[Any], Run], context: inspect.Parameter | None = None) -> list[Callable[..., str]]:
        """`context` is the parameter in which a framework passes its run. Its value goes to `run_of`."""

        def make(name: str) -> Callable[..., str]:
            signature = _signature(name, context)

            def tool(*args: Any, **kwargs: Any) -> str:
                arguments = signature.bind(*args, **kwargs).arguments
                return self.call(name, run_of(arguments.pop(context.name, None) if context else None), arguments)

            tool.__name__ = tool.__qualname__ = name
            tool.__doc__ = getattr(MemoryTools, name).__doc__
            tool.__annotations__ = {each.name: each.annotation for each in signature.parameters.values()}
            tool.__annotations__["return"] = str
            vars(tool)["__signature__"] = signature
            return tool

        return list(map(make, TOOL_NAMES))

    def threaded(
        self, run_of: Callable[[Any], Run], context: inspect.Parameter | None = None
    ) -> list[Callable[..., Awaitable[str]]]:
        return list(map(threaded, self.plain(run_of, context)))

    def call(self, name: str, run: Run, arguments: Mapping[str, Any]) -> str:
        view = self._store if self._fixed else view_for(self._store, run)
        session_id = run.session_id if run.space in (None, view.space_name) else None
        tools = memory_tools(view, self._agent_id, session_id=session_id)
        return tools[TOOL_NAMES.index(name)](**arguments)


def _signature(name: str, context: inspect.Parameter | None) -> inspect.Signature:
    signature = inspect.signature(getattr(MemoryTools, name))
    own = list(signature.parameters.values())[1:]
    return signature.replace(parameters=sorted([*filter(None, [context]), *own], key=lambda each: each.kind))
