"""Changes the texts inside MessagePack, as checkpoints hold it, without building the objects that it stands for."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

_MALFORMED = "malformed MessagePack"
_MODULE = re.compile(r"[a-z_][\w.]*", re.ASCII)
# By first byte: what follows, and the format of its length or value.
_SIZED = {
    **{0xC4 + n: ("bin", size) for n, size in enumerate("BHI")},
    **{0xC7 + n: ("ext", size) for n, size in enumerate("BHI")},
    **{0xCA + n: ("number", size) for n, size in enumerate("fdBHIQbhiq")},
    **{0xD9 + n: ("str", size) for n, size in enumerate("BHI")},
    **{0xDC + n: ("array", size) for n, size in enumerate("HI")},
    **{0xDE + n: ("map", size) for n, size in enumerate("HI")},
}


class Editor(Protocol):
    def text(self, text: str, field: str | None = None) -> str: ...

    def name(self, name: str, taken: set[str]) -> str: ...

    def binary(self, data: bytes) -> bytes: ...

    def keep(self, item: object) -> None:
        """Is shown what cannot be changed."""


def edited(data: bytes, editor: Editor, is_object: bool = False) -> bytes:
    """Equal to `data` if no text changed. It raises `ValueError` if `data` is not MessagePack."""
    reader = _Reader(data, editor)
    with suppress(RecursionError):
        result = reader.item(editor.text, is_object)
        if reader.at == len(data):
            return result
    raise ValueError(_MALFORMED)


class _Reader:
    def __init__(self, data: bytes, editor: Editor) -> None:
        self._data = data
        self._editor = editor
        self.at = 0
        self._last_text: str | None = None

    def item(self, change: Callable[[str], str], is_object: bool = False) -> bytes:
        start, (type, size) = self.at, self._header()
        header, self._last_text = self._data[start : self.at], None
        if type == "array":
            return header + self._array(size, is_object)
        if type == "map":
            return header + self._map(size)
        if type == "number":
            self._editor.keep(size)
        if type not in ("str", "bin", "ext"):
            return header
        code = self._take(1) if type == "ext" else b""
        old = self._take(size)
        if type == "str":
            self._last_text = old.decode(errors="surrogatepass")
            new = change(self._last_text).encode(errors="surrogatepass")
        else:
            new = self._extension(old) if type == "ext" else self._editor.binary(old)
        if new == old:
            return header + code + old
        return struct.pack(">BI", {"str": 0xDB, "bin": 0xC6, "ext": 0xC9}[type], len(new)) + code + new

    def _array(self, size: int, is_object: bool) -> bytes:
        """An object is its module, its class, its arguments and perhaps a method, by which it is built again."""

        def code(text: str) -> str:
            if not _MODULE.fullmatch(text.lower()):
                return self._editor.text(text)
            self._editor.keep(text)
            return text

        is_object &= size in (3, 4)
        return b"".join(self.item(code if is_object and n != 2 else self._editor.text) for n in range(size))

    def _map(self, size: int) -> bytes:
        parts, taken = [], set[str]()
        for _ in range(size):
            parts.append(self.item(lambda name: self._editor.name(name, taken)))
            parts.append(self.item(partial(self._editor.text, field=self._last_text)))
        return b"".join(parts)

    def _extension(self, payload: bytes) -> bytes:
        try:
            return edited(payload, self._editor, is_object=True)
        except ValueError:
            return self._editor.binary(payload)

    def _header(self) -> tuple[str, int]:
        first = self._take(1)[0]
        if first in _SIZED:
            type, size = _SIZED[first]
            return type, struct.unpack(f">{size}", self._take(struct.calcsize(f">{size}")))[0]
        if 0xD4 <= first <= 0xD8:
            return "ext", 1 << (first - 0xD4)
        if 0x80 <= first < 0xA0:
            return "map" if first < 0x90 else "array", first & 15
        return ("str", first & 31) if 0xA0 <= first < 0xC0 else ("constant", 0)

    def _take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self._data):
            raise ValueError(_MALFORMED)
        return self._data[self.at - size : self.at]
