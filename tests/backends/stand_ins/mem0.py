"""mem0's two HTTP APIs, from its client's source and its API reference. Texts match by the words that they share."""

import uuid

from memory_interop.recall.text.words import plain_words

from .rest import KEY, RestServer, route


class _Mem0(RestServer):
    def __init__(self):
        self.memories, self.events = {}, {}

    def keep(self, body):
        assert body["infer"] is False
        [message], id = body["messages"], str(uuid.uuid4())
        scope = {name: body.get(name) for name in ("user_id", "run_id", "metadata")}
        self.memories[id] = {"id": id, "memory": message["content"], **scope}
        return {"results": [{"id": id, "memory": message["content"], "event": "ADD"}]}

    def where(self, **scope):
        return [memory for memory in self.memories.values() if scope.items() <= memory.items()]

    def ranked(self, body):
        if not body["query"].strip() or body["top_k"] > 1000:
            return 400, {"detail": "The query is empty, or top_k is too large."}
        asked = set(plain_words(body["query"]))
        found = [
            memory | {"score": len(shared) / len(asked)}
            for memory in self.where(**body["filters"])
            if (shared := asked.intersection(plain_words(memory["memory"])))
        ]
        return {"results": sorted(found, key=lambda memory: -memory["score"])[: body["top_k"]]}

    def forget(self, id):
        return {"message": "Memory deleted successfully"} if self.memories.pop(id, None) else (404, {"detail": "No."})


class SelfHostedStandIn(_Mem0):
    credential = "X-API-Key", KEY

    @route("POST", "/memories")
    def add(self, request):
        return self.keep(request.body)

    @route("POST", "/search")
    def search(self, request):
        return self.ranked(request.body)

    @route("GET", "/memories")
    def listing(self, request):
        return {"results": self.where(user_id=request.query["user_id"], run_id=request.query["run_id"])}

    @route("DELETE", r"/memories/([\w-]+)")
    def delete(self, request, id):
        return self.forget(id)


class PlatformStandIn(_Mem0):
    """An addition takes effect only when its event is asked for."""

    credential = "Authorization", f"Token {KEY}"
    outcome = "SUCCEEDED"

    @route("POST", "/v3/memories/add/")
    def add(self, request):
        self.events[id := str(uuid.uuid4())] = request.body
        return {"event_id": id, "status": "PENDING"}

    @route("GET", r"/v1/event/([\w-]+)/")
    def event(self, request, id):
        kept = self.keep(self.events.pop(id)) if self.outcome == "SUCCEEDED" else {}
        return {"id": id, "status": self.outcome, **kept}

    @route("POST", "/v3/memories/search/")
    def search(self, request):
        return self.ranked(request.body)

    @route("POST", "/v3/memories/")
    def listing(self, request):
        user, tagged = request.body["filters"]["AND"]
        found = [memory for memory in self.where(**user) if tagged["metadata"].items() <= memory["metadata"].items()]
        return {"count": len(found), "next": None, "previous": None, "results": found}

    @route("DELETE", r"/v1/memories/([\w-]+)/")
    def delete(self, request, id):
        return self.forget(id)
