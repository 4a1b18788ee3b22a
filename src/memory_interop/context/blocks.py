"""The block for one prompt."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..model.errors import BackendUnavailable
from ..model.filters import allowed_values
from ..model.readable import TOOL_ROLES
from ..model.records import digest_text
from ..model.results import PromptBlock
from ..recall.arrays import Mask
from ..recall.index import facets
from ..recall.ranking.reranker import RERANKED
from ..recall.scene import Scene, Source
from ..recall.searcher import Searcher
from ..recall.text.sentences import is_order, is_question
from ..recall.text.words import content_terms, terms
from ..requests.reads import Block, Recall, Search
from .filler import is_small_talk, salutation_in
from .layout import Layout
from .notes import Note, Notes
from .profiles import by_weight, profile_notes
from .prompts import asks_for_profile, queries_for
from .relevance import judge
from .tokens import count_tokens
from .work import work_notes

PROFILE_QUERY = "Who am I?"  # any query brings the vectors, by which updates are found
PROFILE_LINE = 80  # tokens
_SHORTEST_CUT = 100
_RERANK_WEIGHT = 16


class CountedBlock(PromptBlock):
    """A block as it is made here. `tokens` is its share of the budget, and is not in its JSON form."""

    tokens = 0


def prompt_block(searcher: Searcher, sources: Sequence[Source], block: Recall) -> PromptBlock:
    search, failures = sources[0].search, list[BackendUnavailable]()
    prompt, longest = search.query or "", max(block.max_tokens // 4, _SHORTEST_CUT)
    if search.vector is None and asks_for_profile(prompt):
        return profile(searcher, sources, block)
    if search.query is None and search.vector is None:
        notes = [note for source in sources for note in _newest(searcher, source, block, failures)]
        layout = _layout(searcher, sources, block, longest)
        layout.fill(sorted(notes, key=lambda note: note.memory.updated_at, reverse=True), search.top_k)
        return _finished(searcher, sources, layout, failures)

    queries: Sequence[str | None] = [search.query] if search.vector else queries_for(prompt, block.history or ())
    name = None if queries else salutation_in(prompt)
    notes, allowances = [], []
    searcher.prepare(asked := [asking(source, query) for source in sources for query in ([name] if name else queries)])
    for source in asked:
        found, allowance = _relevant(searcher, source, block, failures)
        notes += [note for note in found if name is None or _names_a_thing(note.text, name)]
        allowances.append(allowance)
    notes = _merged(notes)
    if search.rerank:
        _rerank(searcher, prompt, notes, failures)
    layout = _layout(searcher, sources, block, longest, prompt)
    # Of equals the newest, as a text that was said twice is shown once.
    notes.sort(key=lambda note: (layout.worth(note), note.memory.valid_from), reverse=True)
    weak_tokens = None if None in allowances else max(filter(None, allowances), default=0)
    layout.fill(notes, search.top_k, weak_tokens)
    if not block.for_work:
        layout.widen(note for note in notes if not note.weak or (note.memory.score >= 0.4 and weak_tokens is None))
    return _finished(searcher, sources, layout, failures)


def profile(searcher: Searcher, sources: Sequence[Source], block: Block) -> PromptBlock:
    notes, failures = list[Note](), list[BackendUnavailable]()
    searcher.prepare(sources := [asking(source, PROFILE_QUERY) for source in sources])
    for source in sources:
        with searcher.scene(source, failures) as scene:
            if scene:
                eligible = eligible_in(scene, block)
                if block.exclude_session is not None:
                    eligible &= ~scene.view.holding([facets.equals("context.session_id", block.exclude_session)])
                if source is not sources[0]:  # there, "the user" is someone else
                    eligible &= scene.view["session"] == 0
                notes += profile_notes(scene, eligible, block.max_tokens, searcher.unrelated_cosine())
    layout = _layout(searcher, sources, block, PROFILE_LINE)
    # A shared space may hold any number of facts, which must not push the user out of their own profile.
    for note in notes:
        note.weak = note.memory.space != sources[0].space
    own_first = sorted(by_weight(notes), key=lambda note: note.weak)
    layout.fill(own_first, sources[0].search.top_k, max(block.max_tokens // 4, PROFILE_LINE))
    return _finished(searcher, sources, layout, failures)


def _relevant(
    searcher: Searcher, source: Source, block: Recall, failures: list[BackendUnavailable]
) -> tuple[list[Note], int | None]:
    """The notes, and the tokens that the weak ones may take."""
    with searcher.scene(source, failures) as scene:
        if scene is None:
            return [], 0
        view, query, eligible = scene.view, source.search.query or "", eligible_in(scene, block)
        if is_question(query) or is_order(query):  # each earlier asking matches perfectly, and tells nothing
            eligible &= ~(view.holding(facets.exact(query)[1:]) & (view["session"] != 0))
        unrelated = searcher.unrelated_cosine() if scene.comparer else 0
        if block.for_work:
            return work_notes(scene, eligible, unrelated), None
        judged = judge(scene, eligible, block.max_tokens, unrelated, source.search.min_score)
        maker = Notes(scene, eligible, unrelated)
        notes = maker.of(judged.rows.tolist())
        for row, score, weak in zip(judged.rows.tolist(), judged.scores.tolist(), judged.weak.tolist(), strict=True):
            if row in notes and not (notes[row].is_only_secret and (weak or not _shares_a_word(notes[row], query))):
                notes[row].score, notes[row].weak = score, weak
        maker.add_updates(judged.looks_back)
        return [note for note in notes.values() if note.score is not None], judged.weak_tokens


def _newest(searcher: Searcher, source: Source, block: Block, failures: list[BackendUnavailable]) -> Iterable[Note]:
    with searcher.scene(asking(source, None), failures) as scene:
        if scene is None:
            return []
        eligible, order = eligible_in(scene, block), np.arange(len(scene.view), dtype=np.float32)
        rows = scene.picker.top(order, eligible, min(source.search.top_k, block.max_tokens // 4) + 8)
        maker = Notes(scene, eligible, 0)
        notes = maker.of(rows.tolist())
        maker.add_updates()
        return notes.values()


def eligible_in(scene: Scene, block: Block) -> Mask:
    """Another agent's instructions are part of its transcript, but nothing that this one should recall."""
    eligible: Mask = scene.allowed & ~scene.view["instructs"]
    if block.exclude_session is not None:
        # Only its messages: a fact or a note from that session is not in the history that the model has.
        eligible &= scene.view["session"] != digest_text(block.exclude_session)
    return eligible


