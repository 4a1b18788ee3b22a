"""The embedding endpoints of OpenAI, Azure, Ollama, Vertex and Cohere, answering with `FakeEmbedder`'s vectors."""

from memory_interop.testing import FakeEmbedder

from .rest import RestServer, route


class EmbeddingsStandIn(RestServer):
    def __init__(self):
        self.batches = []
        self.input_types = []
        self.failures = []  # the statuses of the next replies

    def embed(self, texts, dimensions=64):
        self.batches.append(texts)
        return FakeEmbedder(dimensions).embed(texts).tolist()

    def fail(self):
        return self.failures.pop(0), {"error": {"message": "Not now.", "type": "error"}}, {"Retry-After": "0"}

    @route("POST", "(?:/v1|/openai/deployments/[^/]+)/embeddings")
    def openai(self, request):
        if self.failures:
            return self.fail()
        self.input_types.append(request.body.get("input_type") or request.body.get("task"))
        rows = enumerate(self.embed(request.body["input"], request.body.get("dimensions", 64)))
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in rows]
        # The index, not the place in the list, says which text a vector is for.
        return {"object": "list", "data": data[::-1], "model": "m", "usage": {"prompt_tokens": 1, "total_tokens": 1}}

    @route("POST", "/api/embed")
    def ollama(self, request):
        if self.failures:
            return self.fail()
        return {"model": request.body["model"], "embeddings": self.embed(request.body["input"]), "prompt_eval_count": 1}

    @route("POST", ".*:predict")
    def vertex(self, request):
        self.input_types.append(request.body["instances"][0].get("task_type"))
        vectors = self.embed([instance["content"] for instance in request.body["instances"]])
        return {"predictions": [{"embeddings": {"values": v, "statistics": {"token_count": 1}}} for v in vectors]}

    @route("POST", "/v2/embed")
    def cohere(self, request):
        self.input_types.append(request.body["input_type"])
        texts = request.body["texts"]
        return {"id": "1", "texts": texts, "embeddings": {"float": self.embed(texts)}, "meta": {"billed_units": {}}}
