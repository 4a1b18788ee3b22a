"""Edits a client's JSON or TOML settings in place, so that its comments and layout stay as they are."""

import json
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from ..model.errors import InvalidInput

Place = tuple[str | int, ...]

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|//[^\r\n]*|/\*.*?\*/|[^\s\ufeff\[\]{},:"/]+|[^\s\ufeff]', re.DOTALL)
# With the blank line before it, and without the comments that lead up to the next.
_SECTION = re.compile(r"(?:^\r?\n)?^[ \t]*\[+([\w.\"' -]+)\].*\n?(?:(?:[ \t\r]*(?:#.*)?\n)*[ \t]*[^\s\[#].*\n?)*", re.M)


class SettingsFile(ABC):
    """`text` is the edited content. It is empty if there is no file, or nothing is left in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.original = path.read_bytes().decode() if path.exists() else ""
            self._newline = "\r\n" if "\r\n" in self.original else "\n"
            self.text = self.original
            if not isinstance(self.data(), dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            cause = "it is not UTF-8" if isinstance(error, UnicodeError) else error
            raise InvalidInput(f"Cannot read {path}: {cause}. Mend it. Nothing was changed.") from None

    @abstractmethod
    def data(self) -> Any: ...

    @abstractmethod
    def add(self, parent: Place, key: str | None, value: Any) -> None:
        """Adds a member under `key`, or with None appends to a list. What is missing on the way is made."""

    @abstractmethod
    def delete(self, place: Place) -> None: ...

    def get(self, place: Place) -> Any:
        try:
            return reduce(getitem, place, self.data())
        except (LookupError, TypeError):
            return None


def open_settings(path: Path) -> SettingsFile:
    return _Toml(path) if path.suffix == ".toml" else _Json(path)


class _Toml(SettingsFile):
    """It adds and removes whole sections. tomlkit would move or drop the comment above the section that follows."""

    def data(self) -> Any:
        return tomllib.loads(self.text.removeprefix("\ufeff"))

    def add(self, parent: Place, key: str | None, value: Any) -> None:
        name = ".".join(map(str, parent))
        if self.get(parent) in ([], {}):  # written on one line, to which no section can add
            self.text = re.sub(rf"(?m)^{parent[-1]} *= *(?:\[\s*\]|\{{ *\}})[ \t]*\r?\n?", "", self.text)
        lines = [f"[[{name}]]" if key is None else f"[{name}.{key}]"]
        lines += [f"{field} = {json.dumps(item, ensure_ascii=False)}" for field, item in value.items()]
        self.text += self._newline.join([""] * bool(self.text) + lines + [""])
        try:
            self.data()
        except ValueError:
            raise InvalidInput(f"In {self.path}, {name} is on one line. Write it as [sections].") from None

    def delete(self, place: Place) -> None:
        names = [step for step in place if isinstance(step, str)]
        inside = [
            found for found in _SECTION.finditer(self.text) if re.findall(r"[\w-]+", found[1])[: len(names)] == names
        ]
        inside = inside[place[-1] :][:1] if isinstance(place[-1], int) else inside
        if not inside:
            raise InvalidInput(f"In {self.path}, {'.'.join(names)} is on one line. Remove memory-interop from it.")
        for found in reversed(inside):
            self.text = self.text[: found.start()] + self.text[found.end() :]


@dataclass
class _Node:
    """A value. It starts at its key if it has one, and `comma` is where the one after it stands."""

    start: int
    end: int = 0
    value: Any = None
    comma: int | None = None
    children: dict[str | int, "_Node"] = field(default_factory=dict)


class _Json(SettingsFile):
    """It may have comments and trailing commas, which no library both reads and writes back."""

    def data(self) -> Any:
        return root.value if (root := self._root()) else {}

    def add(self, parent: Place, key: str | None, value: Any) -> None:
        if (found := self.get(parent)) is None:
            if isinstance(above := self.get(parent[:-1]), dict) and parent[-1] in above:  # null
                self.delete(parent)
            self.add(parent[:-1], str(parent[-1]), [value] if key is None else {key: value})
        elif isinstance(found, list if key is None else dict):
            self._insert(parent, key, value)
        else:
            what = ".".join(map(str, parent))
            raise InvalidInput(f"In {self.path}, {what} is not a {'list' if key is None else 'mapping'}. Mend it.")

    def _insert(self, parent: Place, key: str | None, value: Any) -> None:
        if self._root() is None:
            self.text += f"{{}}{self._newline}"
        node, text = self._node(parent), self.text
        last = max(node.children.values(), key=lambda child: child.end, default=None)
        found = re.search(r'^([ \t]+)"', text, re.MULTILINE)
        step, outer = found[1] if found else "  ", self._indent_at(node.start)
        is_one_line = last is not None and "\n" not in text[node.start : node.end]
        indent = self._indent_at(last.start) if last else outer + step
        item = json.dumps(value, indent=None if is_one_line else step, ensure_ascii=False)
        item = ("" if key is None else f"{json.dumps(key)}: ") + item
        item = f" {item}" if is_one_line else f"\n{item}".replace("\n", self._newline + indent)
        at = len(text[: node.end - 1].rstrip())
        closing = self._newline + outer if not last and at == node.end - 1 else ""
        has_comma = last is not None and last.comma is not None
        text = text[:at] + item + "," * has_comma + closing + text[at:]
        self.text = text[: last.end] + "," + text[last.end :] if last and not has_comma else text

    def delete(self, place: Place) -> None:
        parent, node, text = self._node(place[:-1]), self._node(place), self.text
        start, end = len(text[: node.start].rstrip()), node.end if node.comma is None else node.comma + 1
        follows_comment = any(
            token[0].startswith("//") and token.end() >= start > token.start() for token in _TOKEN.finditer(text)
        )
        if follows_comment and not re.match(r"[ \t]*\r?\n", text[end:]):
            start = node.start  # else a comment would swallow what follows
        before = [child.comma for child in parent.children.values() if child.comma and child.comma < node.start]
        if len(parent.children) == 1 and text[start - 1] in "[{" and not text[end : parent.end - 1].strip():
            end = parent.end - 1
        text = text[:start] + text[end:]
        self.text = text[: max(before)] + text[max(before) + 1 :] if before and node.comma is None else text

    def _indent_at(self, offset: int) -> str:
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _node(self, place: Place) -> _Node:
        root = self._root()
        assert root
        return reduce(lambda node, key: node.children[key], place, root)

    def _root(self) -> _Node | None:
        tokens = (token for token in _TOKEN.finditer(self.text) if not token[0].startswith(("//", "/*")))
        if (first := next(tokens, None)) is None:
            return None
        try:
            root = self._value(first, tokens)
        except StopIteration:
            raise ValueError("it is cut short") from None
        if extra := next(tokens, None):
            raise self._fault(extra)
        return root

    def _value(self, token: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
        if token[0] not in ("{", "["):
            try:
                return _Node(token.start(), token.end(), json.loads(token[0]))
            except ValueError:
                raise self._fault(token) from None
        node, is_list, closing = _Node(token.start()), token[0] == "[", {"{": "}", "[": "]"}[token[0]]
        token = next(tokens)
        while token[0] != closing:
            start, key = token.start(), len(node.children)
            if not is_list:
                if not token[0].startswith('"') or next(tokens)[0] != ":":
                    raise self._fault(token)
                key, token = self._value(token, tokens).value, next(tokens)
            child = node.children[key] = self._value(token, tokens)
            child.start, token = start, next(tokens)
            if token[0] == ",":
                child.comma, token = token.start(), next(tokens)
            elif token[0] != closing:
                raise self._fault(token)
        values = {key: child.value for key, child in node.children.items()}
        node.end, node.value = token.end(), list(values.values()) if is_list else values
        return node

    def _fault(self, token: re.Match[str]) -> ValueError:
        return ValueError(f"line {self.text.count(chr(10), 0, token.start()) + 1} is not JSON")
