"""A search from start to end, and what happens when the embedder or the backend fails."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from ..log import Head
from ..model.checks import SEARCHED_KINDS
from ..model.errors import BackendUnavailable, DegradedWarning, InvalidInput
from ..model.results import Hit, Hits, Memory
from ..model.times import optional_micros, to_datetime
from ..projections.catalog.cache import Catalog
from ..requests.reads import Search
from .arrays import Mask, Rows, Scores
from .embedders.interface import embed_passages, embed_whole
from .embedders.local import LocalEmbedder
from .embedders.vectors import unit
from .feed.feeder import Feed, Proposal
from .index import facets, matrices
from .index.cache import Cached, IndexCache
from .index.matrices import CoarseVectors, NativeVectors, OwnVectors
from .index.space_index import View
from .index.vectors import StoredVectors
from .ranking.comparer import Comparer, unrelated_cosine
from .ranking.picker import Picker
from .ranking.proposals import CANDIDATES, score
from .ranking.query import Query, analyse
from .ranking.reranker import RERANKED, rerank
from .ranking.scores import Ranking
from .ranking.shortlist import Shortlist
from .scene import Scene, Source
from .text.languages import OTHER_SCRIPT, is_legible

M = TypeVar("M", bound=Memory)


class _Meaning(NamedTuple):
    """`compared` marks the rows that have a cosine, and `embedded` those that have a vector; None means all."""

    cosines: Scores | None = None
    compared: Mask | None = None
    embedded: Mask | None = None
    coarse: CoarseVectors | None = None  # if the cosines are its rough ones


class Searcher:
    """It reads the index and the feed, which are projections that the engine looks after."""

    def __init__(self, cache: IndexCache, catalog: Catalog, feed: Feed | None, fallback: str) -> None:
        self._cache = cache
        self._catalog = catalog
        self._feed = feed
        self._fallback = fallback
        self._vectorizer = cache.vectorizer
        self._embedder = cache.vectorizer.embedder if cache.vectorizer else None
        self.embedder_name = self._embedder.name if self._embedder else None
        self._is_english_only = bool(getattr(self._embedder, "english_only", False))
        self._unrelated: float | None = None
        self._warned: str | None = None
        self.on_backlog: Callable[[str], None] = lambda space: None

    def prepare(self, sources: Sequence[Source]) -> None:
        """Before the first search: loads the model and these spaces' indexes side by side, since it will need both."""
        if not isinstance(self._embedder, LocalEmbedder) or self._embedder.is_loaded or self._cache.is_off:
            return
        sources = [source for source in sources if source.at.position and (source.search.query or "").strip()]
        if any(self._analysed(source)[1] != OTHER_SCRIPT for source in sources):
            with self._embedder.loading():
                for source in sources:
                    with self._cache.at(source.space, source.head):
                        pass

    def search(self, source: Source) -> Hits:
        request, failures = source.search, list[BackendUnavailable]()
        hits = Hits(positions={source.space: source.at.position})
        if request.vector is None and not (request.query or "").strip():
            return hits
        with self.scene(source, failures) as scene:
            if scene:
                count = max(request.top_k, RERANKED) if request.rerank else request.top_k
                # With no text, a score is the cosine and nothing else, so repeats are not held back.
                hits += scene.picker.best(scene.found, count, scene.comparer if request.query else None)
        if request.rerank and request.query:
            hits[:] = self.reranked(request.query, hits, failures)
        hits[:] = [hit for hit in hits[: request.top_k] if request.min_score is None or hit.score >= request.min_score]
        if request.with_vector:
            hits[:] = [self._with_vector(hit, failures) for hit in hits]
        hits.degraded = bool(failures)
        self.warn(failures)
        return hits

    @contextlib.contextmanager
    def scene(self, source: Source, failures: list[BackendUnavailable]) -> Iterator[Scene | None]:
        """Holds the space's index. None if there is nothing to choose from. What fails is added to `failures`."""
        space, request, head, at, within = source
        if not at.position or self._cache.is_off:
            yield None
            return
        query, language = self._analysed(source)
        query_vector = None if language == OTHER_SCRIPT else self._query_vector(request, failures)
        # Before the space's lock is taken, so that searches do not queue behind each other's calls to the backend.
        proposal = self._propose(space, request, head.position, query_vector)
        kinds = SEARCHED_KINDS if request.kinds is None else request.kinds
        with self._cache.at(space, head) as cached:
            view = cached.index.view(at, kinds, optional_micros(request.valid_at, "valid_at"))
            view = view if within is None else view.within(within)
            if request.vector is not None and request.vector_model is None:
                self._check_unnamed(view, len(request.vector), request.query)
            found = allowed = _allowed(view, request, self._catalog.within_ranges(space, at.position, request.filter))
            meaning = self._meaning(cached, view, allowed, request, query_vector, proposal, failures)
            if meaning is None:
                yield None
                return
            legible = None
            if language is not None and query_vector is not None and meaning.cosines is not None:
                legible = is_legible(view["language"], language)
            if meaning.embedded is not None:
                legible = meaning.embedded if legible is None else legible & meaning.embedded
            if meaning.cosines is not None and legible is not None:
                np.multiply(meaning.cosines, legible, out=meaning.cosines)
            shortlist = None
            if meaning.coarse and query_vector is not None:
                shortlist = Shortlist(view, allowed, meaning.coarse, query_vector, legible, request)
            ranking = Ranking(view, query, meaning.cosines, shortlist)
            if meaning.cosines is None:
                found = allowed & ranking.matched
            elif meaning.compared is not None:
                found = allowed & (meaning.compared if query is None else meaning.compared | ranking.matched)
            comparer = None
            if query_vector is not None:
                whole = (not meaning.coarse and cached.vectors) or self._stored(space, query_vector)
                comparer = Comparer(view, query_vector, whole, self._stored(space, query_vector, by_sentence=True))
            picker = Picker(view, ranking, request)
            yield Scene(view, allowed, found, ranking, picker, comparer, legible)
            if comparer and comparer.failure:
                failures.append(comparer.failure)

    def searchable(self, space: str, head: Head) -> Rows:
        """The positions of the versions that a search can find. The index's next `apply` checks them all."""
        self._cache.want(space, positions := self._cache.searchable(space, head))
        return positions

    def reranked(self, query: str, hits: list[Hit], failures: list[BackendUnavailable]) -> list[Hit]:
        try:
            return rerank(query, hits) if hits else hits
        except BackendUnavailable as error:
            if isinstance(error.__cause__, ImportError):  # a missing package is not an outage
                raise
            failures.append(error)
            return hits

    def unrelated_cosine(self) -> float:
        """What the embedder gives texts that have nothing in common. Many models put that far above 0."""
        if self._unrelated is None and self._embedder and not self._is_english_only:
            with contextlib.suppress(BackendUnavailable):
                self._unrelated = unrelated_cosine(self._embedder)
        return self._unrelated or 0.0

    def word_counter(self) -> Callable[[str], int] | None:
        """Counts tokens by an English vocabulary, if the embedder has one loaded."""
        is_loaded = self._vectorizer and self._vectorizer.known_width
        return getattr(self._embedder, "count_tokens", None) if self._is_english_only and is_loaded else None

    def with_vector(self, memory: M) -> M:
        """The memory with the embedder's vector, unless it has the caller's own."""
        failures: list[BackendUnavailable] = []
        memory = self._with_vector(memory, failures)
        if failures:
            self.warn(failures)
        return memory

    def _with_vector(self, memory: M, failures: list[BackendUnavailable]) -> M:
        if memory.vector is None and self._vectorizer and memory.text.strip():
            try:
                return replace(memory, vector=self._vectorizer.embed(memory.text, embed_whole).tolist())
            except BackendUnavailable as error:
                failures.append(error)
        return memory

    def similarities(self, query: str, texts: Sequence[str]) -> list[float] | None:
        if self._vectorizer is None:
            return None
        try:
            wanted = self._vectorizer.embed(query)
            found = embed_passages(self._vectorizer.embedder, texts) if texts else []
        except BackendUnavailable as error:
            self.warn([error])
            return None
        return [float((passages @ wanted).max()) for passages in found]

    def _analysed(self, source: Source) -> tuple[Query | None, int | None]:
        """The query, and its language if that matters to the embedder."""
        request = source.search
        query = None if request.query is None else analyse(request.query, to_datetime(source.at.time).date())
        return query, query.language if query and self._is_english_only and request.vector is None else None

    def _query_vector(self, request: Search, failures: list[BackendUnavailable]) -> Scores | None:
        """The query as the store's own embedder sees it."""
        if self._vectorizer is None:
            return None
        try:
            is_ours = request.vector_model == self.embedder_name
            if request.vector and is_ours and len(request.vector) == self._vectorizer.width():
                return unit(request.vector)
            return self._vectorizer.embed(request.query) if request.query and request.query.strip() else None
        except BackendUnavailable as error:
            failures.append(error)
            return None

    def _check_unnamed(self, view: View, width: int, query: str | None) -> None:
        """A vector with no model is compared only with others that have none. Raises if the name was forgotten."""
        if view.holding([facets.own_vector(None, width)]).any():
            return
        model = None
        named = view["position"][view.holding([facets.named_vector(width)])]
        for record in view.index.log.fetch(view.index.space, named[-1:].tolist()):
            model = record.content().get("vector_model")
        if model is None and query is None and self._vectorizer and view.visible.any():
            with contextlib.suppress(BackendUnavailable):
                model = self.embedder_name if self._vectorizer.width() == width else None
        if model is not None:
            raise InvalidInput(
                f"The vector has no vector_model, and this space's vectors of width {width} all have one. "
                f"Name the model that made it, such as vector_model={model!r}."
            )

    def _propose(
        self, space: str, request: Search, head: int, query_vector: Scores | None
    ) -> Proposal | BackendUnavailable | None:
        """The backend's candidates, or why it gave none. None if this is no question for a backend."""
        if self._feed is None or request.as_of is not None or request.valid_at is not None:
            return None
        try:
            return self._feed.propose(space, head, request.query or "", query_vector, max(CANDIDATES, request.top_k))
        except BackendUnavailable as error:
            return error

    def _meaning(
        self,
        cached: Cached,
        view: View,
        allowed: Mask,
        request: Search,
        query_vector: Scores | None,
        proposal: Proposal | BackendUnavailable | None,
        failures: list[BackendUnavailable],
    ) -> _Meaning | None:
        """None if the backend failed and the user chose no results over the native ones."""
        space, meaning = view.index.space, _Meaning()
        if isinstance(proposal, Proposal):
            native = None if query_vector is None else (self._stored(space, query_vector), query_vector)
            try:
                meaning = _Meaning(*score(proposal, view, allowed, request, native))
            except BackendUnavailable as error:
                proposal = error
            else:
                failures += self._shortfall(space, native[0], view) if native else ()
                cached.vectors = cached.coarse = None  # an outage or a question about the past may have loaded them
        if isinstance(proposal, BackendUnavailable):
            if self._fallback == "error":
                raise proposal
            failures.append(proposal)
            if self._fallback == "off":
                return None
        if meaning.cosines is None and query_vector is not None:
            vectors = self._vectors(cached, view, query_vector)
            if (embedded := vectors.cover(view)) is not None:
                failures += self._shortfall(space, vectors.stored, view)
            coarse = vectors if isinstance(vectors, CoarseVectors) else None
            meaning = _Meaning(vectors.cosines(query_vector, len(view)), None, embedded, coarse)
        return meaning if request.vector is None else _with_own_vectors(cached, view, request, meaning)

    def _vectors(self, cached: Cached, view: View, query: Scores) -> NativeVectors | CoarseVectors:
        """The choice goes by the visible rows alone, so that a search of the past makes it as it did then."""
        if view.count <= matrices.MOST_WHOLE:
            if cached.vectors is None or cached.vectors.stored.width != len(query):
                cached.vectors = NativeVectors(self._stored(view.index.space, query), view.index.allowance)
            return cached.vectors
        if cached.coarse is None or cached.coarse.stored.width != len(query):
            cached.coarse = CoarseVectors(self._stored(view.index.space, query), view.index.allowance)
        cached.vectors = None
        return cached.coarse

    def _shortfall(self, space: str, stored: StoredVectors, view: View) -> list[BackendUnavailable]:
        """Why some rows have no vector. A backlog is handed to the background."""
        if stored.failure or not len(stored.backlog):
            return [stored.failure] if stored.failure else []
        self._cache.want(space, stored.backlog)
        self.on_backlog(space)
        total = view.count
        return [
            BackendUnavailable(
                f"{total - len(stored.backlog):,} of {total:,} memories are embedded so far. That goes on while the "
                "store is open, and `reindex` waits for it."
            )
        ]

    def _stored(self, space: str, query: Scores, *, by_sentence: bool = False) -> StoredVectors:
        assert self._vectorizer is not None
        return self._vectorizer.stored(space, len(query), by_sentence=by_sentence)

    def warn(self, failures: list[BackendUnavailable]) -> None:
        """Warns once for each outage, not for each search."""
        reason = str(failures[0]) if failures else None
        if reason and not self._warned:
            warnings.warn(
                f"Search is degraded, and goes on with keywords and what else works. {reason}",
                DegradedWarning,
                stacklevel=5,
            )
        self._warned = reason


