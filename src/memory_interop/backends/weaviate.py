"""Weaviate 1.32 or later: your own server, or Weaviate Cloud."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

import weaviate
from weaviate import WeaviateClient
from weaviate.classes.config import Configure, DataType, Property, Tokenization
from weaviate.classes.data import DataObject
from weaviate.classes.init import AdditionalConfig, Auth, Timeout
from weaviate.classes.query import Filter, MetadataQuery

from ..model.checks import check_count
from .vector_store import VECTOR, Fields, KeyedStore, Matches, Row, Slot

_CLOUD = (".weaviate.cloud", ".weaviate.network")
_DESCRIPTION = f"{VECTOR} has the width "


class WeaviateBackend(KeyedStore[WeaviateClient]):
    kind = "weaviate"
    option_names = ("url", "grpc_port", "collection", "api_key", "timeout")
    residue = "vectors stay in its segments and commit log until it compacts them"
    recreates = True

    def __init__(self, *, grpc_port: int = 50051, **options: Any) -> None:
        super().__init__(**options)
        self._grpc_port = check_count(grpc_port, "grpc_port", 1, 65535)
        self._class = self.collection[0].upper() + self.collection[1:].replace("-", "_")

    def _connect(self) -> WeaviateClient:
        url = urlsplit(self.url)
        host, is_secure = url.hostname or "", url.scheme == "https"
        options: dict[str, Any] = {
            "auth_credentials": Auth.api_key(self.api_key) if self.api_key else None,
            "additional_config": AdditionalConfig(timeout=Timeout(query=self.timeout, init=self.timeout)),
            "skip_init_checks": True,  # one of them asks PyPI for the client's latest version
        }
        if host.endswith(_CLOUD):
            return weaviate.connect_to_weaviate_cloud(self.url, **options)
        port = url.port or (443 if is_secure else 80)
        return weaviate.connect_to_custom(host, port, is_secure, host, self._grpc_port, is_secure, **options)

    def _width(self, client: WeaviateClient) -> int | None:
        if not client.collections.exists(self._class):
            return None
        description = client.collections.use(self._class).config.get(simple=True).description or ""
        if not description.startswith(_DESCRIPTION):
            raise self._not_ours()
        return int(description.removeprefix(_DESCRIPTION))

    def _create(self, client: WeaviateClient, width: int) -> None:
        client.collections.create(
            self._class,
            description=f"{_DESCRIPTION}{width}",
            properties=[
                Property(name=name, data_type=DataType.TEXT, tokenization=Tokenization.FIELD)
                for name in ("space", "memory", "ref")
            ],
            vector_config=Configure.Vectors.self_provided(name=VECTOR),
        )

    def _drop(self, client: WeaviateClient) -> None:
        client.collections.delete(self._class)

    def _upsert(self, client: WeaviateClient, rows: Sequence[Row]) -> None:
        objects: list[Any] = [DataObject(row.fields, uuid=row.key, vector={VECTOR: row.vector}) for row in rows]
        for error in client.collections.use(self._class).data.insert_many(objects).errors.values():
            raise RuntimeError(error.message)

    def _delete(self, client: WeaviateClient, space: str, memories: Sequence[str]) -> None:
        data, where = client.collections.use(self._class).data, Filter.by_property("memory").contains_any(memories)
        # One request deletes no more than the server's limit on results.
        while (result := data.delete_many(where)).matches:
            if result.failed or not result.successful:
                raise RuntimeError(f"{result.matches - result.successful} objects were not deleted")

    def _fetch(self, client: WeaviateClient, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        return self._matching(client, Filter.by_id().contains_any([slot.key for slot in slots]), len(slots))

    def _listed(self, client: WeaviateClient, space: str, width: int, limit: int) -> Iterable[str]:
        return [fields["ref"] for fields in self._matching(client, Filter.by_property("space").equal(space), limit)]

    def _matching(self, client: WeaviateClient, where: Any, limit: int) -> list[Fields]:
        query = client.collections.use(self._class).query
        found = query.fetch_objects(filters=where, limit=limit, return_properties=["memory", "ref"])
        return [match.properties for match in found.objects]

    def _nearest(self, client: WeaviateClient, space: str, vector: list[float], limit: int) -> Matches:
        found: Any = client.collections.use(self._class).query.near_vector(
            vector,
            target_vector=VECTOR,
            filters=Filter.by_property("space").equal(space),
            limit=limit,
            return_properties=["ref"],
            return_metadata=MetadataQuery(distance=True),
        )
        return [(match.properties["ref"], 1 - match.metadata.distance) for match in found.objects]
