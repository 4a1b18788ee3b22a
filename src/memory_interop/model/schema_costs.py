"""Bounds the cost of validation. A short schema can take exponential time, while the log's write lock is held."""

from collections.abc import Iterator
from typing import Any

from .errors import InvalidInput, LimitExceeded
from .schema_loops import REFERENCES, child, find_loop

_MAX_REFERENCES = 5000  # compiling a chain of them takes quadratic time
_MAX_UNEVALUATED = 8  # each level more than doubles the work of those inside it


def check_cost(name: str, definition: dict[str, Any]) -> None:
    parts = dict(_objects(name, definition, "#", 0))
    if sum(keyword in part for part in parts.values() for keyword in REFERENCES) > _MAX_REFERENCES:
        raise LimitExceeded(f"The schema {name!r} has more than {_MAX_REFERENCES:,} references. Simplify it.")
    if loop := find_loop(parts):
        raise InvalidInput(
            f"The schema {name!r} refers to itself without end at {loop[:200]}. "
            "A reference may lead back only from inside properties or items."
        )


def for_explaining(definition: dict[str, Any]) -> Any:
    """Rewrites a schema so that the validator finds the first error cheaply.

    The validator caches pass-or-fail results, but not errors. So the rewrite follows a reference only once it is known
    to fail, and asks a union's branches only whether they pass.
    """
    # Drafts 4 and 6 have no `if`, and stored schemas may use them.
    has_if = not any(f"draft-0{draft}" in str(definition.get("$schema")) for draft in (4, 6))

    def judged(part: Any, on_failure: Any) -> Any:
        return {"if": part, "else": on_failure} if has_if else {"not": {"not": part}}

    def rewritten(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(rewritten, part))
        if not isinstance(part, dict):
            return part
        copy = {name: rewritten(item) for name, item in part.items()}
        for name in ("anyOf", "oneOf"):
            if isinstance(copy.get(name), list):
                copy[name] = [judged(branch, False) for branch in copy[name]]
        if reference := {name: copy.pop(name) for name in REFERENCES if isinstance(copy.get(name), str)}:
            others = copy.get("allOf")
            copy["allOf"] = [*(others if isinstance(others, list) else ()), judged(reference, reference)]
        return copy

    return rewritten(definition)


def _objects(name: str, part: Any, pointer: str, unevaluated: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object with its JSON pointer. `unevaluated` counts the enclosing ones that have such a keyword."""
    if isinstance(part, dict):
        unevaluated += "unevaluatedProperties" in part or "unevaluatedItems" in part
        if unevaluated > _MAX_UNEVALUATED:
            raise LimitExceeded(
                f"The schema {name!r} nests unevaluatedProperties or unevaluatedItems more than "
                f"{_MAX_UNEVALUATED} deep. Move the inner parts to $defs."
            )
        yield pointer, part
    for step, item in part.items() if isinstance(part, dict) else enumerate(part):
        if isinstance(item, list | dict):
            yield from _objects(name, item, child(pointer, step), unevaluated)
