"""`litellm:<model>`: the embedding services that LiteLLM reaches, with credentials from its usual variables."""

import os
import random
import re
import time
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ...model.checks import check_count, check_name, check_number
from .recipes import prefixes

# By the start of the model's name: the option that tells a query from a passage, and its value for each.
_COHERE = ("input_type", "search_query", "search_document")
_INPUT_TYPES = {
    r"(cohere|oci)/|embed-|bedrock/.*cohere\.embed|cohere\.embed": _COHERE,
    r"vertex_ai/(?!.*multimodal)|gemini/": ("task_type", "RETRIEVAL_QUERY", "RETRIEVAL_DOCUMENT"),
    r"voyage/": ("input_type", "query", "document"),
    r"nvidia_nim/": ("input_type", "query", "passage"),
    r"jina_ai/jina-embeddings-v[3-9]": ("task", "retrieval.query", "retrieval.passage"),
}
_RETRIED_BY_LITELLM = ("openai", "azure")
_TRANSIENT_STATUSES = (408, 409, 429)
_FIRST_PAUSE_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 8.0


class LitellmEmbedder:
    """An embedder that calls a hosted model through LiteLLM.

    `model` is LiteLLM's name for it, and may end in `?dimensions=256`. Texts are sent `batch_size` at a time. A request
    times out after `timeout` seconds, and is tried up to `retries` more times after a timeout, a rate limit or a server
    error. `options`, such as `api_base` and `api_key`, go to `litellm.embedding`.

    Raises `InvalidInput` for a bad argument, and `ModuleNotFoundError` if LiteLLM is not installed.
    """

    def __init__(
        self, model: str, *, batch_size: int = 64, retries: int = 2, timeout: float = 20.0, **options: Any
    ) -> None:
        if find_spec("litellm") is None:  # importing it takes seconds, so that waits for the first use
            raise ModuleNotFoundError("No module named 'litellm'", name="litellm")
        model, has_width, width = check_name(model, "The model").partition("?dimensions=")
        if has_width:
            options["dimensions"] = check_count(int(width) if width.isdecimal() else width, "dimensions", 1)
        self.name = f"litellm:{model}"
        self._batch_size = check_count(batch_size, "batch_size", 1)
        self._retries = check_count(retries, "retries", 1)  # LiteLLM takes 0 for its default
        self._options = {"model": model, "timeout": check_number(timeout, "timeout"), "max_retries": retries, **options}
        self._query_options: dict[str, str] = {}
        self._passage_options: dict[str, str] = {}
        kind = next((kind for start, kind in _INPUT_TYPES.items() if re.match(start, model)), None)
        if kind and options.keys().isdisjoint({kind[0], "input_type"}):  # a caller's value applies to both
            self._query_options, self._passage_options = {kind[0]: kind[1]}, {kind[0]: kind[2]}
        self._prefixes = ("", "") if kind else prefixes(model)
        self.variant = "".join([*self._passage_options.values(), self._prefixes[1]])

    def embed(self, texts: list[str]) -> list[list[float]]:
        """Returns a vector for each passage, in order. Raises LiteLLM's error if a request finally fails."""
        return self._embed([self._prefixes[1] + text for text in texts], self._passage_options)

    def embed_queries(self, texts: list[str]) -> list[list[float]]:
        """Like `embed`, but tells the model that the texts are queries."""
        return self._embed([self._prefixes[0] + text for text in texts], self._query_options)

    def _embed(self, texts: list[str], options: dict[str, Any]) -> list[list[float]]:
        batches = (texts[start : start + self._batch_size] for start in range(0, len(texts), self._batch_size))
        return [vector for batch in batches for vector in self._embed_batch(batch, options)]

    def _embed_batch(self, texts: list[str], options: dict[str, Any]) -> list[list[float]]:
        litellm = import_litellm()
        # LiteLLM retries embeddings only for the providers that it reaches through the OpenAI client.
        attempt = 0
        while True:
            try:
                reply = litellm.embedding(input=[text or " " for text in texts], **self._options | options)
                return [row["embedding"] for row in sorted(reply.data, key=lambda row: row["index"])]
            except Exception as error:
                status, provider = getattr(error, "status_code", 0), getattr(error, "llm_provider", None)
                is_transient = status in _TRANSIENT_STATUSES or status >= 500
                if attempt == self._retries or provider in _RETRIED_BY_LITELLM or not is_transient:
                    raise
                time.sleep(_pause(error, attempt))
                attempt += 1


def import_litellm() -> Any:
    """Imports LiteLLM with its downloads and prints turned off."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # otherwise the import downloads a price list
    litellm: Any = import_module("litellm")
    litellm.suppress_debug_info = True  # it prints to standard output, which an MCP server uses for its protocol
    return litellm


def _pause(error: Exception, attempt: int) -> float:
    asked = str((getattr(error, "litellm_response_headers", None) or {}).get("retry-after", ""))
    seconds = int(asked) if asked.isdecimal() else _FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(1, 2)
    return float(min(seconds, _MAX_PAUSE_SECONDS))
