"""The layout of copies: texts that a framework's history holds by name, so that each can be erased alone.

A copy is a `state` memory of the history's agent and session. Its name starts with its kind, and sorts by time.
"""

import hashlib
import os
import re
import time
from collections.abc import Mapping
from typing import Any

MESSAGE = "a"  # what a message says. It goes when that message is erased
PART = "b"  # a piece of a large copy
FACT = "f"  # a tool's argument or result. It goes when a memory with its text, or one of its `ORIGINALS`, is erased

COPIES = "history_copies"
"""In a memory's context: the names of the copies that go when it is erased."""

ORIGINALS = "copy_of"
"""In a copy's context: the texts or keys of the memories that it repeats."""

APART = "copies_apart"
"""In the context of a checkpoint, and in a native form: it holds no memory's text itself, as those of format 1 do."""

ERASED = "[erased]"
"""What a history shows in place of a copy that is gone."""

_NAME = re.compile("[0-9a-f]{32}")


def new_name(kind: str) -> str:
    return f"{kind}{time.time_ns():016x}{os.urandom(8).hex()}"[:32]


def copy_prefix(kind: str, session_id: str | None = None) -> str:
    if session_id is None:
        return f"copy/{kind}/"
    return f"copy/{kind}/{hashlib.blake2b(session_id.encode(), digest_size=12).hexdigest()}/"


def copy_key(session_id: str, name: str) -> str:
    return copy_prefix(name[0], session_id) + name


def copies_named(context: Mapping[str, Any]) -> list[str]:
    names = context.get(COPIES)
    return [name for name in names if isinstance(name, str) and _NAME.fullmatch(name)] if type(names) is list else []
