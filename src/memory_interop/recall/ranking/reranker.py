"""Reranks the top hits with a cross-encoder, which reads the query and each text together."""

import math
from dataclasses import replace

from ...model.results import Hit
from ..index.facets import speaker_name
from .cross_encoder import shared_cross_encoder

RERANKED = 20

_SHARE = 0.25
_SOFTNESS = 2.0
_READ_CHARACTERS = 4000


def rerank(query: str, hits: list[Hit]) -> list[Hit]:
    """Blends the model's score into the first `RERANKED` hits, and sorts again. Later hits stay behind them."""
    model = shared_cross_encoder()
    blended = []
    for place, hit in enumerate(hits):
        judged = 0.0
        if place < RERANKED:
            speaker = speaker_name(hit.context)
            logit = model.logit(query, (f"{speaker}: " if speaker else "") + hit.text[:_READ_CHARACTERS])
            judged = _SHARE / (1 + math.exp(-logit / _SOFTNESS))
        shares = hit.explanation
        if shares is not None:
            shares = {name: share * (1 - _SHARE) for name, share in shares.items()} | {"rerank": judged}
        blended.append(replace(hit, score=hit.score * (1 - _SHARE) + judged, explanation=shares))
    return sorted(blended, key=lambda hit: -hit.score)
