"""The harness's `MemoryStore`, with its optional methods. A path is `[namespace/]agent_name/file`."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from pydantic_ai import ModelRetry
from pydantic_ai_harness.memory import (
    MemoryFile,
    MemoryMutation,
    MemoryOperation,
    MemorySearchMatch,
    MemorySearchResult,
)
from pydantic_ai_harness.memory._store import encode_metadata, validate_store_path, validate_store_prefix

from ...model.checks import brief, check_count, check_text
from ...model.errors import InvalidInput
from ...model.readable import readable_text
from ...model.records import digest_value
from ...store.stores import MemoryStore
from ...store.views import in_space
from ..common.concurrency import threaded
from ..common.recall import MaskMoved
from ..common.spaces import USER_SPACE, SpaceTemplate
from ..common.tools import result_line
from .notebook import Notebook, agents_with_files, find_receipt

SHARED_FILE = "shared-memories.md"

_REMEMBERED_OPERATIONS = 1024


class FileStore:
    """With no `space` template every path is in the store's own space, and all before its file is the agent's name."""

    def __init__(self, store: MemoryStore, space: str | None) -> None:
        self._store = store
        self._template = None if space is None else SpaceTemplate(space)
        if space is not None and space.count(USER_SPACE) != 1:
            raise InvalidInput(f"The space template {brief(space)} needs {USER_SPACE} once, to keep namespaces apart.")
        self._operation_spaces: dict[str, str] = {}  # `get_operation` is given no path

    def notebook(self, scope: str) -> Notebook:
        namespace, _, agent_name = scope.rpartition("/")
        if not agent_name:
            raise InvalidInput("A memory path needs an agent's name before its file, as in 'main/MEMORY.md'.")
        if namespace and self._template:
            return Notebook(self._template.view(self._store, user_id=namespace), agent_name)
        return Notebook(self._store, scope)

    async def read(self, path: str, *, max_chars: int) -> MemoryFile | None:
        notebook, name = self._locate(path)
        check_count(max_chars, "max_chars", 1)
        if name == SHARED_FILE:
            text = await asyncio.to_thread(notebook.shared)
            return MemoryFile(text[:max_chars], digest_value(text), None, len(text) > max_chars) if text else None
        file = await asyncio.to_thread(notebook.read, name)
        return file and replace(file, content=file.content[:max_chars], truncated=len(file.content) > max_chars)

    async def get_operation(self, operation: MemoryOperation) -> MemoryMutation | None:
        space = self._operation_spaces.get(operation.id, self._store.space_name)
        return None if space is None else await asyncio.to_thread(find_receipt, self._store.space(space), operation)

    async def write(
        self, path: str, content: str, *, expected_version: str | None, operation: MemoryOperation | None = None
    ) -> MemoryMutation:
        return await self._change(path, check_text(content, "The content"), expected_version, None, operation)

    async def write_with_metadata(
        self,
        path: str,
        content: str,
        *,
        expected_version: str | None,
        metadata: Mapping[str, str] | None,
        operation: MemoryOperation | None = None,
    ) -> MemoryMutation:
        encode_metadata(metadata)
        return await self._change(path, check_text(content, "The content"), expected_version, metadata, operation)

    async def delete(
        self, path: str, *, expected_version: str | None, operation: MemoryOperation | None = None
    ) -> MemoryMutation:
        return await self._change(path, None, expected_version, None, operation)

    @threaded
    def list_paths(self, prefix: str = "", *, limit: int) -> list[str]:
        validate_store_prefix(prefix)
        folders = {} if self._store.space_name is None else {"": self._store}
        if self._template:
            for space, user_id in self._template.users(self._store).items():
                folder = f"{user_id}/"
                named = prefix.startswith(folder) or (folder.startswith(prefix) and space != self._store.space_name)
                if named and _is_path(user_id):
                    folders[folder] = in_space(self._store, space)
        paths = (
            f"{folder}{agent}/{name}"
            for folder, view in folders.items()
            for agent in agents_with_files(view)
            for name in Notebook(view, agent).names()
        )
        return sorted(path for path in paths if path.startswith(prefix))[: check_count(limit, "limit", 1)]

    async def list_child_paths(self, prefix: str, *, limit: int) -> list[str]:
        validate_store_prefix(prefix)
        check_count(limit, "limit", 1)
        scope = prefix.rpartition("/")[0]
        if not scope:
            return []
        notebook = self.notebook(scope)
        names = await asyncio.to_thread(lambda: notebook.names() + ([SHARED_FILE] if notebook.has_shared() else []))
        return sorted(path for name in names if (path := f"{scope}/{name}").startswith(prefix))[:limit]

    async def search(
        self, prefix: str, query: str, *, limit: int, max_files: int, max_chars: int, max_file_chars: int
    ) -> MemorySearchResult:
        """A match is one note or one of the others' memories. The index covers every file, whatever `max_files` is."""
        validate_store_prefix(prefix)
        if not query.strip() or min(limit, max_files, max_chars, max_file_chars) <= 0:
            return MemorySearchResult([], 0, False)
        scope = prefix.rpartition("/")[0]
        found = await asyncio.to_thread(self.notebook(scope).search, query, limit)
        matches, room, truncated = [], max_chars, len(found) == limit
        for place, (own_file, hit) in enumerate(found, 1):
            name, text = (own_file, readable_text(hit)) if own_file else (SHARED_FILE, result_line(hit))
            # One long match leaves half of the room for those after it.
            snippet = text[: max((room if place == len(found) else min(room, max_chars // 2)) - len(name), 0)]
            truncated = truncated or len(snippet) < len(text)
            if snippet and f"{scope}/{name}".startswith(prefix):
                matches.append(MemorySearchMatch(f"{scope}/{name}", snippet, hit.score))
                room -= len(name) + len(snippet)
        return MemorySearchResult(matches, len({match.path for match in matches}), truncated)

    def _locate(self, path: str) -> tuple[Notebook, str]:
        validate_store_path(path)
        scope, _, name = path.rpartition("/")
        return self.notebook(scope), name

    async def _change(
        self,
        path: str,
        content: str | None,
        expected_version: str | None,
        metadata: Mapping[str, str] | None,
        operation: MemoryOperation | None,
    ) -> MemoryMutation:
        notebook, name = self._locate(path)
        if name == SHARED_FILE:
            raise ModelRetry(f"{SHARED_FILE} shows what other agents stored, and is read-only. Use another file.")
        try:
            mutation = await asyncio.to_thread(notebook.change, name, content, expected_version, metadata, operation)
        except MaskMoved as error:
            raise ModelRetry(str(error)) from None
        if operation:
            self._operation_spaces[operation.id] = notebook.store.require_space()
            if len(self._operation_spaces) > _REMEMBERED_OPERATIONS:
                del self._operation_spaces[next(iter(self._operation_spaces))]
        return mutation


def _is_path(text: str) -> bool:
    try:
        validate_store_path(text)
    except ValueError:
        return False
    return True
