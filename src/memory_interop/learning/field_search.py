"""Searches one field of the values of procedural memories."""

from dataclasses import replace
from typing import Any

from ..model.checks import MAX_QUERY_BYTES, MAX_TOP_K, check_count, check_number, check_text
from ..model.errors import InvalidInput
from ..model.filters import all_of
from ..model.readable import readable_text, readable_value
from ..model.results import Hit, Hits
from ..model.secrets import mask_secrets, mask_value
from ..recall.text.words import STOP_TERMS, terms
from ..requests.reads import GetSimilarities
from ..store.stores import MemoryStore
from ..store.views import unrecorded

_LEAST_CANDIDATES = 100
_COMPARED_CHARS = 2000


def check_words(text: object, what: str) -> str:
    if not (words := check_text(text, what, MAX_QUERY_BYTES).strip()):
        raise InvalidInput(f"{what} is empty. Describe it in a few words.")
    return words


def search_field(
    store: MemoryStore, type: str, field: str, query: str, top_k: int, min_score: float, **options: Any
) -> Hits:
    """Every candidate that reaches `min_score`, best first. A search of whole texts finds them; `field` scores them."""
    count = min(max(_LEAST_CANDIDATES, 10 * check_count(top_k, "top_k", 1, MAX_TOP_K)), MAX_TOP_K)
    least = check_number(min_score, "min_score")
    options["filter"] = all_of(options.get("filter"), {"context.type": type})
    found = unrecorded(store).search(query, kinds=["procedural"], top_k=count, **options)
    texts = {
        hit: mask_secrets(hit.value[field])[:_COMPARED_CHARS]
        for hit in found
        if isinstance(hit.value, dict) and isinstance(hit.value.get(field), str)
    }
    scores = _scores(store, query, list(dict.fromkeys(texts.values()))) if texts else {}
    hits = [replace(_masked(hit), score=scores[text]) for hit, text in texts.items() if scores[text] >= least]
    return Hits(sorted(hits, key=lambda hit: -hit.score), degraded=found.degraded)


def _masked(hit: Hit) -> Hit:
    """With its secrets masked."""
    return replace(hit, text=readable_text(hit), value=readable_value(hit), context=mask_value(hit.context))


def _scores(store: MemoryStore, query: str, texts: list[str]) -> dict[str, float]:
    """Half by meaning and half by shared words, or all by those if there is no embedder."""
    cosines = store.run(GetSimilarities(query=query, texts=texts))
    wanted, scores = _key_terms(query), {}
    for place, text in enumerate(texts):
        has = _key_terms(text)
        shared = len(wanted & has) / max(len(wanted) * len(has), 1) ** 0.5
        scores[text] = shared if cosines is None else (shared + min(max(cosines[place], 0), 1)) / 2
    return scores


def _key_terms(text: str) -> set[int]:
    found = set(terms(text))
    return found - STOP_TERMS or found
