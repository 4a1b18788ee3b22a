"""causal-memory, over MCP: its own server at a url, or one that is started here on a path."""

import shutil
import sysconfig
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

from .connected import MAX_TEXT, digest
from .mcp_server import McpServer, Ref, Session
from .protocol import Capabilities, CausalRecord, Entry, Question

_RELATIONS = ("caused", "enabled", "prevented", "no_effect")
_FAILED = "\u274c"  # it starts the reply to a call that failed, which is not marked as an error


class CausalMemoryBackend(McpServer):
    kind = "causal-memory"
    suffix = ".causal-memory"
    option_names = ("url", "path", "command", "env", "collection", "api_key", "timeout")
    capabilities = Capabilities(vectors=False, removal=False, causal=True)
    _tools = frozenset({"record_fact", "record_decision", "search_facts", "search_causal"})

    def __init__(self, *, command: str | Sequence[str] | None = None, **options: Any) -> None:
        if command is None and options.get("url") is None:
            # Look beside the interpreter first: its environment is often not on the PATH.
            program = shutil.which(self.kind, path=sysconfig.get_path("scripts")) or shutil.which(self.kind)
            if program is None:
                raise ModuleNotFoundError("The program causal-memory is not installed.")
            command = [program]
        super().__init__(command=command, **options)
        if self.path:
            self._env["CAUSAL_MEMORY_DB"] = self.path

    def _add(self, session: Session, space: str, entry: Entry) -> None:
        memory, _, causal = entry
        if causal and causal.relation in _RELATIONS:
            decision, outcome = (self._tagged(space, memory, text) for text in (causal.decision, causal.outcome))
            record = CausalRecord(decision, outcome, causal.relation)
            _call(session, "record_decision", **record._asdict(), task_tag=self._scope(space))
        else:
            key, text = digest(self.collection, space, memory.id), self._tagged(space, memory, memory.text)
            _call(session, "record_fact", key=key, value=text, replace_same_key=True)

    def _search(self, session: Session, space: str, question: Question) -> list[Ref]:
        def ask(tool: str, **arguments: Any) -> list[Ref]:
            query = question.text[:MAX_TEXT]
            return self._gather(
                space, question.limit, lambda n: _call(session, tool, query=query, limit=n, **arguments)
            )

        interleaved = chain.from_iterable(
            zip_longest(ask("search_causal", task_tag=self._scope(space)), ask("search_facts"))
        )
        return [ref for ref in dict.fromkeys(interleaved) if ref]


def _call(session: Session, tool: str, **arguments: Any) -> str:
    reply = session.call(tool, arguments)
    if reply.startswith(_FAILED):
        raise RuntimeError(f"the tool {tool} answered: {reply.removeprefix(_FAILED).strip()}")
    return reply
