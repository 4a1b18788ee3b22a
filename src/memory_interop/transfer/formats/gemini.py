"""Gemini CLI's chats: a log of changes to a list of messages, or in older versions that list itself."""

from collections.abc import Iterator
from typing import Any

from .turns import Lines, Said, Transcript, drifted, text_in

_ROLES = {"user": "user", "gemini": "assistant"}
_NOTICES = ("info", "error", "warning")


def recognises(line: dict[str, Any]) -> bool:
    return {"sessionId", "projectHash"} <= line.keys()


def read(lines: Lines) -> Iterator[Transcript]:
    chat, session_id = _Chat(), ""
    for line in lines:
        if line.get("kind") == "subagent":
            return
        session_id = session_id or line["sessionId"]
        chat.apply(line)
    if chat.has_others and not any(chat.messages.values()):
        raise drifted("it has no message of the type user or gemini")
    transcript = Transcript(session_id)
    for said in filter(None, chat.messages.values()):
        transcript.add(said)
    yield transcript


class _Chat:
    """Keeps only each message's text."""

    def __init__(self) -> None:
        self.messages: dict[str, Said | None] = {}
        self.has_others = False
        self._last = ""
        self._is_compressed = False

    def apply(self, line: dict[str, Any]) -> None:
        patch, whole = line.get("$patch", {}), line.get("$set", line).get("messages")
        if "$rewindTo" in line:
            while self.messages and self.messages.popitem()[0] != line["$rewindTo"]:
                pass
        elif whole is not None:
            for message in whole:
                self._put(message)
            self._remove(self.messages.keys() - {message["id"] for message in whole})
        elif "id" in line:
            self._put(line)
        else:
            self.has_others |= not (patch or "$set" in line or "sessionId" in line)
        for update in (patch, *patch.get("updates", ())):
            if "content" in update and (said := self.messages.get(update.get("id", ""))):
                self.messages[update["id"]] = said._replace(text=text_in(update["content"]))
        self._remove(set(patch.get("removeIds", ())))

    def _put(self, message: dict[str, Any]) -> None:
        id, said = message["id"], None
        if role := _ROLES.get(message.get("type", "")):
            text = text_in(message.get("displayContent") or message.get("content"))
            self._is_compressed |= "<state_snapshot>" in text
            # A hook sees a prompt before it is written, and so knows only the id of the message before it.
            own = f"{self._last if role == 'user' else id}/{role}"
            said = Said(role, text, known.id if (known := self.messages.get(id)) else own, message.get("timestamp"))
        self.has_others |= not role and message.get("type") not in _NOTICES
        self.messages[id], self._last = said, id

    def _remove(self, ids: set[str]) -> None:
        """Compression drops turns that were not taken back. So does resuming, if a hook's text leads a prompt."""
        for id in () if self._is_compressed else ids & self.messages.keys():
            if not ((said := self.messages[id]) and said.text.startswith("<hook_context>")):
                del self.messages[id]
