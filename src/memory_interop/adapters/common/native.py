"""A framework's own message, kept beside the ordinary message that other frameworks read."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...model.checks import check_json, mended, to_json
from ...model.copies import APART, COPIES, ERASED, FACT, MESSAGE, ORIGINALS
from ...model.errors import InvalidInput, LimitExceeded, PermissionDenied
from ...model.messages import check_message, message_text
from ...model.readable import is_tool_output
from ...model.records import digest_value
from ...model.results import Memory
from ...store.stores import MemoryStore
from ...store.views import framework_of, get_readable, unrecorded
from .copies import LARGE, Copies, map_json, map_texts, texts_in, with_copies, without_saved_text
from .recall import without_recall
from .revisions import name_turn, prompt_before
from .state import SessionState
from .tools import FOUND, fold_results, found_ids, saved_ids, unfold_results

CALL_IDS = ("call_id", "tool_call_id", "toolUseId")

_log = logging.getLogger("memory_interop")
_LARGE = "large_item"  # the one field of what stands for an item that is stored as a copy


def with_native(
    message: Mapping[str, Any], native: Any, store: MemoryStore, session: SessionState | None = None
) -> dict[str, Any] | None:
    """A message for `add_messages` that carries `native` (JSON). None if it held only recalled text.

    With a `session`, what a tool is asked to save and a large attachment are stored as that session's copies.
    """
    is_large = session is not None and _is_large(native)
    if is_large and isinstance(message["content"], str):
        message = {**message, "content": message["content"][:LARGE]}
    checked = check_message(message)
    if checked is None:
        return None
    content = "" if FOUND in message_text(checked.content) else checked.content
    plain = json.loads(mended(to_json(native))) if is_large else check_json(native, "The message", mend=True)
    kept = map_texts(plain, lambda text: fold_results(without_recall(text)))
    # It names its framework, because a correction changes `source_framework`.
    form = {"framework": framework_of(store), "item": kept, "for": digest_value(content)}
    if session is None:
        return {**message, "content": content, "native": form}
    item, names = _with_markers(kept, session, is_large)
    held = {COPIES: names} if names else {}
    return {**message, "content": content, "native": {**form, "item": item, APART: True}, **held}


def append_messages(session: SessionState, messages: Iterable[tuple[Mapping[str, Any], Any]]) -> list[Memory]:
    """Stores messages, each given with its native form, unless the session has their ids. Returns those stored.

    One that is too large keeps only its text. If it were refused, its framework would resend it with every later one.
    """

    def fitted(message: Mapping[str, Any], native: Any) -> dict[str, Any] | None:
        try:
            return with_native(message, native, session.store, session)
        except LimitExceeded as error:
            _log.warning("Only the text of a message is saved: %s", error)
            return with_native({**message, "content": message["content"][:LARGE]}, None, session.store)

    said = filter(None, (fitted(message, native) for message, native in messages))
    stored = session.store.add_messages(said, session_id=session.session_id, agent_id=session.agent_id, mode="append")
    name_turns(session.store, stored)
    return stored


def name_turns(store: MemoryStore, messages: Sequence[Memory]) -> None:
    """For each tool result among new messages: links the facts that it saved to their turn, and records what it found.

    A tool may not know its session, and may run before the turn is stored.
    """
    look = unrecorded(store)
    for message in messages:
        found = [id for text in texts_in(stored_native(message, store)) for id in found_ids(text)]
        if store.reader and store.reader.is_default:  # any other reader recorded the search itself
            shown = filter(None, (get_readable(look, id) for id in dict.fromkeys(found)))
            store.record_read("history", shown, position=message.position)
        ids = saved_ids(message.text) if is_tool_output(message.value, message.context) else []
        if ids and (turn := prompt_before(store, message)):
            for id in ids:
                name_turn(store, id, turn)


def first_framework(memory: Memory) -> str | None:
    """The framework that wrote a message, whoever has corrected it since."""
    native = memory.context.get("native")
    return native.get("framework") if isinstance(native, dict) else memory.source_framework


def written_through(store: MemoryStore) -> dict[str, Any]:
    """A filter for the messages whose `first_framework` is the store's."""
    own, named = framework_of(store), "context.native.framework"
    return {"$or": [{named: own}, {named: {"$exists": False}, "source_framework": own}]}


def stored_native(memory: Memory, store: MemoryStore) -> Any:
    """The native form as it is stored. None if another framework wrote it, or it has been corrected since."""
    native = memory.context.get("native")
    if not isinstance(native, dict) or first_framework(memory) != framework_of(store):
        return None
    return native.get("item") if native.get("for") == digest_value(memory.value) else None


def native_of(memory: Memory, store: MemoryStore) -> Any:
    """What `with_native` was given, or None."""
    item, names = stored_native(memory, store), memory.context.get(COPIES)
    if item is not None and isinstance(names, list):
        copies = Copies(SessionState(store, memory.agent_id, memory.context["session_id"]))

        def copy(place: str) -> Any:
            name = next(iter(names[int(place, 16) :][:1]), None)
            return name and copies.get(name)

        item = copies.get(names[-1]) if isinstance(item, dict) and _LARGE in item else item
        item = map_texts(item, lambda text: with_copies(text, copy))
    return map_texts(item, lambda text: unfold_results(text, store))


def as_json(data: Any) -> Any:
    """Whatever a tool returned, with text for what has no JSON form."""
    from pydantic_core import to_jsonable_python  # every caller's framework has it, but the base install does not

    return to_jsonable_python(data, fallback=str, bytes_mode="base64", inf_nan_mode="strings")


def _is_large(native: Any) -> bool:
    with suppress(RecursionError):  # check_json then reports the nesting
        return sum(map(len, texts_in(native))) > LARGE
    return False


def _with_markers(item: Any, session: SessionState, is_large: bool) -> tuple[Any, list[str | None]]:
    """The item, and its copies' names. A marker is an index into those, so erasing a copy does not change the item."""
    names: list[str | None] = []

    def without_text(call: Any) -> Any:
        def keep(text: str, whole: str) -> str:
            id = next(filter(None, map(call.get, (*CALL_IDS, "id"))), None)
            request = id and digest_value([session.agent_id, session.session_id, id, len(names)])
            names.append(None if text == ERASED else _fact_copy(session, text, whole, request))
            return f"{len(names) - 1:032x}"

        return without_saved_text(call, keep) if isinstance(call, dict) else call

    item = map_json(item, without_text)
    if not is_large:
        return item, names
    copies, whole = Copies(session), digest_value(item)
    name = next((name for name, copy in copies.stored(MESSAGE) if copy.context.get(_LARGE) == whole), None)
    names.append(name or copies.add(MESSAGE, item, {_LARGE: whole}))
    copies.commit()
    return {_LARGE: whole}, names


def _fact_copy(session: SessionState, text: str, whole: str, request: str | None) -> str | None:
    """`request` is the call's idempotency key, which stops a resent history from restoring an erased copy."""
    copies = Copies(session)
    if name := next((name for name, copy in copies.stored(FACT) if copy.value == text), None):
        return name
    is_live = unrecorded(session.store).count({"text": whole}, kinds=["semantic"])
    for key in (request, None):
        try:
            name = copies.add(FACT, text, {ORIGINALS: [whole]}, idempotency_key=key and f"copy/{key}")
            copies.commit()
        except InvalidInput:
            continue  # the provider has used this call's id before
        except PermissionDenied:
            return None
        if copies.get(name) is not None:
            return name
        if not is_live:
            break
    return None
