"""Recalled text for a model's prompt."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from ...model.checks import MAX_FILTER_TERMS, MAX_QUERY_BYTES, MAX_TOP_K, check_count, mended
from ...model.errors import InvalidInput
from ...model.filters import FilterSpec, all_of
from ...model.messages import BLOCK_START, check_message
from ...model.results import Hits, PromptBlock
from ...model.secrets import MASK, mask_secrets
from ...requests.reads import Search
from ...store.stores import MemoryStore
from ...store.views import unrecorded

_LONGEST_QUERY = MAX_QUERY_BYTES // 4  # characters
LONGEST_PROMPT = 1000  # an embedder reads only the start of a long text, and would miss a question at its end
_SEARCHES = 4
_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")
# Another agent's instructions are part of its transcript, but nothing that this one should recall.
NO_INSTRUCTIONS = {"$not": {"kind": "episodic", "context.role": {"$in": ["system", "developer"]}}}
SHAREABLE = {**NO_INSTRUCTIONS, "text": {"$ne": ""}}  # a bare tool call or an image has nothing to show a model


def recall_block(
    store: MemoryStore, query: str | None, *, session_id: str | None = None, **options: Any
) -> PromptBlock:
    """`prompt_block` for whatever a user typed. `session_id` names the conversation that the model already has."""
    if query is not None and not (query := as_query(query, LONGEST_PROMPT)):
        return PromptBlock()
    options["filter"] = all_of(options.get("filter"), worth_recalling(query))
    return store.prompt_block(query, exclude_session=session_id, **options)


def recall_hits(store: MemoryStore, query: str, limit: int) -> Hits:
    """The best matches for a model to read."""
    from ...recall.weights import MIN_RELEVANCE

    query = as_query(query)
    found = distinct_hits(store, query, limit, worth_recalling(query), min_score=MIN_RELEVANCE)
    store.record_read("search", found, query)
    return found


def distinct_hits(store: MemoryStore, query: str, limit: int, filter: FilterSpec | None, **options: Any) -> Hits:
    """An unrecorded search that returns a repeated message only once."""
    found, said = Hits(), set[str]()
    for attempt in range(_SEARCHES):
        seen = [{"id": {"$in": [hit.id for hit in found]}}, {"kind": "episodic", "text": {"$in": sorted(said)}}]
        unseen = all_of(filter, {"$not": {"$or": seen}} if found else None)
        top_k = min((limit - len(found)) * 8**attempt, MAX_TOP_K)
        hits = unrecorded(store).search(query, top_k=top_k, filter=unseen, tool_output=False, **options)
        found.degraded |= hits.degraded
        for hit in hits:
            if hit.kind != "episodic" or hit.text not in said:
                found.append(hit)
            if hit.kind == "episodic":
                said.add(hit.text)
        if len(hits) < top_k or len(found) >= limit or len(found) + len(said) > MAX_FILTER_TERMS // 2:
            break
    del found[limit:]
    return found


def worth_recalling(query: str | None) -> FilterSpec | None:
    """What a model may be shown. A question's earlier copies are left out, or they would crowd out the answer."""
    is_question = query is not None and query.endswith(_QUESTION_MARKS)
    return all_of(SHAREABLE, {"$not": {"kind": "episodic", "text": query}} if is_question else None)


def check_recall(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options of `recall_block`, checked when they are given: some frameworks hide an error that comes in a run."""
    check_count(options.get("max_tokens", 0), "max_tokens")
    Search(query="any", **{name: item for name, item in options.items() if name != "max_tokens"})
    return dict(options)


def as_query(text: str, longest: int = _LONGEST_QUERY) -> str:
    """A prompt of any length as a query. A question comes before or after what was pasted, so both ends stay."""
    text = without_recall(mended(text)).strip()
    half = longest // 2 - 1
    return text if len(text) <= longest else f"{text[:half]} {text[-half:]}"


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}..."


def without_recall(text: str) -> str:
    if BLOCK_START not in text:
        return text
    message = check_message({"role": "user", "content": text})
    return message.content if message else ""


def is_recall(text: object) -> bool:
    """Whether this is recalled text and nothing else."""
    return isinstance(text, str) and BLOCK_START in text and not without_recall(text)


class MaskMoved(InvalidInput):
    """An edit would write a mask over the secret that it stands for."""


def unmasked(edited: str, stored: str) -> str:
    """A model's edit of the masked `stored`, with the secrets put back where it kept their masks."""
    masked = mask_secrets(stored)
    if masked == stored or MASK not in edited:
        return edited
    if edited == masked:
        return stored
    first, *rest = masked.split(MASK)
    secrets, place = [], len(first)
    for number, piece in enumerate(rest, 1):
        end = len(stored) - len(piece) if number == len(rest) else stored.find(piece, place + 1)
        secrets.append(stored[place:end])
        place = end + len(piece)
    waiting = iter(secrets)
    lines = [(line, [next(waiting) for _ in range(line.count(MASK))]) for line in masked.split("\n") if MASK in line]

    def restore(line: str) -> str:
        alike = [text for text, found in lines if len(found) == line.count(MASK)]
        if not (best := difflib.get_close_matches(line, alike, 1, 0.5)):
            return line
        found = iter(lines.pop([text for text, _ in lines].index(best[0]))[1])
        return re.sub(re.escape(MASK), lambda _: next(found), line)

    restored = "\n".join(map(restore, edited.split("\n")))
    # If a secret moved within its sentence, masking might miss it at the next read.
    if mask_secrets(restored) != edited or (lines and MASK in restored):
        raise MaskMoved(f"{MASK} stands for a hidden value. Keep the words beside it as they are, or remove it.")
    return restored
