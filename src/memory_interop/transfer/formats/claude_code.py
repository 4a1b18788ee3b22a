"""Claude Code's transcripts: a tree of lines, of which few are things that were said."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from .turns import Lines, Said, Transcript, drifted, text_in

_NOT_THE_USER = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "toolUseResult")
_MESSAGES = ("user", "assistant")


class _Node(NamedTuple):
    parent: str | None
    said: Said | None
    group: str | None  # a prompt's turn, or the reply of which the line is one block


class _Fork:
    """A fork starts with a copy of its parent's lines. They are marked, or all get the id of its own first prompt."""

    def __init__(self) -> None:
        self.copied = 0  # lines
        self._earlier: set[str] | None = set()

    def see(self, line: dict[str, Any], number: int) -> None:
        if "forkedFrom" in line:
            self.copied = number + 1
        elif self._earlier is not None and (id := line.get("promptId")):
            if id == line.get("turnPromptId"):
                self.copied, self._earlier = number if id in self._earlier else self.copied, None
            else:
                self._earlier.add(id)


def recognises(line: dict[str, Any]) -> bool:
    is_bookkeeping = line.get("type") in ("queue-operation", "file-history-snapshot") or "leafUuid" in line
    return is_bookkeeping or {"uuid", "parentUuid", "sessionId"} <= line.keys()


def read(lines: Lines) -> Iterator[Transcript]:
    transcript, nodes, leaf, before = Transcript(""), dict[str, _Node](), None, None
    has_messages = has_others = False
    forks = _Fork()
    for line in lines:
        if line.get("isSidechain") or (id := line.get("uuid")) is None:
            has_others |= "message" in line and line.get("type") in _MESSAGES and not line.get("isSidechain")
            continue
        parent = line.get("parentUuid") or line.get("logicalParentUuid")
        # Only a line that was lost breaks the chain, and what came before it is still live.
        is_lost = parent not in nodes and (parent or line.get("subtype") == "compact_boundary")
        forks.see(line, len(nodes))
        nodes.setdefault(id, _Node(before if is_lost else parent, *_said(line)))
        before = id
        has_others |= "message" in line and line.get("type") not in _MESSAGES
        if line.get("type") in _MESSAGES:
            leaf, has_messages = id, True
            transcript.session_id = line["sessionId"]
            transcript.folder = transcript.folder or line.get("cwd")
    if has_others and not has_messages:
        raise drifted("its messages are not lines of the types user and assistant, with a uuid")

    copies, branch = set(islice(nodes, forks.copied)), []
    while leaf in nodes:
        branch.append(node := nodes.pop(leaf))
        leaf = node.parent
    turn, last = None, _Node(None, None, None)
    for node in reversed(branch):
        if not (said := node.said):
            continue
        if said.role == "user":
            turn = node.group if node.group != turn else None
        elif last.said and node.group and node.group == last.group:
            said = said._replace(text=f"{last.said.text}\n{said.text}")
        said = said._replace(is_copy=said.id in copies)
        transcript.add(said._replace(id=f"{turn}/{said.role}") if turn else said)
        last = node._replace(said=said)
    yield transcript


def _said(line: dict[str, Any]) -> tuple[Said | None, str | None]:
    kind, attachment = line.get("type"), line.get("attachment") or {}
    if attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
        kind, line = (
            "user",
            line | attachment | {"message": {"content": attachment.get("prompt")}, "uuid": line["uuid"]},
        )
    if kind not in _MESSAGES:
        return None, None
    message = line["message"]
    is_machine = (line.get("origin") or {}).get("kind", "human") != "human" or message.get("model") == "<synthetic>"
    if not (text := text_in(message.get("content"))) or is_machine or any(map(line.get, _NOT_THE_USER)):
        return None, None
    group = message.get("id") if kind == "assistant" else line.get("turnPromptId") or line.get("promptId")
    return Said(kind, text, line["uuid"], line.get("timestamp"), line["uuid"]), group
