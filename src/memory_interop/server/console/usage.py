"""How large a space is, and how far it has been indexed."""

from typing import Any

from ...access.quotas import Quotas
from ...access.tokens import Tokens
from ...recall.index.cache import IndexCache


def usage_of(tokens: Tokens, quotas: Quotas, space: str) -> dict[str, Any]:
    """`indexed` counts the events that the index and any backend both have. It is None if search is off."""
    engine = tokens.engine
    events, indexed = engine.log.head(space).position, None
    for index in (each for each in engine.projections if isinstance(each, IndexCache) and not each.is_off):
        lag = max(each.lag(space) for each in engine.projections)
        indexed = max(0, min(events - lag, index.saved_position(space)))
    return {"events": events, "bytes": quotas.bytes_of(space), "indexed": indexed}
