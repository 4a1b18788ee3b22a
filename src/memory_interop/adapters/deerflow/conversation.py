"""What of a DeerFlow thread is worth remembering. It needs no import of DeerFlow."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...model.names import CHECKPOINTED
from ...store.views import in_run
from ..common.langchain import spoken
from .document import OWN, Document

KeepHidden = Callable[[Any], bool]

_UPLOADS = re.compile(r"<(uploaded_files|current_uploads)>.*?</\1>", re.DOTALL | re.IGNORECASE)


def add_thread(document: Document, thread_id: str, messages: Iterable[Any], keep_hidden: KeepHidden | None) -> None:
    """Takes the whole thread, as DeerFlow sends it after each turn, and stores what is new."""
    if said := list(said_in(messages, keep_hidden)):
        context = {OWN: {}, CHECKPOINTED: True}  # in the run events
        writer = in_run(document.store, document.agent_id, thread_id)
        writer.add_messages(said, session_id=thread_id, agent_id=document.agent_id, context=context)


def said_in(messages: Iterable[Any], keep_hidden: KeepHidden | None) -> Iterator[dict[str, Any]]:
    """What the user wrote and the final answers. Reminders, injected memory and lists of uploads are DeerFlow's own."""
    for message in messages:
        extra = getattr(message, "additional_kwargs", None) or {}
        if getattr(message, "tool_calls", None) or (
            extra.get("hide_from_ui") and not (keep_hidden and keep_hidden(extra))
        ):
            continue
        if (said := spoken(message)) and (text := _UPLOADS.sub("", said["content"]).strip()):
            yield {**said, "content": text}
