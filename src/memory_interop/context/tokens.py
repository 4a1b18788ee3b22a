"""How many tokens a text takes. No one tokenizer fits all models, so this follows a wasteful one, GPT-2's."""

import re
from collections.abc import Callable
from functools import lru_cache

from ..recall.text.words import STOP_WORDS

WordCounter = Callable[[str], int]

_PIECE = re.compile(r" ?(?:([A-Z]?[a-z]+|[A-Z]+(?![a-z]))|(\d+))|('(?:s|t|m|d|re|ve|ll)\b)| ?([^ ])", re.ASCII)
_FOREIGN = 1.3  # words of another language break into more pieces than their length suggests
_CACHED_LENGTH = 40
_VOWEL = re.compile("[aeiouy]")
_AWKWARD = re.compile(r"(.)\1\1|[^aeiouy]{4}|[aiouzjv]$")


def count_tokens(text: str, count_word: WordCounter | None = None) -> float:
    """With `count_word`, from a tokenizer with an English vocabulary, it knows the rare words and needs less margin."""
    first, *rest = text.split(" ")
    spaced = ((_cached_tokens if len(chunk) <= _CACHED_LENGTH else _tokens)(f" {chunk}", count_word) for chunk in rest)
    is_foreign = count_word is None and len(rest) > 4 and 8 * sum(map(STOP_WORDS.__contains__, rest)) < len(rest)
    return (_tokens(first, count_word) + sum(spaced)) * (_FOREIGN if is_foreign else 1)


def _tokens(chunk: str, count_word: WordCounter | None) -> float:
    total = 0.0
    for piece in _PIECE.finditer(chunk):
        word, digits, _, other = piece.groups()
        if word:
            # A vocabulary has most words only with the space before them.
            total += _word_tokens(word, count_word) + (0.4 if len(word) > 3 and piece[0] == word else 0)
        elif digits:
            total += 1 + (len(digits) - 1) // 2
        else:
            total += len(other.encode()) if other else 1
    return total


_cached_tokens = lru_cache(maxsize=1 << 14)(_tokens)


def _word_tokens(word: str, count_word: WordCounter | None) -> float:
    lower = word.lower()
    if word.isupper() and len(word) > 1:
        return 0.5 + len(word) / 2.2
    if count_word and len(word) < 24:
        pieces = count_word(lower)
        return pieces * 1.03 + (0.3 if word != lower and len(word) > 3 else 0)
    if len(word) > 14 or not _VOWEL.search(lower):
        return max(1, len(word) / 1.5)
    return 1.05 + max(0, len(word) - 4) / 4 + (0.5 * (word != lower) + bool(_AWKWARD.search(lower))) * (len(word) > 2)
