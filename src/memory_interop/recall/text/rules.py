"""Which of a developer's sentences state a rule or a decision for a project. These are rules on English wording."""

from ...model.patterns import lazy
from .sentences import LONGEST, any_of, is_question, plain, sentences

SURE, LIKELY = 2.0, 1.0

_CLAUSE = r"(?:^|[,;:(] ?| - )(?:(?:also|and|but|so|btw|please|pls|just|oh|no|ok|fine|remember),? )*"
_WE = r"\bwe(?:'re|'ve|'ll| are| have| will)? (?:\w+ly |also |still |all )?"
_EVERY = any_of("all every each any anything everything")
_SURE = lazy(
    "|".join(
        [
            rf"(?:{_CLAUSE}|\b(?:we|you|to|should|must|will) )(?:always|never) (?!mind|locally|seen|been|\w+ed\b)\w",
            r"\b(?:is|are|gets?|goes|go) (?:always|never) (?:\w+ed|in|on|through|built|run|done|written|kept)\b",
            any_of(
                r"""from_(?:now|here)_on going_forward in_(?:the_)?future for_the_record by_default by_law as_a_rule
                (?:new|our|the|house|team|company)_(?:rule|policy|convention|standard|approach) (?:rule|decision)s?(?=:)
                in_this_(?:repo|repository|project|codebase|code_base|stack|app|team) off_limits no_exceptions
                must(?!_(?:be_(?:a|the|some\w*)|have)\b) mustn'?t everywhere no_more non-negotiable remember_that
                keep_in_mind (?:don'?t|do_not|only)_ever ever(?=\W*$) (?:every|each|any)_time_you whenever_you"""
            ),
            _WE
            + any_of(
                r"""decided agreed chose settled standardi[sz]\w+ (?:go|going|went|stick\w*)_with staying prefer pinned
                use using deploy target support follow
                (?:don'?t|do_not|not|no_longer)_(?:use|using|do|add\w*|allow|support)
                (?:switch|mov|migrat)(?:ed|ing)_(?:to|from|off)"""
            ),
            r"\bi (?:\w+ly )?(?:prefer|decided|hate|like my)\b",
            r"\blet'?s (?:go with|stick (?:with|to)|standardi[sz]e|settle on)\b",
            rf"{_EVERY} (?:\S+ ){{0,4}}(?:has to|have to|needs?(?: to)?|should|go(?:es)?|uses?|runs? through|lives?"
            r"|gets?|stays?|(?:is|are) (?:stored|written|named|kept))\b",
        ]
    )
)
_LIKELY = lazy(
    "|".join(
        [
            _CLAUSE
            + any_of(r"(?:you_)?don'?t do_not avoid prefer stop_\w+ing stick_to keep_(?:your|all) no_\w+_\w+ only"),
            r"\buse [^,.]{1,40}(?:,? not| instead of| rather than| for)\b|\blet'?s use\b",
            r"\b(?:lives?|belongs?|go|goes) (?:in|under|through|to)\b|\b(?:is|are) (?:\w+[- ]only|only|generated)\b",
            r"\b(?:only (?:has|have|gets?|runs?|supports?)|can'?t (?:touch|use|change)|not allowed|comes? from)\b",
            r"\b(?:before|after) (?:you |every |each |any )?(?:commit|push|merg|deploy|releas)",
            r"\b(?:our|prod|production|staging)\b[\w -]{0,30} (?:is|are|runs|uses) (?!\w+ing\b|down|broken|slow)",
        ]
    )
)
_PASSING = lazy(
    any_of(
        r"""yet for_now this_time right_now today tonight tomorrow just_for just_to this_(?:one|run|pr|commit)
        temporar\w+ for_the_moment worry bother understand know think see crash\w* fails? failing failed flaky
        do_(?:that|this|it) revert rename"""
    )
)
_PASTED = lazy(r"^\W*(?:at |File \"|Traceback|\w*(?:[Ee]rror|Exception)\b[\w.]*:)|[{};]\s*$|=>")


def is_passing(sentence: str) -> bool:
    """Whether it holds for the moment only, or reports a fault."""
    return _PASSING.search(plain(sentence)) is not None


def rules_in(text: str) -> list[tuple[float, str]]:
    """The sentences that seem to hold beyond the task at hand, each as `SURE` or `LIKELY`."""
    found = []
    for sentence in sentences("\n".join(text[: 4 * LONGEST].split("```")[::2])):
        read = plain(sentence[:400])
        if weight := SURE if _SURE.search(read) else LIKELY if _LIKELY.search(read) else 0:
            weight -= is_passing(read)
            if weight and not is_question(sentence) and not _PASTED.search(sentence):
                found.append((weight, sentence))
    return found
