"""causal-memory, over MCP: its own server at a url, or one that is started here on a path."""

import shutil
import sysconfig
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

from .connected import MAX_TEXT, digest
from .mcp_server import McpServer, Ref, Session
from .protocol import Capabilities, Entry, Question

_RELATIONS = ("caused", "enabled", "prevented", "no_effect")
_FAILED = "\u274c"  # it starts the reply to a call that failed, which is not marked as an error


class CausalMemoryBackend(McpServer):
    kind = "causal-memory"
    suffix = ".causal-memory"
    capabilities = Capabilities(vectors=False, removal=False, causal=True)

    def _default_command(self) -> list[str]:
        # Look beside the interpreter first: its environment is often not on the PATH.
        program = shutil.which(self.kind, path=sysconfig.get_path("scripts")) or shutil.which(self.kind)
        if program is None:
            raise ModuleNotFoundError("The program causal-memory is not installed.")
        return [program]

    def _connect(self) -> Session:
        if self.path:
            self._env["CAUSAL_MEMORY_DB"] = self.path
        return super()._connect()

    def store(self, space: str, entries: Sequence[Entry]) -> None:
        def work(session: Session) -> None:
            for memory, _, causal in entries:
                if causal and causal.relation in _RELATIONS:
                    decision = self._tagged(space, memory, causal.decision)
                    outcome = self._tagged(space, memory, causal.outcome)
                    tag = self._scope(space)
                    _call(
                        session,
                        "record_decision",
                        decision=decision,
                        outcome=outcome,
                        relation=causal.relation,
                        task_tag=tag,
                    )
                else:
                    key, text = digest(self.collection, space, memory.id), self._tagged(space, memory, memory.text)
                    _call(session, "record_fact", key=key, value=text, replace_same_key=True)

        self._use(work)

    def remove(self, space: str, ids: Sequence[str]) -> None:
        raise NotImplementedError("No tool of causal-memory deletes.")

    def _tools(self) -> set[str]:
        return {"record_fact", "record_decision", "search_facts", "search_causal"}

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
