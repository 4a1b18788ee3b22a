"""Chroma: a server, or embedded."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

import chromadb
import numpy as np
from chromadb.api import ClientAPI
from chromadb.config import Settings
from chromadb.errors import NotFoundError

from .vector_store import VECTOR, Fields, KeyedStore, Matches, Row, Slot

_MOST_RESULTS = 300  # Chroma Cloud's quota


class ChromaBackend(KeyedStore[ClientAPI]):
    kind = "chroma"
    suffix = ".chroma"
    residue = "vectors stay in its index files and write-ahead log until it reuses them"

    def _connect(self) -> ClientAPI:
        settings = Settings(anonymized_telemetry=False)
        if self.path:
            return chromadb.PersistentClient(self.path, settings)
        url = urlsplit(self.url)
        is_secure = url.scheme == "https"
        headers = {"X-Chroma-Token": self.api_key, "Authorization": f"Bearer {self.api_key}"} if self.api_key else None
        # The url's path may name a tenant and a database.
        names = dict(zip(("tenant", "database"), filter(None, url.path.split("/")), strict=False))
        port = url.port or (443 if is_secure else 80)
        return chromadb.HttpClient(url.hostname or "", port, is_secure, headers, settings, **names)

    def _open(self, client: ClientAPI) -> Any:
        return client.get_collection(self.collection, embedding_function=None)

    def _width(self, client: ClientAPI) -> int | None:
        try:
            metadata = self._open(client).metadata or {}
        except NotFoundError:
            return None
        if VECTOR not in metadata:
            raise self._not_ours()
        return int(metadata[VECTOR])

    def _create(self, client: ClientAPI, width: int) -> None:
        metadata = {VECTOR: width, "hnsw:space": "cosine"}
        client.create_collection(self.collection, metadata=metadata, embedding_function=None)

    def _drop(self, client: ClientAPI) -> None:
        client.delete_collection(self.collection)

    def _upsert(self, client: ClientAPI, rows: Sequence[Row]) -> None:
        vectors = np.array([row.vector for row in rows], np.float32)
        self._open(client).upsert([row.key for row in rows], vectors, [row.fields for row in rows])

    def _delete(self, client: ClientAPI, space: str, memories: Sequence[str]) -> None:
        # By key, as Chroma Cloud takes a filter of eight values at most.
        for keys in self._keys(client, space, memories):
            self._open(client).delete(keys)

    def _fetch(self, client: ClientAPI, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        return filter(None, self._open(client).get([slot.key for slot in slots], include=["metadatas"])["metadatas"])

    def _listed(self, client: ClientAPI, space: str, width: int, limit: int) -> Iterable[str]:
        found = self._open(client).get(where={"space": space}, limit=self._within_quota(limit), include=["metadatas"])
        return [fields["ref"] for fields in found["metadatas"] if fields]

    def _within_quota(self, limit: int) -> int:
        return min(limit, _MOST_RESULTS) if self.url else limit

    def _nearest(self, client: ClientAPI, space: str, vector: list[float], limit: int) -> Matches:
        found = self._open(client).query(
            [vector], n_results=self._within_quota(limit), where={"space": space}, include=["metadatas", "distances"]
        )
        rows = zip(found["metadatas"][0], found["distances"][0], strict=True)
        return [(fields["ref"], 1 - distance) for fields, distance in rows if fields]
