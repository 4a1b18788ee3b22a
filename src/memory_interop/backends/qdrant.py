"""Qdrant: a server, or the client's local mode."""

import math
from collections.abc import Iterable, Sequence

from qdrant_client import QdrantClient, models

from .vector_store import VECTOR, Fields, KeyedStore, Matches, Row, Slot

_INDEXED = ("space", "memory")


class QdrantBackend(KeyedStore[QdrantClient]):
    kind = "qdrant"
    suffix = ".qdrant"
    residue = "vectors stay in its files until it reuses or compacts them"
    _most_results: int | None = None  # in strict mode

    def _connect(self) -> QdrantClient:
        if self.path:
            return QdrantClient(path=self.path, force_disable_check_same_thread=True)
        port = 443 if self.url.startswith("https:") else 6333  # for a url that names none
        timeout = math.ceil(self.timeout)
        return QdrantClient(self.url, port=port, api_key=self.api_key, timeout=timeout, check_compatibility=False)

    def _width(self, client: QdrantClient) -> int | None:
        if not client.collection_exists(self.collection):
            return None
        collection = client.get_collection(self.collection)
        vectors, strict = collection.config.params.vectors, collection.config.strict_mode_config
        if not isinstance(vectors, dict) or VECTOR not in vectors:
            raise self._not_ours()
        self._most_results = strict.max_query_limit if strict and strict.enabled else None
        # Whenever one is missing, since strict mode refuses a filter on a field that has no index.
        self._index(client, [field for field in _INDEXED if field not in collection.payload_schema])
        return vectors[VECTOR].size

    def _create(self, client: QdrantClient, width: int) -> None:
        vectors = {VECTOR: models.VectorParams(size=width, distance=models.Distance.COSINE)}
        client.create_collection(self.collection, vectors)
        self._index(client, _INDEXED)

    def _index(self, client: QdrantClient, fields: Sequence[str]) -> None:
        for field in fields if self.url else ():  # local mode has no indexes
            schema = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=field == "space")
            client.create_payload_index(self.collection, field, schema)

    def _drop(self, client: QdrantClient) -> None:
        client.delete_collection(self.collection)

    def _upsert(self, client: QdrantClient, rows: Sequence[Row]) -> None:
        points = [models.PointStruct(id=row.key, vector={VECTOR: row.vector}, payload=row.fields) for row in rows]
        client.upsert(self.collection, points, wait=True)

    def _delete(self, client: QdrantClient, space: str, memories: Sequence[str]) -> None:
        client.delete(self.collection, _among("memory", memories), wait=True)

    def _fetch(self, client: QdrantClient, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        keys, size = [slot.key for slot in slots], self._most_results or len(slots)
        for start in range(0, len(keys), size):
            yield from (point.payload or {} for point in client.retrieve(self.collection, keys[start : start + size]))

    def _listed(self, client: QdrantClient, space: str, width: int, limit: int) -> Iterable[str]:
        points, _ = client.scroll(self.collection, _among("space", [space]), min(limit, self._most_results or limit))
        return [point.payload["ref"] for point in points if point.payload]

    def _nearest(self, client: QdrantClient, space: str, vector: list[float], limit: int) -> Matches:
        limit = min(limit, self._most_results or limit)
        found = client.query_points(
            self.collection, vector, using=VECTOR, query_filter=_among("space", [space]), limit=limit
        )
        return [(point.payload["ref"], point.score) for point in found.points if point.payload]


def _among(field: str, values: Sequence[str]) -> models.Filter:
    return models.Filter(must=[models.FieldCondition(key=field, match=models.MatchAny(any=list(values)))])
