"""The file of LangGraph's SqliteStore, stored as the LangGraph adapter's `base_store` reads it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import apsw

from ...model.checks import brief, check_json, check_name, check_number, check_text
from ...model.errors import InvalidInput
from ...model.texts import text_of
from ..items import Item, ItemReader
from ..lines import MAX_ITEM_CHARS, at, parse_object

_OWN = "langgraph"
_SPACE = "{space}"
# Of a table only: reading a view runs whatever the file's author wrote.
_COLUMNS = "SELECT c.name FROM sqlite_schema s, pragma_table_info(s.name) c WHERE s.name = 'store' AND s.type = 'table'"


def read(reader: ItemReader, template: Sequence[str] | None) -> Iterator[Item]:
    if template is not None and [label for label in template if "{" in label] != [_SPACE]:
        raise InvalidInput(f"The namespace needs exactly one label {_SPACE}, as in memories.{_SPACE}.")
    name = reader.path.name
    try:
        with closing(apsw.Connection(str(reader.path), flags=apsw.SQLITE_OPEN_READONLY)) as database:
            database.set_busy_timeout(5000)
            columns = {column for (column,) in database.execute(_COLUMNS)}
            if not columns >= {"prefix", "key", "value", "updated_at"}:
                raise InvalidInput(
                    f"{name} is a SQLite file with no LangGraph store in it. Name the file of a SqliteStore: "
                    "checkpoints are not imported, and a memory-interop store is moved with the copy command."
                )
            expiry = "expires_at, ttl_minutes" if "ttl_minutes" in columns else "NULL, NULL"
            rows = (
                f"SELECT prefix, key, CAST(value AS TEXT), updated_at, {expiry} FROM store ORDER BY updated_at, rowid"
            )
            for prefix, key, text, updated_at, expires_at, minutes in database.execute(rows):
                with at(place := f"{name}, item {brief(key)} of {brief(prefix)}"):
                    prefix, key = check_name(prefix, "Its prefix"), check_text(key, "Its key")
                    value = check_json(parse_object(check_text(text, "Its value", MAX_ITEM_CHARS)), "Its value")
                    ttl = minutes and 60 * check_number(minutes, "Its ttl_minutes")
                    fields = {
                        "space": template and _space(prefix.split("."), template),
                        "agent_id": reader.chosen_agent or _OWN, "key": f"{prefix}..{key}", "value": value,
                        "text": _searched(value), "context": {"langgraph_item": {"ttl": ttl}},
                        "kind": "semantic", "valid_from": updated_at, "expires_at": expires_at,
                    }  # fmt: skip
                    yield reader.read(fields, place, _OWN)
    except (apsw.Error, UnicodeDecodeError) as error:
        raise InvalidInput(f"Cannot read {name} as a LangGraph store: {error}. Check the file.") from None


def _space(labels: list[str], template: Sequence[str]) -> str:
    fits = all(wanted in (label, _SPACE) for label, wanted in zip(labels, template, strict=False))
    if not fits or len(labels) < len(template):
        raise InvalidInput(f"Its namespace does not start like {'.'.join(template)}. Give one that fits every item.")
    label = labels[template.index(_SPACE)]
    return "*" if label == "%2A" else label.replace("%2E", ".").replace("%25", "%")


def _searched(value: Any) -> str:
    """Without LangMem's wrappers."""
    while isinstance(value, dict) and "content" in value and value.keys() <= {"kind", "content"}:
        value = value["content"]
    return text_of(value)
