"""What must hold when a model corrects a memory, and when one reads a message that has been corrected."""

from collections.abc import Sequence
from typing import Any

from ...model.checks import to_canonical_json, to_json
from ...model.errors import InvalidInput
from ...model.readable import readable_text
from ...model.results import Memory
from ...model.secrets import MASK, mask_value
from ...model.times import AsOf
from ...store.stores import MemoryStore
from ...store.views import unrecorded

_MASKS = (MASK, "[data]")


def with_secrets_of(memory: Memory, new: Any) -> Any:
    """A model's new value, with each masked field that it left as it was restored. Any other mask is refused.

    A secret is not put back into changed words, where it might no longer be known for one.
    """
    shown = readable_text(memory) if isinstance(new, str) else mask_value(memory.value)
    stored = memory.text if isinstance(new, str) else memory.value
    return new if shown == stored else _restored(new, shown, stored)


def corrections(store: MemoryStore, memories: Sequence[Memory], as_of: AsOf | None = None) -> dict[str, Memory]:
    """The newest fact that supersedes each of these messages that has one, by the message's id."""
    ids = [memory.id for memory in memories if memory.kind == "episodic" and memory.space == store.require_space()]
    facts = (
        unrecorded(store).query({"context.supersedes": {"$in": ids}}, kinds=["semantic"], as_of=as_of) if ids else ()
    )
    return {fact.context["supersedes"]: fact for fact in facts}


def _restored(new: Any, shown: Any, stored: Any) -> Any:
    if new == shown:
        return stored
    if isinstance(new, dict) and isinstance(shown, dict) and shown.keys() == stored.keys():
        return {name: _restored(item, shown.get(name), stored.get(name)) for name, item in new.items()}
    if isinstance(new, list) and isinstance(shown, list):
        # Items may have moved, so one is restored only from the single item that it equals.
        places: dict[str, int | None] = {}
        for place, form in enumerate(map(to_canonical_json, shown)):
            places[form] = None if form in places else place
        found = (places.get(to_canonical_json(item)) for item in new)
        return [_restored(item, None, None) if at is None else stored[at] for item, at in zip(new, found, strict=True)]
    for mask in _MASKS:
        if mask in to_json(new):
            raise InvalidInput(
                f"The correction has {mask} in it, which only stands for something that you are not shown, and would "
                "overwrite that. Save what has changed as a new memory, or leave the masked part out to drop it."
            )
    return new