def _allowed(view: View, request: Search, in_range: Mask | None) -> Mask:
    """Visible rows, less those that the index can tell are not selected."""
    allowed = view.visible if in_range is None else view.visible & in_range[view["position"]]
    if request.vector is None:  # a message with no text would be found through its neighbours
        allowed = allowed & view["has_text"]
    if not request.tool_output:
        allowed = allowed & ~view["tool"]
    agents = None if request.agent_ids is None else {"agent_id": {"$in": request.agent_ids}}
    for spec in (agents, request.filter and request.filter.spec):
        if spec and (mask := facets.narrow(spec, view.holding)) is not None:
            allowed = allowed & mask
    return allowed


def _with_own_vectors(cached: Cached, view: View, request: Search, meaning: _Meaning) -> _Meaning:
    assert request.vector is not None
    cosines = np.zeros(len(view), np.float32) if meaning.cosines is None else meaning.cosines
    compared = np.full(len(view), meaning.cosines is not None) if meaning.compared is None else meaning.compared.copy()
    group = request.vector_model, len(request.vector)
    if view.holding([facets.own_vector(*group)]).any():
        if group not in cached.own_vectors:
            cached.own_vectors[group] = OwnVectors(cached.index, *group)
        cached.own_vectors[group].compare(request.vector, cosines, compared)
    return meaning._replace(cosines=cosines, compared=compared, embedded=None)
