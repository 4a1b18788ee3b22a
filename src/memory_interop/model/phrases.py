"""Finds a phrase in a text: in any letter case, Unicode form and spacing, and behind JSON's and URLs' escapes."""

import json
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from .checks import MAX_QUERY_BYTES, check_text
from .errors import InvalidInput

REDACTED = "[redacted]"

_SHORT = 5  # up to this length a phrase must be a word of its own, so that "Ann" leaves "planning" alone
_SPACE = r"[\s+*_-]+"  # as URLs, file names and Markdown also part words
_ESCAPE = re.compile(
    r"(?<!\\)\\+u[dD][89abAB]\w\w\\+u[dD]\w{3}|(?<!\\)\\+(?:u[0-9a-fA-F]{4}|[nrt\"/])"
    r"|%[0-7][0-9a-fA-F]|%[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){1,3}"
)


class Phrase:
    """No error and no repr shows its text."""

    def __init__(self, text: object) -> None:
        if not isinstance(text, str):
            raise InvalidInput("The phrase must be text.")
        self.text = check_text(text, "The phrase", MAX_QUERY_BYTES)
        words = _fold(text).split()
        if not any(character.isalnum() for word in words for character in word):
            raise InvalidInput("The phrase has no letter or digit. Give the words to take out.")
        self._pattern = re.compile(_SPACE.join(map(re.escape, words)))
        self._is_short = len(" ".join(words)) <= _SHORT

    def is_in(self, text: str) -> bool:
        return self.blank(text) != text

    def blank(self, text: str) -> str:
        """`text` with `REDACTED` in the place of each occurrence."""
        text = REDACTED.join(self._blank(part, unescape=False) for part in text.split(REDACTED))
        if "\\" in text or "%" in text:
            text = REDACTED.join(self._blank(part, unescape=True) for part in text.split(REDACTED))
        return text

    def _blank(self, text: str, unescape: bool) -> str:
        if not self._pattern.search(_fold(_ESCAPE.sub(_unescaped, text) if unescape else text)):
            return text
        folded, spans = list[str](), list[tuple[int, int]]()  # for each folded character, where it came from
        for start, end, plain in _characters(text, unescape):
            folded.append(piece := _fold(plain))
            if not piece and spans:
                spans[-1] = spans[-1][0], end
            spans += [(start, end)] * len(piece)
        whole, kept, done = "".join(folded), list[str](), 0
        for match in self._pattern.finditer(whole):
            first, last = match.start(), match.end() - 1
            before, after = whole[first - 1 : first], whole[last + 1 : last + 2]
            if self._is_short and (_joins(whole[first], before) or _joins(whole[last], after)):
                continue
            kept += [text[done : spans[first][0]], REDACTED]
            done = spans[last][1]
        return "".join(kept) + text[done:]


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    # Turkish has a dotted and a dotless i, whose cases do not map onto each other's.
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return folded.replace("\u0307", "").replace("\u0131", "i").replace("\u2019", "'")


def _characters(text: str, unescape: bool) -> Iterator[tuple[int, int, str]]:
    done = 0
    for escape in _ESCAPE.finditer(text) if unescape else ():
        yield from ((at, at + 1, text[at]) for at in range(done, escape.start()))
        yield escape.start(), (done := escape.end()), _unescaped(escape)
    yield from ((at, at + 1, text[at]) for at in range(done, len(text)))


def _unescaped(escape: re.Match[str]) -> str:
    if escape[0].startswith("%"):
        return unquote(escape[0])
    try:
        return str(json.loads('"' + re.sub(r"\\+", r"\\", escape[0]) + '"'))
    except ValueError:
        return escape[0]


def _joins(edge: str, neighbour: str) -> bool:
    """Whether two adjacent characters are of one word or number. Scripts with no case often have no spaces either."""
    if edge.isdigit():
        return neighbour.isdigit()
    return all(c.islower() or (c and unicodedata.combining(c)) for c in (edge, neighbour))
