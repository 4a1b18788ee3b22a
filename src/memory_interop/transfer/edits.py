"""Imports an edited CSV or Markdown export, by comparing each note with the version that was exported."""

from collections.abc import Sequence
from typing import Any

from ..model.checks import brief, check_count, check_json, check_name, to_canonical_json
from ..model.errors import InvalidInput
from ..model.results import Event, Ref
from ..requests.writes import Put
from .identities import import_id
from .items import Item, ItemReader, erased
from .pages import versions_in

_KEY_STEM = 200


class Edits:
    """Turns the notes of one exported file into items."""

    def __init__(self, reader: ItemReader) -> None:
        self._reader = reader
        self._source: str | None = None

    def read(self, note: dict[str, Any], place: str) -> Item:
        """`note` has `put`'s arguments, its space, and unless it is new the `id` and `version` that were exported."""
        fields, reader = dict(note), self._reader
        id, version = fields.pop("id", None), fields.pop("version", None)
        named = fields.pop("space", None)
        view = reader.view(self._space(named))
        space, agent_id = view.require_space(), fields.get("agent_id") or reader.agent_id
        address = check_name(agent_id, "agent_id"), check_name(fields.get("key"), "key")
        if reader.tally.get(space, address):
            raise InvalidInput(f"An earlier note has the same key, {brief(address[1])}. Remove one, or rename it.")
        reader.tally.set(1, space, address)
        events = [event for event in view.history(id=id) if not event.erased] if id else []
        if id and any(reader.was_erased(each, id, note) for each in {space, named or space}):
            return erased(space, place)
        if events and not (is_same(events[0].agent_id, address[0]) and is_same(events[0].key, address[1])):
            raise InvalidInput(f"Its id belongs to the key {brief(events[0].key)}. For a new memory, remove the id.")
        left = check_count(version, "version", 1) if events else 0
        puts = versions_in(events or view.history(*address))
        if not puts:
            return reader.read({**fields, "space": space}, place)._replace(run_id=reader.run_id)
        value = check_json(fields["value"], "value")
        if any(event.version >= left and is_same(event.value, value) for event in puts):
            return Item(space)
        if isinstance(value, str) and not value.strip():
            raise InvalidInput("The note is empty. An import deletes nothing: use the delete or erase command.")
        live, last = view.get(id=puts[0].id), puts[-1]
        if live and (live.version == left or _only_imported(puts, left, reader.run_id)):
            reader.check_value(space, live.schema, value)
            edit = Put(
                agent_id=live.agent_id,
                key=live.key,
                value=value,
                expires_at=live.expires_at,
                expected_version=live.version,
            )
            return Item(space, None, live.agent_id, edit, run_id=reader.run_id, place=place)
        return self._beside(last, value, place, "changed" if live else "removed")

    def _space(self, named: str | None) -> str | None:
        """A file of one space may go into another."""
        if self._reader.into is None or named is None:
            return named
        if self._source not in (None, named):
            raise InvalidInput("The file holds several spaces, which cannot become one. Import it without a space.")
        self._source = named
        return None

    def _beside(self, stored: Event, value: Any, place: str, fate: str) -> Item:
        """The file's side of a conflict. It is derived from the store's, so erasing that takes both."""
        key = f"{str(stored.key)[:_KEY_STEM]} (conflict {import_id(stored.id, self._reader.run_id)[:6]})"
        copy = Put(
            agent_id=stored.agent_id, key=key, value=value, context={"conflicts_with": stored.id}, kind=stored.kind,
            derived_from=Ref(stored.id, 1), import_id=import_id("conflict", stored.id, self._reader.run_id),
        )  # fmt: skip
        conflict = both_changed(place, str(stored.key), fate, key)
        return Item(stored.space, None, stored.agent_id, copy, None, self._reader.run_id, place, conflict)


def _only_imported(puts: Sequence[Event], after: int, run_id: str) -> bool:
    """Whether every version past `after` came from the file that is being imported."""
    later = [event for event in puts if event.version > after]
    return bool(later) and all(event.run_id == run_id for event in later)


def both_changed(place: str, key: str, fate: str, copy: str) -> str:
    return (
        f"{place}: {key!r} was edited in the file and {fate} in the store. "
        f"The store's side stands, and the file's is kept as {copy!r}."
    )


def is_same(stored: Any, written: Any) -> bool:
    """Ignores line endings and trailing spaces, which editors change by themselves."""
    if isinstance(stored, str) and isinstance(written, str):
        return _tidy(stored) == _tidy(written)
    return to_canonical_json(stored) == to_canonical_json(written)


def _tidy(text: str) -> list[str]:
    return [line.rstrip() for line in text.replace("\ufeff", "").strip().splitlines()]
