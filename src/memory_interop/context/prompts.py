"""What a prompt wants of memory, judged by its wording."""

from collections.abc import Sequence

from ..model.messages import Turn
from ..model.patterns import lazy
from ..model.readable import USER_ROLES
from ..recall.text.sentences import is_question, plain
from ..recall.text.words import content_terms
from .filler import is_small_talk, is_yes_or_no

_HOW_TO = lazy(r"\bhow (?:do|can|could|would) (?:i|we)\b")
# "How do I" and "tell me" do not make a prompt personal.
_FORM_OF_WORDS = lazy(rf"{_HOW_TO.pattern}|\b(?:tell|give|show|teach) me\b")
_ADVICE = lazy(r"\b(?:recommend\w*|suggest\w*|ideas?|plan|book|order|buy|pick|choose|cook|pack|avoid)\b")
_TO_CHOOSE = r"(?:restaurant|cafe|hotel|place|table for|recipe|meal|menu|dish|snack|dessert|breakfast|lunch|dinner)s?"
_PERSONAL = lazy(rf"\b(?:i|im|me|my|mine|myself|we|us|our|ours|advice|tips|best|top|should|must)\b|{_ADVICE.pattern}")
_CHOICE = lazy(
    rf"{_ADVICE.pattern}"
    rf"|\b(?:find|get|give|make|show) (?:me|us) (?:\w+ ){{0,3}}(?:{_TO_CHOOSE}|some(?:thing|where) to)\b"
    rf"|\b(?:good|nice|best|cheap|easy|quick|any|which) (?:\w+ )?(?:{_TO_CHOOSE})\b"
    r"|\b(?:what|where)\b.{0,30}\b(?:(?:should|shall|can|could) (?:i|we)|to) (?:eat|drink|go|stay|serve|have for)\b"
    r"|\bwhat\b.{0,30}\bfor (?:breakfast|lunch|dinner)\b"
)
_ABOUT_ME = lazy(r"\b(?:know|remember|tell me) about (?:me|myself)\W*$|^\W*who am i\W*$")
_REFERS_BACK = lazy(
    r"\b(?:he|him|his|she|hers?|they|them|theirs?|its?|that|those|these|there|ones?|same|too|else|instead)\b"
    r"|^\W*(?:and|but|so|also|what about|how about|why)\b"
)
_TO_THE_ASSISTANT = lazy(r"\b(?:you|your)\b")
_MOST_WORDS = 25  # in a prompt that refers to the turns before it
_TURN_CHARACTERS = 240


def is_personal(prompt: str) -> bool:
    """Whether its answer may depend on who asks."""
    return _PERSONAL.search(_FORM_OF_WORDS.sub("", plain(prompt))) is not None


def asks_for_a_choice(prompt: str) -> bool:
    """Whether something is to be chosen for the user, which their health, diet or home may rule out."""
    return _CHOICE.search(plain(prompt)) is not None


def is_how_to(prompt: str) -> bool:
    return _HOW_TO.search(plain(prompt)) is not None


def addresses_assistant(prompt: str) -> bool:
    return _TO_THE_ASSISTANT.search(plain(prompt)) is not None


def asks_for_profile(prompt: str) -> bool:
    return _ABOUT_ME.search(plain(prompt)) is not None


def queries_for(prompt: str, history: Sequence[Turn]) -> list[str]:
    """What to search for: the prompt, and if it does not stand alone, the prompt with the turns before it."""
    if history and history[-1].content.strip() == prompt.strip():
        history = history[:-1]
    if is_small_talk(prompt):
        agrees = history and is_yes_or_no(prompt) and is_question(history[-1].content)
        return [_last_words(history)] if agrees else []
    words = len(content_terms(prompt))
    leans = words <= 2 or (len(prompt.split()) <= _MOST_WORDS and _REFERS_BACK.search(plain(prompt)))
    if not leans or not (before := _last_words(history)):
        return [prompt]
    return [prompt] * bool(words) + [f"{before} {prompt}"]


def _last_words(history: Sequence[Turn]) -> str:
    """From the user's last two turns on. Of a long turn, both ends."""
    told = [turn for turn in history if not is_small_talk(turn.content)]
    starts = [place for place, turn in enumerate(told) if turn.role in USER_ROLES][-2:]
    half = _TURN_CHARACTERS // 2
    texts = (turn.content for turn in told[starts[0] if starts else -1 :])
    return " ".join(text if len(text) <= _TURN_CHARACTERS else f"{text[:half]} {text[-half:]}" for text in texts)
