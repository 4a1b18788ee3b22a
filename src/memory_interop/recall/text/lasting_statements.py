"""Which of a user's sentences say something lasting about them or their team. These are rules on English wording."""

from ...model.patterns import lazy
from .sentences import any_of, is_about_self, is_order, is_pasted, is_question, plain, sentences

VITAL, STANDING, PLAIN = 3.0, 2.0, 1.0

_ADVERB = r"\w+ly|also|still|just|now|only|not|no longer"
_I = rf"\b(?:i|we)(?:'ve|'d| have| would)?(?: (?:{_ADVERB}|do|don'?t|can'?t|cannot|won'?t))* "
_I_AM = rf"\b(?:i'?m|i am|we're|we are)(?: (?:{_ADVERB}))* "
_HEALTH = lazy(any_of(r"allergic intolerant anaphyla\w+ co?eliac \d+_?mg allerg(?:y|ies)(?=:)"))  # about anyone
_VITAL = lazy(
    any_of(
        r"""allerg\w+ intoleran\w+ vegan vegetarian pescatarian halal kosher diabet\w+ epilep\w+ asthma\w* pregnant
        wheelchair diagnosed medication my_name call_me i_go_by my_pronouns"""
    )
    + rf"|{_I}{any_of('live work moved')}|{_I_AM}{any_of('based living from')}"
)
_NAME = lazy(r"\b[Ii](?:['\u2019]?m| am) [A-Z][a-z]+(?:[,.!]|$| and)")
_HABIT = any_of(
    r"""always never usually prefer (?<!'d_)(?<!would_)like love hate dislike despise enjoy avoid refuse stand value
    prioriti[sz]e rather own drive speak study teach play eat drink smoke take wear use run host deploy write support
    bank rent train report (?:have|got)_(?:an?|two|three|four|\d+|no)"""
)
_STATE = any_of(r"an? \d+ married single divorced retired learning studying training afraid scared on_the into")
_OWN = any_of(
    r"""wife husband partner \w+friend son daughter kids? child children m[ou]m mother dad father parents sister brother
    dog cat manager boss team company job birthday budget favou?rite home address"""
)
_STANDING = lazy(
    rf"{_I}{_HABIT}|{_I_AM}{_STATE}|\b(?:my|our) (?:\w+ )?{_OWN}|^(?:my|our) (?:[\w'-]+ ){{1,3}}(?:is|are|runs|uses)\b"
)
_RULE = lazy(
    r"^(?:(?:also|please|and|oh),? )*"
    + any_of("always never from_now_on in_future remember_that keep_(?:your_|all_)?(?:answers|replies|responses)")
)
_EVENT = any_of(
    """moved quit switched started stopped joined left sold bought adopted married graduated retired migrated dropped
    transferred became gave_up"""
)
_LIFE_EVENT = lazy(rf"(?:^|{_I}){_EVENT}|{_I_AM}starting\b|{any_of('no_longer any_?more')}")
_PASSING = lazy(
    any_of(
        """you this these that_one here above below tonight tomorrow right_now trying_to looking_for wondering question
        error bug problem issue idea meeting appointment thanks sorry sure guess mean think hope if need want"""
    )
)
_PRESENT = lazy(r"^(?:i|we)(?: am| are|'m|'re|m)? (?!\w+(?:ed|ing)\b|was|were|had|did|got|went|just|will|see|know)")
# Words that are someone else's, or made up: quoted, in a transcript or a letter, reported, or material for a task.
_BORROWED = lazy(
    r"[\"\u201c\u00ab][^\"\u201c\u201d]*\b(?:i|my|we|our)\b|(?:^|[:,] )'(?:i|my|we)\b|(?:^|\n)>|\n\s*\w+ ?\w*:"
    rf"|^(?:from|to|subject):|{any_of('said says wrote writes told_me texted sent asked asks replied reads')}"
    r"[^.!?]{0,40}[:,]|"
    + any_of(
        r"""pretend imagine suppose role-?play in_character hypothetical\w* let's_say act_as translate proofread rewrite
        rephrase paraphrase summari[sz]e grammar forward(?:ed|ing) dear_\w+"""
    )
)
# First-person words in other languages, for which there are no finer rules.
_SELF_ELSEWHERE = lazy(
    any_of(
        "ich meine? yo mis? soy tengo vivo je j'ai j'habite mon eu meu minha moro tenho sono mio ik mijn я меня мой моя"
    )
    + "|[我私僕]"
)
_HANDS_OVER = lazy(r":(?:\s|$)")
_POINTS_AHEAD = lazy(any_of("this these following below"))


def lasting_sentences(text: str) -> list[tuple[float, str]]:
    """The speaker's own statements, each weighted by its lasting importance: 0, `PLAIN`, `STANDING` or `VITAL`."""
    if is_pasted(text) or _BORROWED.search(plain(text)):
        return []
    told = []
    for sentence in sentences(text):
        if not (is_question(sentence) or is_order(sentence)):
            if _HANDS_OVER.search(sentence) and len(sentence.partition(":")[0].split()) > 3:
                break  # "Here is her e-mail: ..."
            told.append((_weight(sentence), sentence))
        elif _HANDS_OVER.search(sentence) or _POINTS_AHEAD.search(sentence):
            break  # the rest is the task's material
    return told


def _weight(sentence: str) -> float:
    read = plain(sentence)
    if _NAME.search(sentence) or _HEALTH.search(read) or (_VITAL.search(read) and is_about_self(read)):
        return VITAL
    if _RULE.search(read):
        return STANDING
    if _LIFE_EVENT.search(read) or _STANDING.search(read):
        return 0 if _PASSING.search(read) and len(read) < 60 else PLAIN if _PASSING.search(read) else STANDING
    if _SELF_ELSEWHERE.search(read) and len(read.encode()) > 14:
        return PLAIN
    return PLAIN if _PRESENT.search(read) and not _PASSING.search(read) and read.count(" ") > 2 else 0
