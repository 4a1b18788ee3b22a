"""Pinecone. The url is the host of a dense index that you made, and the collection is a namespace in it."""

import os
import time
from collections.abc import Iterable, Sequence
from typing import Any

from pinecone import NotFoundError, Pinecone, RetryConfig

from ..model.errors import InvalidInput
from .vector_store import Fields, KeyedStore, Matches, Row, Slot

_POLL_SECONDS = 0.1


class PineconeBackend(KeyedStore[Any]):
    kind = "pinecone"
    option_names = ("url", "collection", "api_key", "timeout")
    residue = "vectors stay in the service's storage and backups as long as it keeps them"
    rows_per_write = 24  # a request holds 2 MB, and a vector of 3,072 numbers takes 70 kB of JSON
    reads_back = False  # it confirms a write once that is on disk

    def __init__(self, *, url: str | None = None, api_key: str | None = None, **options: Any) -> None:
        api_key = api_key or os.environ.get("PINECONE_API_KEY")
        if not api_key:
            raise InvalidInput("The backend 'pinecone' needs an api_key, or PINECONE_API_KEY in the environment.")
        # Pinecone's API gives an index's host with no scheme.
        url = f"https://{url}" if isinstance(url, str) and "://" not in url else url
        super().__init__(url=url, api_key=api_key, **options)

    def _connect(self) -> Any:
        retries = RetryConfig(max_retries=2, max_wait=self.timeout)
        return Pinecone(self.api_key, timeout=self.timeout, retry_config=retries).index(host=self.url)

    def _width(self, client: Any) -> int | None:
        return int(client.describe_index_stats().dimension)

    def _upsert(self, client: Any, rows: Sequence[Row]) -> None:
        vectors = [(row.key, row.vector, row.fields) for row in rows]
        written = client.upsert(vectors=vectors, namespace=self.collection, show_progress=False).response_info
        # A write becomes searchable a moment later. Replies say how far the namespace has been indexed.
        deadline = time.monotonic() + self.timeout
        while written and written.lsn_committed is not None:
            read = client.query(top_k=1, vector=rows[0].vector, namespace=self.collection).response_info
            if read and read.is_reconciled(written.lsn_committed):
                return
            if time.monotonic() > deadline:
                raise TimeoutError(f"a write was not searchable after {self.timeout:g} seconds")
            time.sleep(_POLL_SECONDS)

    def _delete(self, client: Any, space: str, memories: Sequence[str]) -> None:
        # By key, as a namespace takes five deletes by a filter in a second.
        for keys in self._keys(client, space, memories):
            client.delete(ids=keys, namespace=self.collection)

    def _fetch(self, client: Any, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        try:
            found = client.fetch(ids=[slot.key for slot in slots], namespace=self.collection)
        except NotFoundError:  # a namespace exists from its first write
            return []
        return [row.metadata for row in found.vectors.values()]

    def _nearest(self, client: Any, space: str, vector: list[float], limit: int) -> Matches:
        found = client.query(
            top_k=limit,
            vector=vector,
            namespace=self.collection,
            filter={"space": {"$eq": space}},
            include_metadata=True,
        )
        return [(match.metadata["ref"], match.score) for match in found.matches]
