"""The user, space and session of a run. The automatic forms and the tools all get them here, so that they agree."""

from collections.abc import Mapping
from typing import NamedTuple

from ...model.checks import brief, optional_name
from ...model.errors import InvalidInput
from ...store.stores import MemoryStore
from ...store.views import in_space
from .spaces import USER_SPACE, SpaceTemplate

UNCHOSEN = (None, "default")
"""What `space_name` is when the caller did not choose a space."""


class Run(NamedTuple):
    """The space and the session of a run, as far as its memory objects know them."""

    space: str | None = None
    per_user: bool = False  # whether the space was named by the run's user, and not when an object was made
    session_id: str | None = None

    def of_user(self, space: str | None) -> "Run":
        """The same run in its user's space. Raises InvalidInput if its conversation is kept in another."""
        return self if space is None else Run(one_space(space, self.space), True, self.session_id)


class Users:
    """From the user's id, which a run holds under `space_key`, to a space. With no key, runs name no user."""

    def __init__(self, space_key: str | None, space: str = USER_SPACE) -> None:
        self.key = optional_name(space_key, "space_key")
        self.template = SpaceTemplate(space)
        if space_key is None and space != USER_SPACE:
            raise InvalidInput("A space template needs space_key. For one fixed space, use adapter.space(name).")

    def space(self, example: str, *holders: object) -> str | None:
        """`holders` are dicts or objects that may have the id. `example` shows how to pass it, under `KEY`."""
        if self.key is None:
            return None
        ids = [each.get(self.key) if isinstance(each, Mapping) else getattr(each, self.key, None) for each in holders]
        space = one_space(*(self.template.name(user_id=id) for id in ids if id is not None))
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
    """The store in the run's space. A user's space overrides the store's own; two fixed spaces must agree."""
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
