"""The knowledge graph of the MCP memory server and its forks: a memory for each observation and each relation."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from ...model.checks import brief, check_object, check_text
from ..items import Item, ItemReader
from ..lines import list_in

_FRAMEWORK = "mcp"
_MARKER = "_aim"  # the first line of a file of mcp-knowledge-graph


def is_graph(value: dict[str, Any]) -> bool:
    return _type_of(value) in ("entity", "relation", _MARKER) or isinstance(value.get("entities"), list)


def read(reader: ItemReader, value: dict[str, Any], place: str) -> Iterator[Item]:
    """A line of the server's file, or the whole graph as its `read_graph` tool returns it."""
    for entity in [value] if _type_of(value) == "entity" else list_in(value, "entities"):
        yield from _entity(reader, check_object(entity, "An entity"), place)
    for relation in [value] if _type_of(value) == "relation" else list_in(value, "relations"):
        yield _relation(reader, check_object(relation, "A relation"), place)


def _type_of(line: dict[str, Any]) -> Any:
    implied = "entity" if "entityType" in line else "relation" if "relationType" in line else None
    return line.get("type") or line.get("_type") or implied


def _time_of(*parts: dict[str, Any]) -> Any:
    return next((part[name] for part in parts for name in ("timestamp", "createdAt") if part.get(name)), None)


def _entity(reader: ItemReader, entity: dict[str, Any], place: str) -> Iterator[Item]:
    name, type = (check_text(entity.get(field), f"The entity's {field}") for field in ("name", "entityType"))
    observations = [each if isinstance(each, dict) else {"text": each} for each in list_in(entity, "observations")]
    texts = [check_text(each.get("text"), "An observation's text").strip() for each in observations]
    context, title, key = {"entity": name, "entity_type": type}, f"{name} ({type})", f"entity/{_part(name)}"
    if not any(texts):
        fields = {"key": key, "value": title, "context": context, "valid_from": _time_of(entity)}
        yield reader.read(fields, place, _FRAMEWORK)
    for number, (text, observation) in enumerate(zip(texts, observations, strict=True), 1):
        if text:
            fields = {"value": text, "text": f"{title}: {text}", "context": context}
            fields["valid_from"] = _time_of(observation, entity)
            yield reader.read(fields, f"{place}, observation {number} of {brief(name)}", _FRAMEWORK, f"{key}/")


def _relation(reader: ItemReader, relation: dict[str, Any], place: str) -> Item:
    start, type, end = (
        check_text(relation.get(field), f"The relation's {field!r}") for field in ("from", "relationType", "to")
    )
    # Numbered, since a key that held all three would leave a mark of the content behind an erasure.
    fields = {
        "value": f"{start} {type.replace('_', ' ')} {end}",
        "context": {"from": start, "relation_type": type, "to": end},
        "valid_from": _time_of(relation),
    }
    return reader.read(fields, place, _FRAMEWORK, f"relation/{_part(start)}/")


def _part(name: str) -> str:
    return "".join(quote(character, safe="") if character in "/#%" else character for character in name)
