"""The checkpointer's default serializer. LangGraph's own imports and calls whatever a stored checkpoint names."""

import dataclasses
import enum
import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import BaseModel, SecretBytes, SecretStr


class DataSerializer(JsonPlusSerializer):
    """Builds LangGraph's safe types, and data classes that the program has imported. The rest returns as plain data."""

    def __init__(self) -> None:
        super().__init__(allowed_msgpack_modules=None)
        self._is_strict = os.environ.get("LANGGRAPH_STRICT_MSGPACK", "").lower() in ("1", "true", "yes")

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        named = _named_types(data[1]) if data[0] == "msgpack" and not self._is_strict else ()
        allowed = [name for name in named if _is_data_class(*name)]
        return JsonPlusSerializer.loads_typed(self.with_msgpack_allowlist(allowed) if allowed else self, data)


def _named_types(packed: bytes) -> set[tuple[str, str]]:
    named = set()

    def note(code: int, payload: bytes) -> None:
        match ormsgpack.unpackb(payload, ext_hook=note, option=ormsgpack.OPT_NON_STR_KEYS):
            case [str(module), str(name), *_]:
                named.add((module, name))

    ormsgpack.unpackb(packed, ext_hook=note, option=ormsgpack.OPT_NON_STR_KEYS)
    return named


def _is_data_class(module_name: str, name: str) -> bool:
    """Of a library's classes, only those whose constructor does nothing but take in fields."""
    module = sys.modules.get(module_name)
    cls: Any = getattr(module, "__dict__", {}).get(name)  # getattr could import something
    if not isinstance(cls, type):
        return False
    if issubclass(cls, enum.Enum | BaseMessage | SecretStr | SecretBytes):
        return True
    is_own = not _is_library(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
    if issubclass(cls, BaseModel):
        return is_own or not (cls.__pydantic_custom_init__ or cls.__pydantic_post_init__)
    if dataclasses.is_dataclass(cls):
        is_generated = getattr(getattr(cls.__init__, "__code__", None), "co_filename", "").startswith("<")
        return is_own or (is_generated and not hasattr(cls, "__post_init__"))
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _is_library(file: str) -> bool:
    path = Path(file)
    return path.is_relative_to(sysconfig.get_path("stdlib")) or bool({"site-packages", "dist-packages"} & {*path.parts})
