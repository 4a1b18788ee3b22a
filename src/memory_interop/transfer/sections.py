"""Splits Markdown, HTML and plain text into sections along their headings, and those into chunks."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from html.parser import HTMLParser
from typing import TYPE_CHECKING, Any, NamedTuple

from ..model.errors import InvalidInput
from .front_matter import FRONT_MATTER

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_BREAKS = (re.compile(r"\n"), re.compile(r"[.!?]\s|[\u3002\uff01\uff1f]"), re.compile(r"\s"))
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_HIDDEN_TAGS = frozenset({"script", "style", "template", "svg", "nav", "noscript", "title"})
_BLOCK_TAGS = frozenset(
    """p div section article main header footer aside blockquote pre table ul ol dl hr figure figcaption form details
    summary address caption""".split()  # noqa: SIM905
)
_LIST_LINE = re.compile(r"\s|(?:[-*+\u2022]|\d+[.)])\s")
MAX_LEAD_IN_CHARS = 300
_MAX_UNPARSED_TAGS = 200
_LINE_STARTS = {"li": "\n- ", "br": "\n", "tr": "\n", "dt": "\n", "dd": "\n"}


class Block(NamedTuple):
    """A heading (level 1 to 6), or body text such as a paragraph or a list (level 0)."""

    level: int
    text: str


class Chunk(NamedTuple):
    """Part of a section. If it continues a list from an earlier chunk, `lead_in` is the line that introduced it."""

    headings: tuple[str, ...]
    text: str
    lead_in: str = ""


def ends_in_colon(text: str) -> bool:
    return text.rstrip().rstrip("*_").endswith((":", "\uff1a"))


def chunks(text: str, format: str, max_chars: int) -> Iterator[Chunk]:
    """Splits a document into chunks within its sections. An empty section yields its heading, to stay searchable."""
    path: list[Block] = []
    pending: list[str] = []
    size, has_heading = 0, False
    lead_in = carried = ""
    for block in (*FORMATS[format](text), Block(1, "")):
        headings = tuple(heading.text for heading in path if heading.text)
        for piece in _pieces(block.text, max_chars) if block.level == 0 else ():
            if pending and size + len(piece) > max_chars:
                yield Chunk(headings, "\n\n".join(pending), carried)
                pending, size, carried = [], 0, lead_in if _LIST_LINE.match(piece) else ""
            pending.append(piece)
            size += len(piece) + 2
            for line in piece.split("\n"):
                if line.strip() and not _LIST_LINE.match(line):
                    lead_in = line[-MAX_LEAD_IN_CHARS:] if ends_in_colon(line) else ""
        if block.level:
            if pending:
                yield Chunk(headings, "\n\n".join(pending), carried)
            elif has_heading and block.level <= path[-1].level:
                yield from (Chunk(headings, piece) for piece in _pieces(path[-1].text, max_chars))
            path = [*(heading for heading in path if heading.level < block.level), block]
            pending, size, has_heading, lead_in, carried = [], 0, True, "", ""


def _pieces(text: str, max_chars: int) -> Iterator[str]:
    """Splits text into pieces of up to `max_chars`, preferring line ends, then sentence ends, then spaces."""
    start = 0
    while start < len(text):
        end = start + max_chars
        if end < len(text):
            found = ([match.end() for match in kind.finditer(text, start + max_chars // 2, end)] for kind in _BREAKS)
            end = next((ends[-1] for ends in found if ends), end)
        if piece := text[start:end].rstrip().lstrip("\n"):
            yield piece
        start = end


def _plain(text: str) -> list[Block]:
    return [Block(0, paragraph) for paragraph in re.split(r"\n[^\S\n]*\n", text)]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt().enable("table")


def markdown_blocks(text: str, references: dict[str, Any] | None = None) -> list["Token"]:
    """Block-level tokens, with inline markup left unparsed. Link definitions are added to `references`."""
    tokens: list[Token] = []
    _parser().block.parse(text, _parser(), {} if references is None else references, tokens)
    return tokens


def _markdown(text: str) -> list[Block]:
    """Blocks keep their source text, so that code and tables read as they were written."""
    blocks = []
    if front := FRONT_MATTER.match(text):
        blocks, text = [Block(0, front[1])], text[front.end() :]
    references: dict[str, Any] = {}
    lines, tokens, done = text.split("\n"), markdown_blocks(text, references), 0
    for place, token in enumerate(tokens):
        if token.level == 0 and token.map:
            start, end = token.map
            blocks.append(Block(0, "\n".join(lines[done:start])))  # link definitions have no token
            if token.type == "heading_open":
                [inline] = _parser().parseInline(tokens[place + 1].content, references)
                parts = (part for part in inline.children or () if part.type != "html_inline")
                words = "".join(" " if part.type.endswith("break") else part.content for part in parts)
                blocks.append(Block(int(token.tag[1]), " ".join(words.split())))
            else:
                blocks.append(Block(0, "\n".join(lines[start:end])))
            done = end
    return [*blocks, Block(0, "\n".join(lines[done:]))]


class _HtmlReader(HTMLParser):
    """Collects a page's visible text as blocks.

    Stored chunks are compared with this text, so a converter with other output, such as markdownify, would rewrite
    them on the next import.
    """

    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._parts: list[str] = []
        self._level = 0
        self._open: list[str] = []
        self._open_counts = Counter[str]()
        self._is_verbatim = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._open.append(tag)
        self._open_counts[tag] += 1
        if self._is_hidden():
            return
        if tag in _HEADINGS or (tag in _BLOCK_TAGS and not (self._level and tag in ("div", "p"))):
            self.end_block()
            self._level, self._is_verbatim = int(tag[1]) if tag in _HEADINGS else 0, tag == "pre"
        elif tag in _LINE_STARTS:
            self._parts.append(_LINE_STARTS[tag])
        elif tag in ("td", "th"):
            self._parts.append(" | ")
        elif tag == "img":
            self.handle_data(f" {dict(attrs).get('alt') or ''} ")

    def handle_endtag(self, tag: str) -> None:
        # An end tag also closes any elements left open inside it.
        still_open = self._open_counts[tag] - 1
        while self._open_counts[tag] > max(still_open, 0):
            self._open_counts[self._open.pop()] -= 1
        if not self._is_hidden() and (tag in _HEADINGS or (tag in _BLOCK_TAGS and not self._level)):
            self.end_block()

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """A browser reads `<![...>` as a comment. The base class raises on one that it does not know."""
        return self.parse_bogus_comment(i)

    def _is_hidden(self) -> bool:
        return any(self._open_counts[tag] for tag in _HIDDEN_TAGS)

    def handle_data(self, data: str) -> None:
        if not self._is_hidden():
            self._parts.append(data if self._is_verbatim else re.sub(r"\s+", " ", data))

    def end_block(self) -> None:
        text = "".join(self._parts)
        if not self._is_verbatim:
            lines = (" ".join(line.split()) for line in text.split("\n"))
            text = (" " if self._level else "\n").join(line for line in lines if line not in ("", "-"))
        # Documentation tools end a heading with a link to itself.
        self.blocks.append(Block(self._level, text.removesuffix("\xb6").rstrip() if self._level else text))
        self._parts, self._level, self._is_verbatim = [], 0, False


def _html(text: str) -> list[Block]:
    reader = _HtmlReader()
    reader.feed(text)
    # close() rescans the unparsed rest at each "<" in it, which takes quadratic time.
    if reader.rawdata.count("<") > _MAX_UNPARSED_TAGS:
        raise InvalidInput(f"A tag or a comment on line {reader.getpos()[0]} is never closed. Mend it.")
    reader.close()
    reader.end_block()
    return reader.blocks


FORMATS: dict[str, Callable[[str], list[Block]]] = {"markdown": _markdown, "html": _html, "text": _plain}
