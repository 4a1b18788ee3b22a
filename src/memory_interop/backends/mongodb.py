"""MongoDB, by an exact scan of the space, which needs no Atlas Search."""

from collections.abc import Iterable, Sequence
from typing import Any

from pymongo import MongoClient, ReplaceOne
from pymongo.collection import Collection

from .connected import DEFAULT_COLLECTION
from .vector_store import VECTOR, DatabaseStore, Fields, Matches, Row, Slot

Client = MongoClient[dict[str, Any]]

_COSINE_SINCE = [8, 3]


class MongodbBackend(DatabaseStore[Client]):
    kind = "mongodb"
    residue = "vectors stay in its journal, oplog and free pages until it reuses them"
    recreates = True

    def _connect(self) -> Client:
        self._version: list[int] = []
        # A lone server otherwise confirms writes that a crash still loses, and the checkpoint would have passed them.
        return MongoClient(self.url, timeoutMS=int(self.timeout * 1000), journal=True)

    def _open(self, client: Client) -> Collection[dict[str, Any]]:
        return client.get_default_database(DEFAULT_COLLECTION)[self.collection]

    def _width(self, client: Client) -> int | None:
        # A collection has no fixed width, so the name of its index holds it.
        collection = self._open(client)
        for name in collection.index_information():
            if name.startswith(VECTOR):
                return int(name.rpartition("_")[2])
        if collection.find_one({VECTOR: {"$exists": False}}):
            raise self._not_ours()
        return None

    def _create(self, client: Client, width: int) -> None:
        self._open(client).create_index(["space", "memory"], name=f"{VECTOR}_{width}")

    def _drop(self, client: Client) -> None:
        self._open(client).drop()

    def _upsert(self, client: Client, rows: Sequence[Row]) -> None:
        documents: list[dict[str, Any]] = [{"_id": row.key, VECTOR: row.vector, **row.fields} for row in rows]
        self._open(client).bulk_write([ReplaceOne({"_id": new["_id"]}, new, upsert=True) for new in documents])

    def _delete(self, client: Client, space: str, memories: Sequence[str]) -> None:
        self._open(client).delete_many({"space": space, "memory": {"$in": memories}})

    def _fetch(self, client: Client, space: str, slots: Sequence[Slot]) -> Iterable[Fields]:
        return self._open(client).find({"_id": {"$in": [slot.key for slot in slots]}}, ["memory", "ref"])

    def _nearest(self, client: Client, space: str, vector: list[float], limit: int) -> Matches:
        self._version = self._version or client.server_info()["versionArray"]
        cosine: dict[str, Any] = {"$similarityCosine": [f"${VECTOR}", vector]}
        if self._version < _COSINE_SINCE:
            product = {"$multiply": [{"$first": "$$this"}, {"$last": "$$this"}]}
            cosine = {"$sum": {"$map": {"input": {"$zip": {"inputs": [f"${VECTOR}", vector]}}, "in": product}}}
        steps: list[dict[str, Any]] = [
            {"$match": {"space": space}},
            {"$project": {"ref": 1, "cosine": cosine}},
            {"$sort": {"cosine": -1}},
            {"$limit": limit},
        ]
        return [(row["ref"], row["cosine"]) for row in self._open(client).aggregate(steps)]
