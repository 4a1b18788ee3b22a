"""DeerFlow's memory.json, stored as the DeerFlow adapter stores it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...model.checks import check_number, check_object, check_text
from ...model.errors import InvalidInput
from ...requests.writes import Put
from ..documents import read_document as read_text
from ..items import Item, ItemReader
from ..lines import at, list_in
from ..yaml_text import parse_front_matter

_OWN = "deerflow"
_PARTS = ("user", "history")
_UNNAMED = "fact/unnamed_"
_DEFAULTS: dict[str, Any] = {"category": "context", "confidence": 0.5}


def is_document(value: dict[str, Any]) -> bool:
    return isinstance(value.get("facts"), list) or all(isinstance(value.get(part), dict) for part in _PARTS)


def read_document(reader: ItemReader, document: dict[str, Any]) -> Iterator[Item]:
    """Where the file lies in DeerFlow's own folders, `users/USER/[agents/AGENT/]`, they name its space and agent."""
    folder = reader.path.absolute().parent
    agent = folder.name if folder.parent.name == "agents" else None
    home = folder.parent.parent if agent else folder
    space = home.name if home.parent.name == "users" and not reader.into else None

    def item(place: str, agent_id: str, key: str | None, text: str, fields: dict[str, Any], time: Any) -> Item:
        memory = {"space": space, "agent_id": agent_id, "key": key, "value": text, "context": {_OWN: fields}}
        memory |= {"kind": "semantic", "valid_from": time}
        return reader.read(memory, f"{reader.path.name}, {place}", _OWN, _UNNAMED)

    for part in _PARTS:
        for name, section in check_object(document.get(part) or {}, part).items():
            with at(place := f"{part}.{name}"):
                fields = check_object(section, "A section")
                if text := check_text(fields.pop("summary", None) or "", "Its summary"):
                    yield item(place, _OWN, f"summary/{part}/{name}", text, fields, fields.get("updatedAt"))
    listed = [(f"fact {number}", agent, fact) for number, fact in enumerate(list_in(document, "facts"), 1)]
    for place, agent_name, fact in [*listed, *(() if "facts" in document else _fact_files(folder))]:
        with at(place):
            fields = _DEFAULTS | check_object(fact, "A fact")
            if not (text := check_text(fields.pop("content", None), "Its content").strip()):
                raise InvalidInput("Its content is empty. Give it some text, or remove it.")
            fields["confidence"] = _confidence(fields["confidence"])
            agent_id = _OWN if agent_name in (None, "__default__") else f"{_OWN}/{str(agent_name).lower()}"
            time, key = fields.get("updatedAt") or fields.get("createdAt"), None
            if id := fields.pop("id", None):
                fields["id"], key = str(id), f"fact/{quote(str(id), safe=':|@')}"
            made = item(place, reader.chosen_agent or agent_id, key, text, fields, time)
            if isinstance(put := made.content, Put) and put.context and not id:
                put.context[_OWN]["id"] = str(put.key).removeprefix("fact/")
            yield made


def _confidence(written: Any) -> float:
    if isinstance(written, str):
        with suppress(ValueError):
            written = float(written)
    return check_number(_DEFAULTS["confidence"] if written is None else written, "Its confidence")


def _fact_files(folder: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Since 2.1, memory.json has only the summaries, and each fact is a Markdown file beside it."""
    for file in sorted(folder.glob("agents/*/facts/*/*.md")):
        place = file.relative_to(folder)
        with at(place.as_posix()):
            front, found, body = read_text(file).removeprefix("---\n").partition("\n---\n")
            if not found:
                raise InvalidInput("It has no front matter, so it is not one of DeerFlow's facts. Move it away.")
            fields = parse_front_matter(front)
        body = body.lstrip("\n")
        content = body.partition("\n")[2] if body.startswith("# ") else body  # the title repeats the content's start
        fields = {name: item for name, item in fields.items() if name not in ("user_id", "agent_name")}
        yield place.as_posix(), place.parts[1], fields | {"content": content}
