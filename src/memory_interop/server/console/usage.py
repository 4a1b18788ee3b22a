"""How large a space is, and how far it has been indexed."""

from typing import Any

from ...access.quotas import Quotas
from ...access.tokens import Tokens
from ...log import Log
from ...model.records import digest_text
from ...projections.stored import load_if_sound
from ...recall.embedders.interface import filing_name
from ...recall.index.cache import IndexCache


def usage_of(tokens: Tokens, quotas: Quotas, space: str) -> dict[str, Any]:
    """`indexed` counts the events that the index and any backend both have. It is None if search is off."""
    engine = tokens.engine
    events, indexed = engine.log.head(space).position, None
    for index in (each for each in engine.projections if isinstance(each, IndexCache) and not each.is_off):
        lag = max(each.lag(space) for each in engine.projections)
        indexed = max(0, min(events - lag, _saved_position(engine.log, index, space)))
    return {"events": events, "bytes": quotas.bytes_of(space), "indexed": indexed}


def _saved_position(log: Log, index: IndexCache, space: str) -> int:
    """As `IndexCache` files it: each embedder has its own."""
    embedder = filing_name(index.vectorizer.embedder) if index.vectorizer else ""
    entries = load_if_sound(log, space, f"indexed-{digest_text(embedder) % 2**48:012x}", 0, 0)
    return next((int(data) for _, _, data in entries if data.isdigit()), 0)
