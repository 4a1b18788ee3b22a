"""Classifies sentences as statements, questions or commands, and detects statements that report a change.

The rules are for English. A sentence in another language counts as a statement, unless it has a question mark.
"""

from typing import NamedTuple

from ...model.patterns import lazy

LONGEST = 1500  # characters. A longer text is treated as a pasted document, not as a chat message.


def any_of(words: str) -> str:
    """A pattern for any of these whole words, or patterns. An underscore stands for a space."""
    return rf"\b(?:{'|'.join(words.split()).replace('_', ' ')})\b"


_BREAK = lazy(
    r"(?<=[.!?\u2026])(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|St|vs)\.)(?<!Mrs\.)\s+|(?<!\s)\s*\n\s*|(?<=[\u3002\uff01\uff1f])"
)
_QUESTION_MARK = lazy(r"[?\uff1f\u061f]\W*$")
_LEAD_IN = (
    rf"^\W*(?:{any_of('ok okay so now and but also then hi hello hey great thanks yes no well please just')}\W+)*"
)
_AUXILIARY = any_of("can could would will should shall do does did is are was were have has am")
_QUESTION = lazy(
    rf"{_LEAD_IN}(?:(?:what|which|who|why|how)s?\b|(?:when|where) {_AUXILIARY}|{_AUXILIARY} (?:you|u|i|we|it|th\w+)\b)"
)
_TASK = any_of(
    """act add analy[sz]e answer assume book calculate change check classify comment compare complete compose consider
    continue convert correct create define describe design draft draw edit elaborate enumerate expand explain extract
    find fix forget generate give go_on help identify imagine implement improve let'?s list look_up make name order
    paraphrase plan pretend print proofread provide recommend rephrase reply respond review rewrite say show simulate
    solve suggest summari[sz]e suppose teach tell translate try write you(?:_are|'re|_will)
    i(?:'d|_would)?_(?:want|need|like)_you"""
)
_ORDER = lazy(rf"{_LEAD_IN}{_TASK}(?! (?:is|are|was|has)\b)")
_CODE = lazy(r"```|[{}]|;\s*\n|\w\(\)|==|=>|</\w")
_SELF = lazy(any_of("i im ive me my mine we us our"))
_RULE = lazy(
    any_of("always never from_now_on remember keep_in_mind")
    + rf"|(?:^|[.!] )(?:also |please )?{any_of('use keep avoid don.?t do_not')}"
)
_VERB = lazy(
    any_of(r"is are was were has have does will must can \w+'(?:s|re|ll|t)")
    + rf"|[a-z]{{2}}[^su\W]s {any_of('a an the in on at to for through with')}"
)
_AT_ASSISTANT = lazy(any_of("you your please pls"))
_LAID_OUT = lazy(r"\n.*\n|__|\?\w|:\s*[\n\"\u201c]")
_CHANGE = lazy(
    any_of(
        r"""no_longer no_more any_?more these_days nowadays instead now new finally again turns_out as_of since used_to
        effective officially permanently from_(?:today|monday|next) going_forward as_well too(?=\W*$) first_day last_day
        mov(?:e|ed|ing) chang(?:e|ed|ing) switch(?:ed|ing) start(?:ed|ing) replac(?:ed|ing) migrat(?:ed|ing|ion)
        adopted became began bought bumped cancell?ed closed converted decided deprecated died ditched divorced
        downgraded dropped ended expired finished fired gone got graduated hired increased joined launched left lost
        lowered married opened passed ported postponed promoted pushed quit raised reduced relocated removed renamed
        rescheduled resigned retired scrapped shifted signed sold stopped swapped traded transferred turned updated?
        upgraded (?:gave|given|took|taken|broke|broken|split|picked)_(?:up|over)"""
    )
)
_PAST = lazy(
    r"(?<!\bis )(?<!\bare )"
    + any_of(
        r"""\w{2,}[^e\W]ed after ago also just today yesterday last_\w+ been born broke brought built came chose fell
        found gave grew had made met put ran said sent told took tore went won wrote"""
    )
)


class Traits(NamedTuple):
    tells: float  # from 0 to 1: how likely it is to be a statement
    asks: bool  # it ends in a question
    change: float  # from 0 to 1: how likely it is to report a change
    compound: bool  # it has several sentences


def sentences(text: str) -> list[str]:
    return [sentence for part in _BREAK.split(text) if (sentence := part.strip())]


def plain(text: str) -> str:
    """Lower-cases the text and straightens its apostrophes, as the patterns expect."""
    return text.casefold().replace("\u2019", "'")


def is_question(sentence: str) -> bool:
    if _QUESTION_MARK.search(sentence[-16:]):
        return True
    return not sentence.endswith((".", "!")) and _QUESTION.match(plain(sentence[:80])) is not None


def is_order(sentence: str) -> bool:
    """Whether it is a command for now. A standing rule, such as "Never log e-mails", counts as a statement."""
    return _ORDER.match(plain(sentence[:80])) is not None


def is_pasted(text: str) -> bool:
    return len(text) > LONGEST or text.count("\n") > 6 or _CODE.search(text) is not None


def is_about_self(text: str) -> bool:
    return _SELF.search(plain(text)) is not None


def change_in(text: str) -> float:
    return 1.0 if _CHANGE.search(read := plain(text)) else 0.5 if _PAST.search(read) else 0.0


def traits_of(text: str) -> Traits:
    if is_pasted(text):
        return Traits(0, _QUESTION_MARK.search(text[-16:]) is not None, 0, True)
    parts = sentences(text)
    asked = [is_question(part) for part in parts]
    told = plain(" ".join(part for part, asks in zip(parts, asked, strict=True) if not asks and not is_order(part)))
    if not told:
        return Traits(0, any(asked[-1:]), 0, len(parts) > 1)
    tells = 1.0
    if not _SELF.search(told) and not _RULE.search(told):
        tells = 0.8 if _VERB.search(told) or _PAST.search(told) or _CHANGE.search(told) else 0.5
        if any(asked) or _AT_ASSISTANT.search(told):
            tells /= 2
    # What follows an order is the task's material, and so is text that is laid out or quoted.
    if is_order(parts[0]) or _LAID_OUT.search(text):
        tells /= 2
    return Traits(tells, asked[-1], change_in(told), len(parts) > 1)
