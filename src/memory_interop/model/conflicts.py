"""What happens when a write meets another version than it expected."""

from typing import Any

from .checks import check_json
from .errors import InvalidInput, MemoryInteropError
from .results import Memory


class VersionConflict(MemoryInteropError):
    """The memory is not at the expected version.

    `actual` is 0 and `current` is None when it does not exist. `index` is the write's place in its batch.
    """

    def __init__(
        self, message: str, expected: int = 0, actual: int = 0, current: Memory | None = None, index: int = 0
    ) -> None:
        super().__init__(message)
        self.expected = expected
        self.actual = actual
        self.current = current
        self.index = index


def combine(strategy: object, current: Any, incoming: Any) -> Any:
    """Resolves a conflict by a named strategy."""
    if strategy == "merge" and isinstance(current, dict) and isinstance(incoming, dict):
        return check_json({**current, **incoming}, "The merged value")
    if strategy == "append" and type(current) in (list, str) and type(incoming) is type(current):
        return check_json(current + incoming, "The appended value")
    needs = "two objects" if strategy == "merge" else "two lists or two texts"
    raise InvalidInput(
        f"on_conflict={strategy!r} needs {needs}, but the stored value is a {type(current).__name__} and the new one "
        f"a {type(incoming).__name__}. Pass a function instead."
    )
