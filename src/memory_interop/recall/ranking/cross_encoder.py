"""A BERT cross-encoder in NumPy, which reads its makers' safetensors weights with no deep-learning framework."""

import functools
import math
from typing import Any

import numpy as np

from ...model.errors import BackendUnavailable, missing_extra
from ..arrays import Scores
from ..embedders.model_files import HubModel, Tokenizer, required_file
from ..embedders.vectors import attend, standardize

MODEL = HubModel("cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a")

_LAYERS = 6
_HEADS = 12
_QUERY_TOKENS = 96
_MAX_TOKENS = 256


class CrossEncoder:
    def __init__(self) -> None:
        try:
            from safetensors.numpy import load_file
        except ImportError as error:
            raise BackendUnavailable(missing_extra("rerank=True", "rerank")) from error
        self.tokenizer = Tokenizer(required_file(MODEL, "tokenizer.json"))
        weights = required_file(MODEL, "model.safetensors")
        try:
            self._weights = load_file(weights)
        except Exception as error:
            raise BackendUnavailable(f"The reranker's weights are damaged ({error}). Delete {weights}.") from error

    def logit(self, query: str, passage: str) -> float:
        """How well the passage answers the query: above zero is likely."""
        first = self.tokenizer.ids(query)
        first = first[:-1][:_QUERY_TOKENS] + first[-1:]
        second = self.tokenizer.ids(passage, special=False)[: _MAX_TOKENS - len(first) - 1] + first[-1:]
        table = {
            name: self._weights[f"bert.embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        }
        states = table["word"][first + second] + table["position"][: len(first) + len(second)]
        states = self._norm("bert.embeddings", states + table["token_type"][[0] * len(first) + [1] * len(second)])
        for layer in range(_LAYERS):
            # Only the first token is read after the last layer.
            states = self._layer(f"bert.encoder.layer.{layer}", states[:1] if layer == _LAYERS - 1 else states, states)
        return float(self._linear("classifier", np.tanh(self._linear("bert.pooler.dense", states)))[0, 0])

    def _layer(self, name: str, states: Scores, context: Scores) -> Scores:
        def heads(part: str, source: Scores) -> Any:
            return self._linear(f"{name}.attention.self.{part}", source).reshape(len(source), _HEADS, -1).swapaxes(0, 1)

        queries, keys, values = heads("query", states), heads("key", context), heads("value", context)
        mixed = attend((queries / math.sqrt(queries.shape[-1])) @ keys.swapaxes(1, 2), values)
        states = self._norm(f"{name}.attention.output", states + self._linear(f"{name}.attention.output.dense", mixed))
        wide = _gelu(self._linear(f"{name}.intermediate.dense", states))
        return self._norm(f"{name}.output", states + self._linear(f"{name}.output.dense", wide))

    def _linear(self, name: str, states: Any) -> Scores:
        result: Scores = states @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _norm(self, name: str, states: Any) -> Scores:
        result: Scores = standardize(states, 1e-12)
        result *= self._weights[f"{name}.LayerNorm.weight"]
        result += self._weights[f"{name}.LayerNorm.bias"]
        return result


shared_cross_encoder = functools.cache(CrossEncoder)


def _gelu(x: Scores) -> Scores:
    """The usual approximation by tanh, which is within 0.001 of the exact function."""
    inner = x * x
    inner *= 0.044715 * math.sqrt(2 / math.pi)
    inner += math.sqrt(2 / math.pi)
    inner *= x
    np.tanh(inner, out=inner)
    inner += 1
    inner *= x
    inner *= 0.5
    return inner
