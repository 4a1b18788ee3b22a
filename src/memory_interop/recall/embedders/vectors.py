"""The array arithmetic that the embedders and the reranker share."""

from typing import Any

import numpy as np

from ..arrays import Scores


def unit(vectors: Any) -> Scores:
    """Scales each vector to length 1. A zero vector stays zero."""
    wide = np.asarray(vectors, np.float64)
    norms = np.sqrt((wide * wide).sum(-1, keepdims=True))
    return (wide / np.where(norms > 0, norms, 1)).astype(np.float32)


def standardize(states: Any, epsilon: float) -> Any:
    """Layer normalisation, before its learned scale and bias."""
    centred = states - states.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + epsilon)


def attend(scores: Any, values: Any) -> Any:
    """`softmax(scores) @ values` for each head, with the heads joined in one row per token. Overwrites `scores`."""
    scores -= scores.max(-1, keepdims=True)
    np.exp(scores, out=scores)
    return ((scores @ values) / scores.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(scores.shape[1], -1)
