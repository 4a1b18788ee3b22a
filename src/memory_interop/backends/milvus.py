"""Milvus: a server, or Milvus Lite on a path."""

from collections.abc import Iterable, Sequence
from typing import Any

from pymilvus import DataType, MilvusClient  # type: ignore[import-untyped]

from .vector_store import VECTOR, Fields, KeyedStore, Matches, Row, Slot, quoted


class MilvusBackend(KeyedStore[Any]):
    kind = "milvus"
    suffix = ".milvus.db"
    residue = "vectors stay in its segments and write-ahead log until it compacts them"

    @property
    def _target(self) -> dict[str, Any]:
        return {"collection_name": self.collection.replace("-", "_"), "timeout": self.timeout}

    def _connect(self) -> Any:
        # The client knows a path by its ending.
        uri = self.url or f"{self.path.removesuffix('.db')}.db"
        # A connection from the client's shared pool would outlive `close`, and be handed out again when it is broken.
        return MilvusClient(uri, token=self.api_key or "", timeout=self.timeout, dedicated=True)

    def _width(self, client: Any) -> int | None:
        if not client.has_collection(**self._target):
            return None
        for field in client.describe_collection(**self._target)["fields"]:
            if field["name"] == VECTOR:
                client.load_collection(**self._target)
                return int(field["params"]["dim"])
        raise self._not_ours()

    def _create(self, client: Any, width: int) -> None:
        schema, indexes = client.create_schema(), client.prepare_index_params()
        for field in ("key", "space", "memory", "ref"):
            schema.add_field(field, DataType.VARCHAR, max_length=128, is_primary=field == "key")
        schema.add_field(VECTOR, DataType.FLOAT_VECTOR, dim=width)
        # The inner product of unit vectors is their cosine.
        indexes.add_index(VECTOR, index_type="AUTOINDEX", metric_type="IP")
        client.create_collection(schema=schema, index_params=indexes, consistency_level="Strong", **self._target)

    def _drop(self, client: Any) -> None:
        client.drop_collection(**self._target)

    def _upsert(self, client: Any, rows: Sequence[Row]) -> None:
        client.upsert(data=[{"key": row.key, VECTOR: row.vector, **row.fields} for row in rows], **self._target)

    def _delete(self, client: Any, space: str, memories: Sequence[str]) -> None:
        client.delete(filter=f"memory in [{quoted(memories)}]", **self._target)

    def _fetch(self, client: Any, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        among = f"key in [{quoted([slot.key for slot in slots])}]"
        return list(client.query(filter=among, output_fields=["memory", "ref"], **self._target))

    def _listed(self, client: Any, space: str, width: int, limit: int) -> Iterable[str]:
        found = client.query(filter=f"space == '{space}'", limit=limit, output_fields=["ref"], **self._target)
        return [row["ref"] for row in found]

    def _nearest(self, client: Any, space: str, vector: list[float], limit: int) -> Matches:
        found = client.search(
            data=[vector], filter=f"space == '{space}'", limit=limit, output_fields=["ref"], **self._target
        )
        return [(hit["entity"]["ref"], hit["distance"]) for hit in found[0]]
