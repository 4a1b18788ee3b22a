"""One index's data plane. Like the real one, it shows a write a little late, and says so in its headers."""

import numpy as np

from .rest import KEY, RestServer, route


def _fits(metadata, filter):
    return all(
        metadata.get(field) in {"$eq": [value], "$in": value}[operator]
        for field, condition in filter.items()
        for operator, value in condition.items()
    )


class PineconeStandIn(RestServer):
    credential = "Api-Key", KEY

    def __init__(self, dimension):
        self.dimension = dimension
        self.written, self.indexed, self.lsn, self.indexed_lsn = {}, {}, 0, 0

    @route("POST", "/describe_index_stats")
    def stats(self, request):
        namespaces = {name: {"vectorCount": len(rows)} for name, rows in self.indexed.items()}
        total = sum(map(len, self.indexed.values()))
        return {"namespaces": namespaces, "dimension": self.dimension, "indexFullness": 0, "totalVectorCount": total}

    @route("POST", "/vectors/upsert")
    def upsert(self, request):
        vectors = request.body["vectors"]
        if request.size > 2_000_000 or any(len(row["values"]) != self.dimension for row in vectors):
            return 400, {"code": 3, "message": "The request is too large, or a vector has the wrong dimension."}
        rows = {row["id"]: (np.array(row["values"]), row["metadata"]) for row in vectors}
        self.written.setdefault(request.body["namespace"], {}).update(rows)
        self.lsn += 1
        return 200, {"upsertedCount": len(vectors)}, {"x-pinecone-request-lsn": str(self.lsn)}

    @route("POST", "/vectors/delete")
    def delete(self, request):
        if "filter" in request.body:  # the real one takes five in a second
            return 429, {"code": 8, "message": "You have reached the delete by metadata limit."}
        if request.body["namespace"] not in self.written:
            return 404, {"code": 5, "message": "Namespace not found"}
        for namespaces in (self.written, self.indexed):
            rows = namespaces.get(request.body["namespace"], {})
            for id in request.body["ids"]:
                rows.pop(id, None)
        return {}

    @route("GET", "/vectors/fetch")
    def fetch(self, request):
        namespace = request.query["namespace"]
        rows = self.indexed.get(namespace, {})
        ids = [id for id in request.lists["ids"] if id in rows]
        vectors = {id: {"id": id, "values": rows[id][0].tolist(), "metadata": rows[id][1]} for id in ids}
        return {"vectors": vectors, "namespace": namespace, "usage": {"readUnits": 1}}

    @route("POST", "/query")
    def query(self, request):
        body, vector = request.body, np.array(request.body["vector"])
        matches = [
            {"id": id, "score": float(values @ vector), "values": []}
            | ({"metadata": metadata} if body.get("includeMetadata") else {})
            for id, (values, metadata) in self.indexed.get(body["namespace"], {}).items()
            if _fits(metadata, body.get("filter", {}))
        ]
        headers = {"x-pinecone-max-indexed-lsn": str(self.indexed_lsn)}
        self.indexed, self.indexed_lsn = {name: dict(rows) for name, rows in self.written.items()}, self.lsn
        matches = sorted(matches, key=lambda match: -match["score"])[: body["topK"]]
        return 200, {"matches": matches, "namespace": body["namespace"], "usage": {"readUnits": 1}}, headers
