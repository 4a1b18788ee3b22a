"""Turns text into terms: the hashes of its words, which keyword search indexes."""

import functools
import hashlib
import re
import string
import threading
import unicodedata

import Stemmer

TERM_BITS = 40

# English function words. A query drops them unless it has nothing else.
STOP_WORDS = frozenset(
    """a about above after again all also am an and any are as at be because been before being below between both but
    by can could d did didn do does doesn doing don down during each few for from had has have having he her here hers
    herself him himself his how i if in into is isn it its itself just ll m me might more most must my myself no nor not
    of off on once only or other our ours ourselves out over own re s same shall she should so some such t than that the
    their theirs them themselves then there these they this those through to too under until up us ve very was wasn we
    were what when where which while who whom whose why will with would you your yours yourself yourselves""".split()  # noqa: SIM905
)

# A question has the plain verb ("did she buy"), and its answer a form that no stemmer knows.
_IRREGULAR = {
    form: forms.split("/")[0]
    for forms in """become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
    child/children choose/chose/chosen draw/drew/drawn drink/drank drive/drove/driven eat/ate/eaten fall/fell/fallen
    find/found fly/flew/flown forget/forgot/forgotten grow/grew/grown hear/heard lose/lost meet/met pay/paid
    ride/rode/ridden run/ran sell/sold send/sent sing/sang/sung sleep/slept speak/spoke/spoken spend/spent swim/swam
    teach/taught throw/threw/thrown wear/wore/worn win/won write/wrote/written""".split()  # noqa: SIM905
    for form in forms.split("/")
}

# Scripts written without spaces, and Korean, whose particles join its words: indexed by character and bigram.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
    "\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
)
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_LETTER = r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff])"  # Indic vowel signs are marks, which \w leaves out
_WORD = re.compile(f"{_LETTER}+")
_COMPOUND = re.compile(rf"{_LETTER}+(?:[-_.:/@+#=\\]{{1,3}}{_LETTER}+)*(?:\+\+|#)?")
_OUTER_JOINERS = re.compile(r"[/:=@#\\]+")
_CASE_OR_DIGIT_RUN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u00ad\u200b-\u200d\ufe0f\ufeff]")
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})
_CACHED_LENGTH = 40
# Matching and normalising take more than linear time or memory in one unbroken run, so a very long one is cut up:
# after a mark that joins no words, where there is one.
_PIECE = re.compile(r".{1,2048}(?:$|(?<=[,;\"\u3001\u3002\uff0c]))|.{2048}")

_local = threading.local()  # a stemmer cannot be shared between threads


def term(*parts: str) -> int:
    digest = hashlib.blake2b("\0".join(parts).encode(), digest_size=TERM_BITS // 8).digest()
    return int.from_bytes(digest)


def terms(text: str) -> list[int]:
    """Each word's stem. An identifier such as `ERR_conn-42` or `getUser` gives its parts and itself."""
    found: list[int] = []
    for chunk in text.split():
        if len(chunk) <= _CACHED_LENGTH:
            found += _cached_chunk_terms(chunk)
        else:
            for piece in _PIECE.findall(chunk):
                found += _chunk_terms(piece)
    return found


def content_terms(text: str) -> list[int]:
    """The distinct terms of a text that are not stop words, in order."""
    return [term for term in dict.fromkeys(terms(text)) if term not in STOP_TERMS]


def plain_words(text: str) -> list[str]:
    return _WORD.findall(_fold(_without_accents(text)))


def exact_form(text: str) -> str:
    """Normalises letter case, spacing and final punctuation, for finding duplicate texts."""
    return " ".join(text.casefold().split()).rstrip(".!?")


def _chunk_terms(chunk: str) -> tuple[int, ...]:
    chunk = _without_accents(chunk)
    words: list[str] = []
    for index, run in enumerate(_UNSPACED_RUN.split(chunk)):
        if index % 2:
            words += [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
        else:
            for compound in _COMPOUND.findall(run):
                words += _compound_words(compound)
    if not chunk.isascii():
        words += [character for character in chunk if unicodedata.category(character) in ("So", "Sc")]
    return tuple(map(term, words or filter(None, [chunk])))


_cached_chunk_terms = functools.lru_cache(maxsize=1 << 15)(_chunk_terms)


def _compound_words(compound: str) -> list[str]:
    parts = _WORD.findall(compound)
    # An identifier inside a path, an address or an assignment is found as it is on its own.
    inner = [piece for piece in _OUTER_JOINERS.split(compound) if piece and not _WORD.fullmatch(piece)]
    words = [] if parts == [compound] else list(dict.fromkeys(map(_fold, [compound, *inner])))
    for part in parts:
        pieces = _CASE_OR_DIGIT_RUN.findall(part) if part.isascii() else []
        # Scraps of a hexadecimal id would only match at random.
        named = [piece for piece in pieces if len(piece) > 2] if 1 < len(pieces) <= 6 else []
        words += map(_stem, [part, *named])
    return words


def _stem(word: str) -> str:
    word = _fold(word)
    if word in STOP_WORDS:
        return f"\0{word}"  # so that a stem ("willing") is never taken for a stop word
    language = "russian" if "\u0430" <= word[0] <= "\u044f" else "english"
    if not hasattr(_local, language):
        setattr(_local, language, Stemmer.Stemmer(language, 0))
    return getattr(_local, language).stemWord(_IRREGULAR.get(word, word)) if word.isalpha() else word


def _fold(word: str) -> str:
    return word.casefold().translate(_STROKES)


def _without_accents(text: str) -> str:
    return (
        text if text.isascii() else unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    )


_LONE_MARKS = [*string.punctuation, *"\u2013\u2014\u2022\u00b7\u3001\u3002", "...", "--", "---", "##", "###", "```"]
STOP_TERMS = frozenset(terms(" ".join([*STOP_WORDS, *_LONE_MARKS])))
FIRST_PERSON = frozenset(terms("I me my mine myself we our"))
