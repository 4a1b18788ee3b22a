"""A block for one prompt, and the profile."""

from collections.abc import Sequence
from dataclasses import replace

from ..model.blocks import Block, PromptBlock
from ..model.filters import all_of, check_filter
from ..model.memory import Hit, Memory
from ..model.readable import readable_text
from ..recall.prompt import MIN_RELEVANCE, is_small_talk, render_block
from ..recall.searcher import Searcher, Source


def prompt_block(searcher: Searcher, sources: Sequence[Source], block: Block) -> PromptBlock:
    found, degraded = list[Hit](), False
    for source in sources:
        search = source.search
        own = block.exclude_session and {"$not": {"kind": "episodic", "context.session_id": block.exclude_session}}
        spec = search.selection.filter and search.selection.filter.spec
        selection = replace(search.selection, filter=check_filter(all_of(spec, own or None)))
        least = MIN_RELEVANCE if search.min_score is None else search.min_score
        search = replace(search, selection=selection, min_score=least, top_k=min(search.top_k, 20))
        if search.query is None and search.vector is None:
            found += searcher.newest(source._replace(search=search))
        elif search.vector or not is_small_talk(search.query or ""):
            hits = searcher.search(source._replace(search=search))
            found, degraded = sorted(found + hits, key=lambda hit: -hit.score), degraded or hits.degraded
    shown: list[Memory] = [replace(hit, text=readable_text(hit)) for hit in found]
    return render_block(shown, block.max_tokens, degraded)


def profile(searcher: Searcher, sources: Sequence[Source], block: Block) -> PromptBlock:
    return prompt_block(searcher, sources, block)