def asking(source: Source, query: str | None) -> Source:
    search = source.search
    return source._replace(search=search.but(query=query, tool_output=search.tool_output or _names_tools(search)))


def _names_tools(search: Search) -> bool:
    """A filter for the role of tools asks for their output."""
    spec = search.filter.spec if search.filter else {}
    roles = (allowed_values(part["context.role"]) for part in (spec, *spec.get("$and", ())) if "context.role" in part)
    return any(role in TOOL_ROLES for named in roles for role in named or ())


def _shares_a_word(note: Note, query: str) -> bool:
    shown = f"{note.text} {note.partner.text if note.partner else ''}"
    return not set(content_terms(query)).isdisjoint(terms(shown))


def _names_a_thing(text: str, salutation: str) -> bool:
    """Whether the words stand inside a sentence, and not as its greeting."""
    words = re.escape(salutation)
    return not is_small_talk(text) and re.search(rf"\w\W? {words}\b|\b{words} [a-z]", text) is not None


def _merged(notes: list[Note]) -> list[Note]:
    """One note for a memory that two queries found, with the better score."""
    first: dict[tuple[str, str], Note] = {}

    def one(note: Note) -> Note:
        kept = first.setdefault((note.memory.space, note.memory.id), note)
        if kept is not note and note.score is not None:
            kept.weak = note.weak and (kept.weak or kept.score is None)
            kept.score = note.score if kept.score is None else max(kept.score, note.score)
        return kept

    merged = list(dict.fromkeys(map(one, notes)))
    for note in list(merged):
        note.partner, note.updates = note.partner and one(note.partner), list(map(one, note.updates))
    return merged


def _rerank(searcher: Searcher, prompt: str, notes: list[Note], failures: list[BackendUnavailable]) -> None:
    best = sorted(notes, key=lambda note: -(note.score or 0))[:RERANKED]
    unscored = [replace(note.memory, score=0.0, explanation=None) for note in best]
    gains = {hit.id: hit.score for hit in searcher.reranked(prompt, unscored, failures)}
    for note in best:
        note.score = (note.score or 0) + _RERANK_WEIGHT * gains[note.memory.id]


def counter(searcher: Searcher) -> Callable[[str], float]:
    return partial(count_tokens, count_word=searcher.word_counter())


def _layout(searcher: Searcher, sources: Sequence[Source], block: Block, longest: int, prompt: str = "") -> Layout:
    return Layout(block.max_tokens, counter(searcher), sources[0].space, prompt, longest)


def _finished(
    searcher: Searcher, sources: Sequence[Source], layout: Layout, failures: list[BackendUnavailable]
) -> PromptBlock:
    memories = [note.memory for note in layout.notes()]
    if sources[0].search.with_vector:
        memories = list(map(searcher.with_vector, memories))
    searcher.warn(failures)
    block = CountedBlock(layout.text(), memories, bool(failures), {s.space: s.at.position for s in sources})
    block.tokens = layout.tokens()
    return block
