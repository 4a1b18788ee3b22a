"""The part of a long text that is shown."""

import re
from collections.abc import Callable

from ..recall.text.sentences import sentences
from ..recall.text.words import STOP_WORDS, plain_words

_MOST_WORDS = 32
_MOST_READ = 200_000  # characters, from the first of the query's words
_STEM = 5  # letters
_LONGEST_SENTENCE = 400


def excerpt(text: str, query: str, characters: int, fits: Callable[[str], bool], ending: bool) -> str:
    """Its opening, or its `ending`, and the sentences with the most of the query's words, with "..." for the rest."""
    stems = list(dict.fromkeys(word[:_STEM] for word in plain_words(query) if word not in STOP_WORDS))[:_MOST_WORDS]
    if len(text) > _MOST_READ:
        found = re.search("|".join(map(re.escape, stems)), text, re.IGNORECASE)
        start = max(0, found.start() - 80) if found else 0
        text = text[-_MOST_READ:] if ending else "..." * bool(start) + text[start : start + _MOST_READ]
    parts = [
        piece for sentence in sentences(text) for piece in _pieces(sentence, min(_LONGEST_SENTENCE, characters // 3))
    ]
    held = [[stem for stem in stems if stem in folded] for folded in map(str.casefold, parts)]
    rarity = {stem: 1 / (sum(stem in has for has in held) or 1) ** 0.5 for stem in stems}
    worth = [sum(rarity[stem] for stem in has) for has in held]
    order = sorted(range(len(parts)), key=lambda place: (-worth[place], -place if ending else place))
    # The best sentence, then the one that says what the text is, then the others.
    order = list(dict.fromkeys([len(parts) - 1, *order] if ending else [*order[:1], 0, *order]))

    def joined(count: int) -> str:
        chosen = sorted(order[:count])
        pieces = [
            f"{'... ' * (place - 1 != before)}{parts[place]}"
            for before, place in zip([-1, *chosen], chosen, strict=False)
        ]
        return " ".join(pieces) + " ..." * (chosen[-1] < len(parts) - 1)

    low, high = 0, min(len(parts), characters // 4)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if len(shown := joined(middle)) <= characters and fits(shown) else (low, middle - 1)
    if low or not parts:
        return joined(low) if low else ""
    shown = parts[order[0]]
    while shown and not fits(f"{shown}..."):
        shown = shown[: len(shown) * 3 // 4]
    return shown and f"{shown}..."


def _pieces(sentence: str, longest: int) -> list[str]:
    return (
        [sentence] if len(sentence) <= longest else re.findall(rf"\S.{{0,{longest}}}(?!\S)|\S{{1,{longest}}}", sentence)
    )
