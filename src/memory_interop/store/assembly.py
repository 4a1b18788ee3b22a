"""Puts together the engine of a store on a log. This is where projections are registered."""

import warnings
from contextlib import ExitStack

from ..backends import open_backend
from ..config import Settings
from ..engine.local import LocalEngine
from ..log import open_log
from ..model.times import Clock
from ..projections.catalog.cache import Catalog
from ..projections.checkpoints import Checkpoints
from ..projections.publications import Publications
from ..recall.embedders.interface import open_embedder
from ..recall.feed.feeder import Feed, FormerBackends
from ..recall.index.cache import IndexCache
from ..recall.index.vectors import Vectorizer
from ..recall.searcher import Searcher

_CATALOG_SHARE = 8  # it may hold an eighth as much as the search index


def open_local(settings: Settings, clock: Clock | None) -> LocalEngine:
    embedder = open_embedder(settings.embedder)
    with ExitStack() as opened:
        backend = open_backend(settings.backend, settings.backend_options, settings.location)
        if backend:
            opened.callback(backend.close)
        log = open_log(settings.location)
        opened.callback(log.close)
        vectorizer = Vectorizer(log, embedder) if embedder else None
        is_off = backend is not None and not backend.capabilities.recall
        index = IndexCache(log, vectorizer, settings.cache_bytes, is_off)
        feed = Feed(log, backend, vectorizer) if backend else None
        catalog = Catalog(log, settings.cache_bytes // _CATALOG_SHARE)
        projections = [index, feed, FormerBackends(log, backend), Publications(log), Checkpoints(log), catalog]
        searcher = Searcher(index, catalog, feed, settings.fallback)
        engine = LocalEngine(log, clock, searcher, catalog, list(filter(None, projections)))
        opened.pop_all()
    if "url" in settings.backend_options and log.is_local:
        warnings.warn(
            f"The backend is only an index: the memories themselves are in the local file {log.name}. "
            "Several machines need a shared location, such as postgresql://.",
            stacklevel=4,
        )
    return engine
