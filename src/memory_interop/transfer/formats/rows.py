"""A JSON row as a memory. The fields that a memory does not have go into its context, as a table's columns do."""

from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

from ...model.checks import brief
from ...model.errors import InvalidInput
from ...requests.writes import PUT_OPTIONS
from ..conversations import SESSION_FIELDS, as_name, named_in, plain_name
from ..items import ASSIGNED, TIMES, Item, ItemReader
from ..lines import parse_json

_OWN = {*PUT_OPTIONS, "space", "agent_id", "key", "value", "id", "import_id", "fingerprint"}
_ROW_TIMES = ("updated_at", *TIMES)
_SPELLINGS = {plain_name(name): name for name in (*_OWN, *_ROW_TIMES, "user_id", "metadata")}
_SPELLINGS |= {"createdat": "created_at", "agent": "agent_id", "expires": "expires_at"}
# As context, a misspelling of one of these would cost the memory its owner, its identity, its time or its expiry.
_WEIGHTY = (
    "space", "user_id", "agent_id", "session_id", "key", "value", "role", "kind", "schema", "context", "derived_from",
    "ttl", "expires_at", "valid_from", "timestamp", "created_at",
)  # fmt: skip
_LIKENESS = 0.85


def read(reader: ItemReader, row: dict[str, Any], place: str) -> Item:
    names = {name if name in TIMES else name.lower() for name in row}
    has_own_fields = names <= {*_OWN, *ASSIGNED, *TIMES} and len(names & set(TIMES) - set(ASSIGNED)) <= 1
    if has_own_fields or not names & {"value", "text"}:
        return reader.read(row, place)
    extra = {_spelling(name, row): item for name, item in row.items()}
    fields = {name: extra.pop(name) for name in _OWN if name in extra}
    for name in extra:
        _check_spelling(name, fields | extra)
    if not fields.get("vector_model"):  # a query could not be compared with it
        fields.pop("vector", None)
        extra = {name: item for name, item in extra.items() if not (name == "embedding" and isinstance(item, list))}
    if not fields.get("space"):
        fields["space"] = reader.space_of(as_name(extra.pop("user_id", None)) or None)
    if not fields.get("valid_from"):
        given = next((name for name in _ROW_TIMES if extra.get(name) not in (None, "")), None)
        time = {given: extra.pop(given), "time": extra.get("time")} if given else extra
        fields["valid_from"] = reader.time_in(time)
    if session_id := named_in(extra, (*SESSION_FIELDS, "runid")):
        extra["session_id"] = session_id
    extra["context"] = fields.pop("context", None)
    inner = _take_object(extra, "metadata") | _take_object(extra, "context")
    # What a row has twice, with two values, is kept both times.
    clashes = {name: item for name, item in inner.items() if extra.get(name) not in (None, item)}
    context = inner | {name: item for name, item in extra.items() if item is not None}
    return reader.read(fields | {"context": context | ({"metadata": clashes} if clashes else {})}, place)


def _spelling(name: str, row: dict[str, Any]) -> str:
    known = _SPELLINGS.get(plain_name(name), name)
    return name if known in row else known


def _check_spelling(name: str, row: dict[str, Any]) -> None:
    given = plain_name(name)
    for field in () if given == "content" else _WEIGHTY:
        meant = plain_name(field)
        if field in row or given == meant or abs(len(given) - len(meant)) > 1:
            continue
        is_swap = given[:1] == meant[0] and set(given) == set(meant)
        if is_swap or SequenceMatcher(None, given, meant).ratio() >= _LIKENESS:
            raise InvalidInput(
                f"Its field {brief(name)} looks like {field!r} misspelt. Correct it, or move it into context."
            )


def _take_object(extra: dict[str, Any], name: str) -> dict[str, Any]:
    """Removes the field if it is an object, or the JSON of one, as databases keep it."""
    found = extra.get(name)
    with suppress(ValueError, RecursionError):
        found = parse_json(found) if isinstance(found, str) else found
    if not isinstance(found, dict):
        return {}
    del extra[name]
    return found
