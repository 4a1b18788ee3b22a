"""What a query asks for, beyond its meaning."""

import re
from dataclasses import dataclass
from datetime import date
from itertools import islice

from ...model.patterns import lazy
from ..index import facets
from ..text.dates import MAX_DATES, Period, Relative, periods_in, relatives_in
from ..text.languages import ENGLISH, FUNCTION_TERMS, language_of
from ..text.sentences import plain
from ..text.words import FIRST_PERSON, STOP_TERMS, STOP_WORDS, plain_words, terms

# A name that a model cannot guess from its meaning.
_IDENTIFIER = lazy(
    r"""[A-Za-z][-_.:/#]?\d | \d[-_]?[A-Za-z]+\d      # letters with digits
    | \w[_@]\w | \w[-./]\w+[-./]\w | \w\w\.[a-z]{2}   # joined words
    | [a-z]{2}[A-Z][a-z] | [A-Z]{5}                   # camel case, or a code in capitals
    | \d{5} | \d{3}-\d{3}                             # a long number
    """,
    re.VERBOSE,
)
_POSSESSIVE = lazy(r"['\u2019]s\b")
_MAX_NAMES = 64
_PAST_QUESTION = lazy(r"\b(?:did|was|were|had|happened|ha(?:ve|s) (?:i|we|you)|mentioned|said|told|earlier)\b")
_WHEN = lazy(r"^\W*when\b|\b(?:what|which) (?:date|day|month|year)\b|\bhow long ago\b")


@dataclass(frozen=True)
class Query:
    text: str
    terms: list[int]
    identifiers: list[int]
    words: list[str]  # any of which may be a speaker's name
    periods: list[Period]
    relatives: list[Relative]  # those that say when something happened
    subject: list[int]  # the terms that are no part of a date
    language: int
    is_about_self: bool
    looks_back: bool  # it asks what happened, or what was said
    asks_when: bool


def analyse(text: str, today: date) -> Query:
    found, read = list(dict.fromkeys(terms(text))), plain(text)
    chunks = _POSSESSIVE.sub("", text).split()
    language = language_of(text, found)
    wanted = [term for term in found if term not in STOP_TERMS and (language == ENGLISH or term not in FUNCTION_TERMS)]
    periods, looks_back = periods_in(text), _PAST_QUESTION.search(read) is not None
    relatives = [] if periods else list(islice(relatives_in(text, today), MAX_DATES))
    # "Dinner tonight" is not about what was said today, but a plan for today may have been made earlier.
    days = [facets.day(relative.days[0]) for relative in relatives if len(relative.days) == 1]
    of_dates = {term for period in periods for term in period.terms}.union(*(terms(each.words) for each in relatives))
    return Query(
        text,
        (wanted or found) + days,
        list(dict.fromkeys(term for chunk in chunks if _IDENTIFIER.search(chunk) for term in terms(chunk)[:1])),
        [word for word in dict.fromkeys(plain_words(text)) if word not in STOP_WORDS][:_MAX_NAMES],
        periods,
        [relative for relative in relatives if relative.last < today or (looks_back and relative.first <= today)],
        [term for term in wanted if term not in of_dates],
        language,
        not FIRST_PERSON.isdisjoint(found),
        looks_back,
        _WHEN.search(read) is not None,
    )
