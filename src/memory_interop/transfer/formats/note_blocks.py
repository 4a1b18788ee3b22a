"""Splits Markdown into notes, each with its headings and lead-ins.

A lead-in is a line that introduces what follows it, such as `**Never:**` above a list.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from ..sections import MAX_LEAD_IN_CHARS, ends_in_colon, markdown_blocks

_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])(?:\s+|$)")
_PASTED_MARKER = re.compile(r"(?m)^( *(?:[-*+]|\d+[.)]|#+))\xa0")  # web pages put a no-break space after it
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_EMBEDS = re.compile(r"(?:\s*!\[\[[^\]]*\]\])*")
_BOLD = re.compile(r"(\*\*|__)(?:(?!\1).)+\1:?")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_BLOCKS = ("paragraph_open", "fence", "code_block", "table_open", "blockquote_open", "html_block")
_LABEL_WORDS = 4


class Note(NamedTuple):
    """A list item or a paragraph. `lead_ins` are as written, and `lead_in` joins them as a plain-text prefix."""

    line: int
    headings: tuple[str, ...]
    body: str
    lead_ins: tuple[str, ...] = ()

    @property
    def lead_in(self) -> str:
        return "".join(f"{_label(each)}: " for each in self.lead_ins)


class _Block(NamedTuple):
    """`type` is heading, rule, paragraph, list (its start), item, code or explained (a paragraph with its code).

    Tables, quotes and HTML count as code.
    """

    type: str
    note: Note


def notes_in(content: str) -> Iterator[Note]:
    blocks = list(_blocks(_PASTED_MARKER.sub(r"\1 ", content)))
    outer: tuple[str, ...] = ()  # lead-ins that are followed by other lead-ins
    inner: tuple[str, ...] = ()
    previous = ""  # what came last: "lead-in", "item" or "paragraph"
    for index, (type, note) in enumerate(blocks):
        following = blocks[index + 1] if index + 1 < len(blocks) else _Block("rule", note)
        if _is_lead_in(type, note.body, following):
            lead_in = note.body if len(note.body) <= MAX_LEAD_IN_CHARS else _last_sentence(note.body)
            if lead_in != note.body:
                yield note
            outer += inner if previous == "lead-in" else ()
            inner, previous = (lead_in,), "lead-in"
        elif type in ("heading", "rule"):
            outer, inner, previous = (), (), ""
        elif type != "list":
            # A bold lead-in covers several paragraphs, like a heading. Any other covers one paragraph or one list.
            is_heading = previous == "paragraph" and bool(inner and _BOLD.fullmatch(inner[0]))
            is_in_list = previous == "item" and type in ("item", "code")
            if not (previous == "lead-in" or is_heading or is_in_list):
                outer, inner = (), ()
            yield note._replace(lead_ins=(*outer, *inner))
            previous = "item" if is_in_list or type == "item" else "paragraph"


def _is_lead_in(type: str, text: str, following: _Block) -> bool:
    if type == "item":
        return following.type == "list" and "\n" not in text and ends_in_colon(text)
    if type != "paragraph" or following.type in ("heading", "rule"):
        return False
    if ends_in_colon(text):
        return True
    is_label = _BOLD.fullmatch(text) or len(text.split()) <= _LABEL_WORDS
    return following.type == "list" and bool(is_label) and text.rstrip("*_")[-1:] not in ".?\u3002"


def _label(lead_in: str) -> str:
    words = " ".join(lead_in.split())
    if bold := _BOLD.fullmatch(words):
        words = words.replace(bold[1], "")
    return words.rstrip(":\uff1a ")


def _last_sentence(text: str) -> str:
    return _SENTENCE_END.split(text)[-1][-MAX_LEAD_IN_CHARS:]


def _blocks(content: str) -> Iterator[_Block]:
    lines, tokens = content.split("\n"), markdown_blocks(content)
    headings: dict[str, str] = {}
    last = _Block("rule", Note(0, (), ""))
    for index, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        if not token.map or not (is_item or token.level == 0):
            continue
        if token.type == "heading_open":
            headings = {tag: title for tag, title in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[index + 1].content
        note = Note(token.map[0] + 1, tuple(headings.values()), "")
        if not is_item and token.type not in _BLOCKS:
            found = [_Block({"heading_open": "heading", "hr": "rule"}.get(token.type, "list"), note)]
        else:
            found = _text_blocks(token.type, [line.rstrip() for line in lines[slice(*token.map)]], note)
        for block in found:
            if block.type == "code" and last.type == "paragraph":  # a command stays with what explains it
                last = _Block("explained", last.note._replace(body=f"{last.note.body}\n\n{block.note.body}"))
            else:
                yield last
                if block.type == "item" and last.type == "paragraph":  # a lead-in that `_text_blocks` split off
                    yield _Block("list", note)
                last = block
    yield last


def _text_blocks(type: str, lines: list[str], note: Note) -> list[_Block]:
    """Converts the source lines of one token to a block, plus a second one if its last line is a lead-in."""
    while lines and not lines[-1]:
        lines.pop()
    label = []
    # With no blank line before it, Markdown takes the next list's lead-in for the end of this block.
    if len(lines) > 1 and not lines[-1][0].isspace() and ends_in_colon(lines[-1]):
        is_label = _BOLD.fullmatch(lines[-1]) or len(lines[-1].split()) <= _LABEL_WORDS
        if (type == "list_item_open" and is_label) or (type == "paragraph_open" and _BOLD.fullmatch(lines[-1])):
            label = [_Block("paragraph", note._replace(line=note.line + len(lines) - 1, body=lines.pop()))]
    text = "\n".join(lines)
    if type == "list_item_open":
        text = textwrap.dedent(_BULLET.sub(lambda bullet: " " * len(bullet[0]), text, 1))
    text = (_COMMENT.sub("", text) if type == "html_block" else text).strip()
    kind = {"list_item_open": "item", "paragraph_open": "paragraph"}.get(type, "code")
    return label if _EMBEDS.fullmatch(text) else [_Block(kind, note._replace(body=text)), *label]
