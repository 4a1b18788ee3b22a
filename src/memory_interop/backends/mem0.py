"""mem0: the library, a self-hosted server, or the hosted platform. It stores texts verbatim, with `infer=False`."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import httpx

from ..model.errors import InvalidInput, StoreUnavailable
from ..proxies import client_for
from .connected import MAX_TEXT, Connected, digest
from .protocol import Candidate, Capabilities, Entry, Question

Json = dict[str, Any]

_HOSTED = "https://api.mem0.ai"
_MAX_TOP_K = 1000
_PAGE = 100
_POLL_SECONDS = 0.1


_Api: TypeAlias = "_Library | _SelfHosted | _Platform"
"""Each has the same methods, in which `user` stands for a space, and `memory` is one of our ids."""


class Mem0Backend(Connected[_Api]):
    """A `config` or a `path` runs the library, a `url` calls that server, and an `api_key` alone the platform."""

    kind = "mem0"
    option_names = ("config", "path", "url", "hosted", "collection", "api_key", "timeout")
    residue = "its history keeps the text of every memory that it deletes"
    capabilities = Capabilities(vectors=False)

    def __init__(self, *, config: Mapping[str, Any] | None = None, hosted: bool | None = None, **options: Any) -> None:
        path, url, api_key = options.get("path"), options.pop("url", None), options.pop("api_key", None)
        is_library = config is not None or path is not None
        if is_library and (url or hosted or api_key):
            raise InvalidInput(
                "mem0's library takes a config or a path, and its servers a url or an api_key. Choose one."
            )
        if config is not None and not isinstance(config, Mapping):
            raise InvalidInput("config must be a dict, as mem0's Memory.from_config takes it.")
        self._config = dict(config or {})
        if is_library and path is None and "vector_store" not in self._config:
            raise InvalidInput("mem0 needs a path for its data, or a vector_store in its config.")
        if not is_library:
            url = url or _HOSTED
            hosted = str(url).startswith(_HOSTED) if hosted is None else hosted
            api_key = api_key or (os.environ.get("MEM0_API_KEY") if hosted else None)
            if hosted and not api_key:
                raise InvalidInput("The backend 'mem0' needs a path, a config, a url, or the platform's api_key.")
        self._hosted = hosted
        super().__init__(url=url, api_key=api_key, **options)
        if is_library:
            os.environ.setdefault("MEM0_TELEMETRY", "False")  # read once, by the import
            import mem0  # type: ignore[import-untyped]

            self._library = mem0.Memory

    def store(self, space: str, entries: Sequence[Entry]) -> None:
        def work(api: _Api) -> None:
            for memory, *_ in entries:
                self._remove(api, space, [memory.id])
                metadata = {"mi_id": memory.id, "mi_version": memory.version}
                api.add(self._user(space), memory.id, memory.text[:MAX_TEXT], metadata)

        self._use(work)

    def retrieve(self, space: str, question: Question) -> list[Candidate]:
        limit = min(question.limit, _MAX_TOP_K)
        found = self._use(lambda api: api.search(self._user(space), question.text.strip()[:MAX_TEXT], limit))
        return [
            Candidate(metadata["mi_id"], int(metadata["mi_version"]), min(match["score"], 1.0))
            for match in found
            if "mi_id" in (metadata := match.get("metadata") or {})
        ]

    def remove(self, space: str, ids: Sequence[str]) -> None:
        self._use(lambda api: self._remove(api, space, ids))

    def health(self) -> None:
        self._use(lambda api: api.copies(self._user(""), "none"))

    def _remove(self, api: _Api, space: str, ids: Sequence[str]) -> None:
        for id in ids:
            for copy in api.copies(self._user(space), id):
                if (copy.get("metadata") or {}).get("mi_id") == id:  # in case the server ignored the filter
                    api.delete(copy["id"])

    def _user(self, space: str) -> str:
        return f"{self.collection}-{digest(space)}"

    def _place(self) -> str:
        return f"library~{digest(repr(self._config['vector_store']))[:8]}"

    def _connect(self) -> _Api:
        if self.url:
            header = {"Authorization": f"Token {self.api_key}"} if self._hosted else {"X-API-Key": self.api_key or ""}
            try:
                client = client_for(
                    self.url, base_url=self.url, headers=header if self.api_key else {}, timeout=self.timeout
                )
            except StoreUnavailable as error:  # this is an outage of the backend, not of the store
                raise ConnectionError(str(error)) from None
            return _Platform(client) if self._hosted else _SelfHosted(client)
        defaults: Json = {}
        if self.path:
            os.makedirs(self.path, exist_ok=True)
            local: Json = {"path": os.path.join(self.path, "qdrant"), "on_disk": True}
            if width := self._config.get("embedder", {}).get("config", {}).get("embedding_dims"):
                local["embedding_model_dims"] = width
            defaults["vector_store"] = {"provider": "qdrant", "config": local}
            defaults["history_db_path"] = os.path.join(self.path, "history.db")
        if "llm" not in self._config:
            # mem0 insists on a language model's client, though with infer=False it never calls it.
            defaults["llm"] = {"provider": "openai", "config": {"api_key": "unused"}}
        return _Library(self._library.from_config(defaults | self._config))


class _Library:
    def __init__(self, memory: Any) -> None:
        self._memory = memory

    def add(self, user: str, memory: str, text: str, metadata: Json) -> None:
        self._memory.add(text, user_id=user, run_id=memory, metadata=metadata, infer=False)

    def search(self, user: str, query: str, limit: int) -> list[Json]:
        return _results(self._memory.search(query, filters={"user_id": user}, top_k=limit))

    def copies(self, user: str, memory: str) -> list[Json]:
        return _results(self._memory.get_all(filters={"user_id": user, "run_id": memory}, top_k=_PAGE))

    def delete(self, mem0_id: str) -> None:
        self._memory.delete(mem0_id)

    def close(self) -> None:
        self._memory.close()
        # It leaves its vector store open, and with it the lock on a local one's folder.
        if close := getattr(getattr(self._memory.vector_store, "client", None), "close", None):
            close()


class _Http:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def close(self) -> None:
        self._client.close()

    def _send(self, method: str, path: str, **options: Any) -> Any:
        reply = self._client.request(method, path, **options)
        if method == "DELETE" and reply.status_code in (204, 404):
            return None
        if not reply.is_success:
            raise RuntimeError(f"{method} {path} answered {reply.status_code}: {reply.text[:200]}")
        return reply.json()


class _SelfHosted(_Http):
    def add(self, user: str, memory: str, text: str, metadata: Json) -> None:
        self._send("POST", "/memories", json=_addition(user, text, metadata) | {"run_id": memory})

    def search(self, user: str, query: str, limit: int) -> list[Json]:
        return _results(self._send("POST", "/search", json=_question(user, query, limit)))

    def copies(self, user: str, memory: str) -> list[Json]:
        return _results(self._send("GET", "/memories", params={"user_id": user, "run_id": memory, "top_k": _PAGE}))

    def delete(self, mem0_id: str) -> None:
        self._send("DELETE", f"/memories/{mem0_id}")


class _Platform(_Http):
    def add(self, user: str, memory: str, text: str, metadata: Json) -> None:
        event = self._send("POST", "/v3/memories/add/", json=_addition(user, text, metadata))
        deadline = time.monotonic() + (self._client.timeout.read or 0)
        path = f"/v1/event/{event.get('event_id')}/"
        while event.get("status") in ("PENDING", "RUNNING") and time.monotonic() < deadline:
            if (event := self._send("GET", path)).get("status") != "SUCCEEDED":
                time.sleep(_POLL_SECONDS)
        if event.get("status", "SUCCEEDED") != "SUCCEEDED":
            raise RuntimeError(f"a memory that was sent has the status {event['status']}")

    def search(self, user: str, query: str, limit: int) -> list[Json]:
        return _results(self._send("POST", "/v3/memories/search/", json=_question(user, query, limit)))

    def copies(self, user: str, memory: str) -> list[Json]:
        filters = {"AND": [{"user_id": user}, {"metadata": {"mi_id": memory}}]}
        page = {"page": 1, "page_size": _PAGE}
        return _results(self._send("POST", "/v3/memories/", json={"filters": filters}, params=page))

    def delete(self, mem0_id: str) -> None:
        self._send("DELETE", f"/v1/memories/{mem0_id}/")


def _addition(user: str, text: str, metadata: Json) -> Json:
    return {"messages": [{"role": "user", "content": text}], "user_id": user, "metadata": metadata, "infer": False}


def _question(user: str, query: str, limit: int) -> Json:
    return {"query": query, "filters": {"user_id": user}, "top_k": limit}


def _results(reply: Any) -> list[Json]:
    return list(reply["results"])
