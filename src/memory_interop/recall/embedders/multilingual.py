"""`embedder="multilingual"`: IBM's Granite model, a ModernBERT, run in NumPy from its makers' safetensors weights."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...model.errors import BackendUnavailable
from ..arrays import Scores
from .local import LocalEmbedder
from .model_files import HubModel
from .recipes import MAX_TOKENS, Recipe
from .vectors import attend, standardize, unit

MODEL = HubModel("ibm-granite/granite-embedding-97m-multilingual-r2", "d0638e6c9b1f30388df3fd3187951b547c422883")
CENTRE = Path(__file__).with_name("multilingual_centre.json")  # made by tests/recall/embedders/centre.py

# From config.json of that revision. Every third layer sees the whole text, and the others only the nearby tokens.
_LAYERS = 12
_HEADS = 12
_HEAD_WIDTH = 32
_REACH = 64
_GLOBAL_THETA, _LOCAL_THETA = 150_000.0, 160_000.0
_WORDS = "embeddings.tok_embeddings.weight"


class MultilingualEmbedder(LocalEmbedder):
    """Subtracts the model's mean vector, without which unrelated texts have a cosine near 0.75.

    That puts cosines on the default model's scale, for which search's weights and thresholds are tuned.
    """

    def __init__(self) -> None:
        super().__init__(f"{MODEL.repository}+centred", MODEL, ("model.safetensors",), _ModernBert)
        self._centre = np.array(json.loads(CENTRE.read_bytes()), np.float32)

    def _embed(self, prefix: str, texts: list[str]) -> Scores:
        return unit(super()._embed(prefix, texts)) - self._centre


class _ModernBert:
    def __init__(self, weights: Path, recipe: Recipe) -> None:
        stored = _read_bfloat16(weights)
        self._words = stored.pop(_WORDS)  # most of the model: it stays on disk, and only the rows in use are read
        self._weights = {name.removesuffix(".weight"): _widen(values) for name, values in stored.items()}
        places = np.arange(MAX_TOKENS)
        self._far = np.where(abs(places[:, None] - places) > _REACH, -np.inf, 0).astype(np.float32)
        self._turns = {
            theta: np.exp(1j * places[:, None] / theta ** np.arange(0, 1, 2 / _HEAD_WIDTH)).astype(np.complex64)
            for theta in (_GLOBAL_THETA, _LOCAL_THETA)
        }

    def __call__(self, tokens: list[int]) -> Scores:
        states = self._norm("embeddings.norm", _widen(self._words[tokens]))
        for layer in range(_LAYERS):
            name = f"layers.{layer}"
            states = states + self._attend(layer, self._norm(f"{name}.attn_norm", states) if layer else states)
            wide, gate = np.split(self._linear(f"{name}.mlp.Wi", self._norm(f"{name}.mlp_norm", states)), 2, -1)
            states += self._linear(f"{name}.mlp.Wo", wide * (np.tanh(wide / 2) + 1) / 2 * gate)  # SiLU
        return self._norm("final_norm", states)

    def _attend(self, layer: int, states: Scores) -> Scores:
        size, is_global = len(states), layer % 3 == 0
        parts = self._linear(f"layers.{layer}.attn.Wqkv", states).reshape(size, 3, _HEADS, -1).transpose(1, 2, 0, 3)
        turn = self._turns[_GLOBAL_THETA if is_global else _LOCAL_THETA][:size]
        low, high = np.split(parts[:2], 2, -1)
        queries, keys = np.concatenate([low * turn.real - high * turn.imag, high * turn.real + low * turn.imag], -1)
        attention = (queries / _HEAD_WIDTH**0.5) @ keys.swapaxes(1, 2)
        if not is_global:
            attention += self._far[:size, :size]
        return self._linear(f"layers.{layer}.attn.Wo", attend(attention, parts[2]))

    def _linear(self, name: str, states: Any) -> Scores:
        result: Scores = (self._weights[name] @ states.T).T  # for few tokens, faster than `states @ weights.T`
        return result

    def _norm(self, name: str, states: Any) -> Scores:
        result: Scores = standardize(states, 1e-5) * self._weights[name]
        return result


def _read_bfloat16(path: Path) -> dict[str, Any]:
    """Each tensor's bits, mapped from the file. The safetensors package cannot give NumPy this type."""
    try:
        data = np.asarray(np.memmap(path, np.uint8, "r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        tensors = json.loads(data[8:start].tobytes())
        return {
            name: data[start:][slice(*tensor["data_offsets"])].view("<u2").reshape(tensor["shape"])
            for name, tensor in tensors.items()
            if name != "__metadata__"
        }
    except ValueError as error:
        raise BackendUnavailable(f"The embedder's weights are damaged ({error}). Delete {path.resolve()}.") from error


def _widen(bits: Any) -> Scores:
    result: Scores = (bits.astype(np.uint32) << 16).view(np.float32)
    return result
