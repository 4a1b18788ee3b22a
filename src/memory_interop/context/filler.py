"""Recognises small talk, which is neither worth recalling nor a reason to recall."""

import re

from ..model.patterns import lazy

_GREETING = r"""(?i: hi | hello | hey | hiya | howdy | yo | greetings | (?:good)?bye | thanks | thank\syou | thx
    | (?:good\s)?(?:morning | afternoon | evening | night) | cheers
    | hola | gracias | obrigad[oa] | bonjour | merci | hallo | danke | ciao | grazie
    | привет | спасибо | пока | 你好 | 谢谢 | こんにちは | ありがとう ) \b"""
_ASSENT = r"(?i: yes | yeah | yep | yup | sure | no(?:pe)? | nah | ok(?:ay)? | please | go\sahead | do\sit ) \b"
_PLEASANTRY = r"""(?i:
    how(?:'s | \sis | \sare | \shave) \s (?:you | it | things) (?:\s(?:doing | going | been))? (?:\stoday)?
    | (?:that(?:'s | \sis | \swas) \s)? (?:(?:very | really | a) \s)?
      (?:helpful | great | cool | nice | fine | good | perfect | awesome) (?:\sone)?
    | that'?s\s(?:it | all)(?:\sfor\s(?:today | now))?
    | what'?s\sup | see\syou | got\sit | sounds | (?:so | very)\smuch | a\slot | there | again | all | everyone | lol
    | (?:ha){2,} | wow | oh | noted | understood | done | will\sdo | you're\swelcome | (?<=no\s)problem
    | for\s(?:telling\sme | letting\sme\sknow | sharing | (?:the | your)\shelp) | (?:happy | glad)\sto\shelp
    | how\scan\si\shelp(?:\syou)?(?:\stoday)? | works\snow | i'll\sremember\sthat ) \b"""
_SMALL_TALK = lazy(rf"\b(?: {_GREETING} | {_ASSENT} | {_PLEASANTRY} )", re.VERBOSE)
_SALUTATION = lazy(rf"\b {_GREETING} ,?\s [A-Z][a-z]+ (?=[,.!]|$)", re.VERBOSE)
_ANSWER = lazy(rf"\W* {_ASSENT}", re.VERBOSE)
_OFFER = lazy(r"\b(?:shall (?:i|we)|should i|can i|(?:like|want|need) me to|anything else)\b[^.!?]*\?\W*$", re.I)
_LONGEST = 200


def is_small_talk(text: str) -> bool:
    """Whether it has only greetings and pleasantries, which would match every stored greeting."""
    if len(text) > _LONGEST:
        return False
    return not re.search(r"\w", _SMALL_TALK.sub("", _SALUTATION.sub("", text.replace("\u2019", "'"))))


def salutation_in(text: str) -> str | None:
    """A greeting with a name, which may also be the name of a thing: "Hello Kitty"."""
    return found[0] if (found := _SALUTATION.search(text)) else None


def is_yes_or_no(text: str) -> bool:
    return _ANSWER.match(text) is not None


def is_offer(text: str) -> bool:
    """Whether it ends in an offer of help. A yes to that says nothing about the user."""
    return _OFFER.search(text[-_LONGEST:]) is not None
