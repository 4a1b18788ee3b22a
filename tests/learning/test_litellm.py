"""The real LiteLLM, in front of a stand-in server."""

import pytest

from memory_interop import BackendUnavailable
from memory_interop.learning import distill
from tests.learning.scripted import chat_service, known, say


def test_distillation_through_litellm(store, monkeypatch):
    with chat_service() as service:
        for name in ("OPENAI_API_BASE", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, service.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        say(store, "one")
        distill(store, "s", llm="litellm:openai/small")
        ((_, key, body),) = service.requests
        assert (known(store), key, body["model"]) == (["one"], "Bearer key", "small")
        assert body["response_format"]["type"] == "json_schema"
        service.answer = lambda _: (401, {"error": {"message": "bad key"}})
        say(store, "two")
        with pytest.raises(BackendUnavailable, match="bad key"):
            distill(store, "s", llm="litellm:openai/small")
