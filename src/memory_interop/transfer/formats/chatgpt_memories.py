"""ChatGPT's saved memories and custom instructions, which an export has only inside its conversations."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ...model.secrets import mask_secrets
from ...requests.writes import Put, SourceRef
from ..items import Item, ItemReader
from ..lines import at
from .chats import Said, text_in, with_fields

FRAMEWORK = "chatgpt"

_LIST = f"{FRAMEWORK}/memory"
_ENTRY = re.compile(r"(?m)^\d+\. (?:\[(\d{4}-\d\d-\d\d)\]\.? )?")
_FORGET = re.compile(r"(?i)\s*(?:please )?forget\b")
# For each key: its name in the metadata, its name in the content, and its title.
_INSTRUCTIONS = {
    "about-user": ("about_user_message", "user_profile", "The user, in their own words"),
    "instructions": ("about_model_message", "user_instructions", "How the user wants to be answered"),
}
_NEVER = datetime.min.replace(tzinfo=UTC)


class _Saved(NamedTuple):
    text: str
    time: datetime | None
    place: str
    session_id: Any = None


class SavedMemories:
    """Each call that saved one, and the newest copy of the whole list and of the instructions."""

    def __init__(self, reader: ItemReader) -> None:
        self._reader = reader
        self._calls: dict[str, _Saved] = {}
        self._newest: dict[str, _Saved] = {}

    def meet_call(self, said: Said, session_id: Any) -> None:
        if said.text.strip():
            self._calls.setdefault(str(said.id), self._saved(said, said.text, session_id))

    def meet_context(self, said: Said, content: dict[str, Any], metadata: dict[str, Any]) -> bool:
        """Returns whether the message is what ChatGPT told its model of the user."""
        bare = with_fields(metadata.get("user_context_message_data") or {}, "Its user_context_message_data")
        self._keep(_LIST, said, text_in(content.get("model_set_context")))
        for key, (name, wrapped_name, _) in _INSTRUCTIONS.items():
            wrapped = text_in(content.get(wrapped_name))
            quoted = wrapped.partition("```")[2].rpartition("```")[0]
            self._keep(key, said, text_in(bare.get(name)) or quoted or wrapped)
        return content["content_type"] in ("model_editable_context", "user_editable_context")

    def items(self) -> Iterator[Item]:
        for id, call in sorted(self._calls.items(), key=lambda each: each[1].time or _NEVER):
            if _FORGET.match(call.text):
                yield self._reader.note(f"{call.place} has ChatGPT forget something. Erase it here too, if need be.")
            else:
                yield self._fact(call, f"{_LIST}#{id}")
        called = {call.text for call in self._calls.values()}
        yield from (self._fact(entry) for entry in self._entries() if entry.text not in called)
        for key, (*_, title) in _INSTRUCTIONS.items():
            if saved := self._newest.get(key):
                yield self._fact(saved._replace(text=f"{title}: {saved.text}"), f"{FRAMEWORK}/{key}")

    def _saved(self, said: Said, text: str, session_id: Any = None) -> _Saved:
        return _Saved(text.strip(), self._reader.dates.read(said.time, "Its time"), said.place, session_id)

    def _keep(self, name: str, said: Said, text: str) -> None:
        if text.strip():
            saved = self._saved(said, text)
            self._newest[name] = max(self._newest.get(name, saved), saved, key=lambda each: each.time or _NEVER)

    def _entries(self) -> Iterator[_Saved]:
        if not (whole := self._newest.get(_LIST)):
            return
        first, *rest = _ENTRY.split(whole.text)
        entries = zip(rest[::2], rest[1::2], strict=True) if rest else [(None, first)]
        for number, (day, text) in enumerate(entries, 1):
            if text.strip():
                time = self._reader.dates.past(day, "Its date") if day else None
                yield _Saved(text.strip(), time or whole.time, f"{whole.place}, memory {number}")

    def _fact(self, saved: _Saved, key: str | None = None) -> Item:
        reader, value = self._reader, mask_secrets(saved.text)
        view = reader.view()
        # The same words come with another time in each later export.
        if key and value in reader.values_of(view, reader.agent_id, key):
            return Item(view.require_space())
        # With its session, a fact goes when the conversation that saved it is erased.
        context = {"session_id": str(saved.session_id)} if saved.session_id else None
        with at(saved.place):
            fields = {"key": key, "value": value, "valid_from": saved.time, "context": context}
            item = reader.read(fields, saved.place, FRAMEWORK, f"{_LIST}/")
        if isinstance(put := item.content, Put) and (twin := reader.twin_of(item, put, _LIST)):
            # A large export is several files, and the call may be in another than the list.
            return item._replace(content=put.but(derived_from=[SourceRef(twin.id, twin.version)]), is_twin=True)
        return item
