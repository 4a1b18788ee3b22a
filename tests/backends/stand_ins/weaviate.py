"""The schema over REST, and objects over gRPC through the client's own service definition."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from weaviate.proto.v1 import base_pb2, batch_delete_pb2, batch_pb2, search_get_pb2, weaviate_pb2_grpc

from .rest import KEY, RestServer, route

_DEFAULTS = {
    "invertedIndexConfig": {"bm25": {"b": 0.75, "k1": 1.2}, "cleanupIntervalSeconds": 60},
    "multiTenancyConfig": {"enabled": False},
    "replicationConfig": {"factor": 1},
}
_HNSW = {
    "cleanupIntervalSeconds": 300,
    "distance": "cosine",
    "dynamicEfFactor": 8,
    "dynamicEfMax": 500,
    "dynamicEfMin": 100,
    "ef": -1,
    "efConstruction": 128,
    "flatSearchCutoff": 40000,
    "maxConnections": 32,
    "skip": False,
    "vectorCacheMaxObjects": 10**12,
}


def _fits(properties, filter):
    values = {
        base_pb2.Filters.OPERATOR_EQUAL: [filter.value_text],
        base_pb2.Filters.OPERATOR_CONTAINS_ANY: filter.value_text_array.values,
    }
    return properties[filter.target.property] in values[filter.operator]


class WeaviateStandIn(RestServer, weaviate_pb2_grpc.WeaviateServicer):
    credential = "Authorization", f"Bearer {KEY}"

    def __enter__(self):
        self.classes, self.objects = {}, {}
        self._grpc = grpc.server(ThreadPoolExecutor(1))
        weaviate_pb2_grpc.add_WeaviateServicer_to_server(self, self._grpc)
        self.grpc_port = self._grpc.add_insecure_port("127.0.0.1:0")
        self._grpc.start()
        return super().__enter__()

    def __exit__(self, *_):
        self._grpc.stop(0)
        super().__exit__()

    @route("GET", "/v1/meta")
    def meta(self, request):
        return {"hostname": self.url, "modules": {}, "version": "1.34.0"}

    @route("POST", "/v1/schema")
    def create(self, request):
        name = request.body["class"]
        if name in self.classes:
            return 422, {"error": [{"message": f"class name {name} already exists"}]}
        for vector in request.body["vectorConfig"].values():
            vector.update(vectorIndexType="hnsw", vectorIndexConfig=_HNSW)
        for property in request.body["properties"]:
            property.update(indexFilterable=True, indexSearchable=True)
        self.classes[name], self.objects[name] = _DEFAULTS | request.body, {}
        return self.classes[name]

    @route("GET", r"/v1/schema/(\w+)")
    def describe(self, request, name):
        return self.classes.get(name) or (404, None)

    @route("DELETE", r"/v1/schema/(\w+)")
    def drop(self, request, name):
        self.classes.pop(name, None)
        self.objects.pop(name, None)

    def BatchObjects(self, request, context):
        for new in request.objects:
            [vector] = new.vectors
            assert vector.name in self.classes[new.collection]["vectorConfig"]
            properties = dict(new.properties.non_ref_properties)
            self.objects[new.collection][new.uuid] = np.frombuffer(vector.vector_bytes, "<f4"), properties
        return batch_pb2.BatchObjectsReply()

    def BatchDelete(self, request, context):
        objects = self.objects[request.collection]
        ids = [id for id, (_, properties) in objects.items() if _fits(properties, request.filters)]
        for id in ids:
            del objects[id]
        return batch_delete_pb2.BatchDeleteReply(matches=len(ids), successful=len(ids))

    def Search(self, request, context):
        near = request.near_vector
        packed = request.HasField("near_vector") and (
            near.vector_bytes or (near.vectors or near.vector_for_targets[0].vectors)[0].vector_bytes
        )
        found = sorted(
            (1 - float(vector @ np.frombuffer(packed, "<f4")) if packed else 0, id, properties)
            for id, (vector, properties) in self.objects[request.collection].items()
            if _fits(properties | {"_id": id}, request.filters)
        )
        reply = search_get_pb2.SearchReply()
        for distance, id, properties in found[: request.limit]:
            result = reply.results.add()
            result.metadata.id_as_bytes = uuid.UUID(id).bytes
            result.metadata.distance, result.metadata.distance_present = distance, request.metadata.distance
            for name in request.properties.non_ref_properties:
                result.properties.non_ref_props.fields[name].text_value = properties[name]
        return reply
