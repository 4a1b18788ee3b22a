"""LanceDB: a folder, object storage, or LanceDB Cloud."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import lancedb
import pyarrow as pa  # type: ignore[import-untyped]

from .vector_store import VECTOR, Matches, Row, VectorStore, quoted

_VERSIONS_PER_COMPACTION = 100
_KEEP_VERSIONS = timedelta(minutes=10)  # another process may still be reading one


class LancedbBackend(VectorStore[Any]):
    kind = "lancedb"
    suffix = ".lancedb"
    residue = "vectors stay in the table's earlier versions and files until it is optimised"

    def _connect(self) -> Any:
        return lancedb.connect(self.url or self.path, api_key=self.api_key, read_consistency_interval=timedelta(0))

    def _disconnect(self, client: Any) -> None:
        """A connection holds nothing open."""

    def _width(self, client: Any) -> int | None:
        try:
            schema = client.open_table(self.collection).schema
        except ValueError as error:
            if "not found" in str(error):
                return None
            raise
        if VECTOR not in schema.names:
            raise self._not_ours()
        return int(schema.field(VECTOR).type.list_size)

    def _create(self, client: Any, width: int) -> None:
        fields = [(name, pa.string()) for name in ("key", "space", "memory", "ref")]
        client.create_table(self.collection, schema=pa.schema([*fields, (VECTOR, pa.list_(pa.float32(), width))]))

    def _drop(self, client: Any) -> None:
        client.drop_table(self.collection)

    def _upsert(self, client: Any, rows: Sequence[Row]) -> None:
        table = client.open_table(self.collection)
        merge = table.merge_insert("key").when_matched_update_all().when_not_matched_insert_all()
        merged = merge.execute([{"key": row.key, **row.fields, VECTOR: row.vector} for row in rows])
        # Each write adds a file that every search opens. A delete and a write come in pairs.
        if merged.version % _VERSIONS_PER_COMPACTION < 2 < merged.version and not self.url.startswith("db://"):
            table.optimize(cleanup_older_than=_KEEP_VERSIONS)

    def _delete(self, client: Any, space: str, memories: Sequence[str]) -> None:
        client.open_table(self.collection).delete(f"memory IN ({quoted(memories)})")

    def _nearest(self, client: Any, space: str, vector: list[float], limit: int) -> Matches:
        search = client.open_table(self.collection).search(vector, vector_column_name=VECTOR).distance_type("cosine")
        found = search.where(f"space = '{space}'", prefilter=True).select(["ref", "_distance"]).limit(limit)
        return [(row["ref"], 1 - row["_distance"]) for row in found.to_list()]
