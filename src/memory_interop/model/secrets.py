"""Masks keys, tokens, passwords and private keys in what a model is to read.

Vendors' formats come from the `redact-secret` package. The rules here add what people type in a chat: a value that is
known for a secret only by the words around it (`secret_labels.py`), and keys that were cut short.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .patterns import lazy
from .secret_labels import is_secret_field, labelled_secrets

MASK = "[secret]"

_WINDOW = 500
_OVERLAP = 120
_LONGEST_TOKEN = 8000
_BREAK = lazy(r"[\s\"',;&]")
_LESSER_BREAK = lazy(r"[^\w.+/-]")
_PLAIN_WORD = lazy(r"(?<![\"'])[A-Za-z_]*(?:ed|ing|al|ory|[Pp]assword)")
_KEY_EDGE = lazy(r"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
_GAP = r"(?:[\s\"'>,]|\\{1,2}[rn])"
_KEY_HEADER = rf"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,80}}+{_GAP}*+"
_KEY_BODY = lazy(
    rf"{_GAP}*+((?:{_KEY_HEADER})*+[A-Za-z0-9+/=]{{16,}}+(?:{_GAP}++[A-Za-z0-9+/=]{{16,}}+)*+"
    rf"(?:(?:\r?\n|\\n)[A-Za-z0-9+/=]++(?![^\r\n\\\"']))?)"
)
_KEY_CHARACTERS = lazy(r"[A-Za-z0-9+/=\s\\]*")
_KEY_LINE = lazy(r"(?<!\\)[A-Za-z0-9+/]{40}")
# Each shape has a text that it cannot match without. A look-behind lets a run be tried from its start only.
_SHAPES = [
    ("k-", r"(?<![\w-])(sk-(?=[\w-]{0,60}?[A-Za-z0-9]{12})(?=[\w-]{0,60}\d)[\w-]{16,})"),
    ("k_", r"(?<![\w-])([sr]k_(?:live|test|prod)_[A-Za-z0-9]{10,})"),
    ("gh", r"(?<![\w-])(gh[opsur]_[A-Za-z0-9]{16,})"),
    ("xox", r"(?<![\w-])(xox[a-z]-\d[\w-]{10,})"),
    ("eyJ", r"(?<![\w.-])(eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+(?:\.[\w-]+)?)"),
    ("://", r"://[^\s:/@\[]{0,100}+:(?![$<{*]|\d+[/?#])([^\s/]{1,200})@[\w\[]"),
    ("/", r"(?i)\b(?:login|credentials|creds)(?::| is| are) [\w.@-]{1,60} ?/ ?(?=[^\s/]{0,40}[\d!#&*])([^\s/]{6,60})"),
    ("hooks", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})"),
    ("sig", r"[?&]sig=([\w%+/=-]{20,})"),
    ("Signature=", r"[?&](?:X-Amz-|X-Goog-)?Signature=([\w%+/=~-]{20,})"),
    ("ookie: ", r"\b[Cc]ookie: ([\w.-]{1,60}=[^\s;\"']+(?:; [\w.-]{1,60}=[^\s;\"']+)*)"),
    (" -p", r"\b(?:mysql\w{0,5}|mariadb)\b[^\n]{0,100}? -p([^\s$]\S*)"),
    (" -p", r"\b(?:sshpass|docker login)\b[^\n]{0,100}? -p ?([^\s$]\S*)"),
]


def mask_secrets(text: str) -> str:
    """The text with `[secret]` in place of each secret. It takes time in proportion to the text's length."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted([*_vendors(text), *_private_keys(text), *_shapes(text), *labelled_secrets(text)]):
        if text.startswith(MASK, start) or (start and text.startswith(MASK, start - 1)):
            continue
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def mask_value(value: Any, name: str = "") -> Any:
    """A copy of a JSON value with the secrets in its strings masked, and those that a field's name gives away."""

    def masked(item: Any, name: str) -> Any:
        if isinstance(item, Mapping):
            # As in {"name": "DB_PASSWORD", "value": ...}
            named = next((item[key] for key in ("name", "key", "Name", "Key") if isinstance(item.get(key), str)), "")
            return {
                masked(key, ""): masked(inner, named if key in ("value", "Value") else str(key))
                for key, inner in item.items()
            }
        if isinstance(item, list | tuple):
            return [masked(inner, name) for inner in item]
        if name and type(item) in (str, int) and is_secret_field(name, str(item)):
            return MASK
        return mask_secrets(item) if isinstance(item, str) else item

    return masked(value, name)


def _vendors(text: str) -> Iterator[tuple[int, int]]:
    """Scans window by window, since the package takes quadratic time on some long lines."""
    import redact_secret

    start = end = 0
    while end < len(text):
        # A window ends between words, or failing that outside a run of base64, so that it cuts no token.
        limits = end + _WINDOW, end + _LONGEST_TOKEN
        gap = _BREAK.search(text, *limits) or _LESSER_BREAK.search(text, *limits)
        end = gap.end() if gap else limits[1]
        window = text[start:end].encode(errors="replace").decode()  # it refuses half a surrogate pair
        for found in redact_secret.scan(window):
            # The rules here know better where a cut-off key ends, and that "Password: required" holds no secret.
            is_word = found.detector == "generic-token" and _PLAIN_WORD.fullmatch(window, found.start, found.end)
            if found.detector != "private-key" and not is_word:
                yield start + found.start, start + found.end
        start = end - _OVERLAP


def _private_keys(text: str) -> Iterator[tuple[int, int]]:
    """What stands between a key's first and last lines, of which either may be missing."""
    edges = list(_KEY_EDGE.finditer(text)) if "PRIVATE KEY" in text else []
    for index, edge in enumerate(edges):
        before = edges[index - 1] if index else None
        start = before.end() if before else 0
        if edge[1] == "BEGIN":
            if body := _KEY_BODY.match(text, edge.end()):
                yield body.span(1)
        elif run := _KEY_CHARACTERS.match(text[start : edge.start()][::-1]):
            start = edge.start() - run.end()
            if line := _KEY_LINE.search(text, start, edge.start()):
                yield line.start(), start + len(text[start : edge.start()].rstrip().removesuffix("\\n"))


def _shapes(text: str) -> Iterator[tuple[int, int]]:
    for needed, pattern in _SHAPES:
        if needed in text:
            yield from (found.span(1) for found in re.finditer(pattern, text, re.ASCII))
