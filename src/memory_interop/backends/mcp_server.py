"""What the backends behind an MCP server share.

Such a server may have no spaces and answer in prose. So each text carries a tag with its space, id and version, and
a reply is read by finding the tags in it.
"""

import atexit
import json
import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import ExitStack
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from ..model.errors import InvalidInput
from ..model.results import Memory
from .connected import MAX_TEXT, Connected, digest
from .protocol import Candidate, Entry, Question

Ref = tuple[str, int]

# One word, so that no query matches a part of it.
_TAG = re.compile(r"\[mi([0-9a-f]{16})x([0-9a-f]{32})x(\d+)\]")
_MAX_ASKED = 4096


class Session:
    """The SDK's asynchronous client, on a thread of its own."""

    def __init__(self, server: str | StdioServerParameters, api_key: str | None, timeout: float) -> None:
        auth = BearerAuth(api_key) if api_key and isinstance(server, str) else None
        # Some servers exit on any first request but the handshake.
        self._client = Client(server, mode="legacy", auth=auth, read_timeout_seconds=timeout)
        with ExitStack() as opened:
            self._portal = opened.enter_context(start_blocking_portal())
            opened.enter_context(self._portal.wrap_async_context_manager(self._client))
            self._opened, self._process = opened.pop_all(), os.getpid()
        # Left to the garbage collector, it would wait at exit for a thread that no longer runs.
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._process == os.getpid():
            self._opened.close()

    def tools(self) -> set[str]:
        names, cursor = set[str](), None
        while True:
            page = self._portal.call(lambda: self._client.list_tools(cursor=cursor, cache_mode="bypass"))
            names.update(tool.name for tool in page.tools)
            if not (cursor := page.next_cursor):
                return names

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        result = self._portal.call(self._client.call_tool, tool, arguments)
        text = "\n".join(part.text for part in result.content if part.type == "text")
        if result.is_error:
            raise RuntimeError(f"the tool {tool} answered: {text}")
        return text if result.structured_content is None else f"{text}\n{json.dumps(result.structured_content)}"


class McpServer(Connected[Session]):
    """`_tools` are those that the server must offer."""

    is_serial = True  # simple servers rewrite one file, and lose one of two writes that overlap
    _tools: Set[str]

    def __init__(
        self, *, command: str | Sequence[str] | None = None, env: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        words = shlex.split(command) if isinstance(command, str) else command or []
        if not isinstance(words, Sequence) or not all(isinstance(word, str) for word in words):
            raise InvalidInput("command must be a list of words, such as ['npx', 'some-server'].")
        if bool(words) == (options.get("url") is not None):
            raise InvalidInput(f"The backend {self.kind!r} needs either a url or a command.")
        if env is not None and not (isinstance(env, Mapping) and all(isinstance(v, str) for v in env.values())):
            raise InvalidInput("env must map the names of variables to text.")
        self._command, self._env = list(words), dict(env or {})
        super().__init__(**options)

    def store(self, space: str, entries: Sequence[Entry]) -> None:
        def work(session: Session) -> None:
            for entry in entries:
                self._add(session, space, entry)

        self._use(work)

    def retrieve(self, space: str, question: Question) -> list[Candidate]:
        found = self._use(lambda session: self._search(session, space, question))
        # The server gives no scores, so derive them from the rank.
        return [Candidate(*ref, 5 / (10 + place)) for place, ref in enumerate(found[: question.limit])]

    def health(self) -> None:
        offered = self._use(Session.tools)
        if missing := self._tools - offered:
            raise LookupError(f"it has no tool {min(missing)!r}. Its tools are: {', '.join(sorted(offered))}")

    @abstractmethod
    def _add(self, session: Session, space: str, entry: Entry) -> None: ...

    @abstractmethod
    def _search(self, session: Session, space: str, question: Question) -> list[Ref]: ...

    def _place(self) -> str:
        # The arguments and the environment tell one server's data from another's, and may hold secrets.
        return f"{self._command[0]}~{digest(*self._command, json.dumps(self._env, sort_keys=True))[:8]}"

    def _connect(self) -> Session:
        server = self.url or StdioServerParameters(command=self._command[0], args=self._command[1:], env=self._env)
        return Session(server, self.api_key, self.timeout)

    def _scope(self, space: str) -> str:
        return digest(self.collection, space)[:16]

    def _tagged(self, space: str, memory: Memory, text: str) -> str:
        """Prefixes the text with the memory's tag, and removes any tag in it, which would name another memory."""
        return f"[mi{self._scope(space)}x{memory.id}x{memory.version}] {_TAG.sub(' ', text[:MAX_TEXT])}"

    def _gather(self, space: str, limit: int, ask: Callable[[int], str]) -> list[Ref]:
        """Finds this space's memories in the reply of `ask(n)`, raising `n` while other spaces' results fill it."""
        asked, ours = limit, self._scope(space)
        while True:
            tags = dict.fromkeys(_TAG.findall(ask(asked)))
            found = [(id, int(version)) for scope, id, version in tags if scope == ours]
            if len(found) >= limit or len(tags) != asked or asked >= _MAX_ASKED:
                return found
            asked = min(8 * asked, _MAX_ASKED)
