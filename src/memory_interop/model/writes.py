"""The changes that a caller can ask for, checked and ready for a log's transaction."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, TypeAlias

from .checks import (
    MAX_FILTER_TERMS,
    brief,
    check_count,
    check_json,
    check_kind,
    check_name,
    check_object,
    check_text,
    check_vector,
    optional_name,
    to_canonical_json,
)
from .errors import InvalidInput, LimitExceeded
from .messages import Message
from .records import Address
from .results import Memory, Ref
from .times import SECOND, Duration, Time, check_ttl, optional_micros, to_datetime, to_iso

Resolver: TypeAlias = Callable[[Memory, Any], Any]
OnConflict: TypeAlias = Literal["merge", "append"] | Resolver
Source: TypeAlias = Memory | Ref | str | Mapping[str, Any]

CLOCK_SKEW = 5 * 60 * SECOND
RETRY_KEY_PREFIX = "$retry-"


class Stamp(NamedTuple):
    """What a view adds to each event that it writes. `actor` is a default; a write's own comes first."""

    source_framework: str | None = None
    actor: str | None = None
    run_id: str | None = None
    subject: str | None = None  # a server's word on who called
    import_ids: tuple[str, ...] = ()  # name the file that is being imported, and mark each version that it gives


@dataclass(slots=True)
class Put:
    """A new version. With an id as its address it is a correction, and with no key it is `remember`."""

    address: tuple[str, str | None] | str
    value: Any
    context: dict[str, Any] | None = None
    schema: str | None = None
    kind: str | None = None
    text: str | None = None
    vector: list[float] | None = None
    vector_model: str | None = None
    ttl: int | None = None
    expires_at: int | None = None
    valid_from: int | None = None
    derived_from: list[tuple[str, int | None]] | None = None
    expected_version: int | None = None
    on_conflict: str | None = None
    actor: str | None = None
    import_id: str | None = None
    # A function runs in the caller's process, which sends its result with the fingerprint of what was first asked.
    resolver: Resolver | None = field(default=None, compare=False)
    asked: str | None = field(default=None, compare=False)
    idempotency_key: str | None = field(default=None, compare=False)


@dataclass(slots=True)
class Delete:
    address: Address
    expected_version: int | None = None
    actor: str | None = None


@dataclass(slots=True)
class Touch:
    address: Address
    ttl: int | None = None
    actor: str | None = None


@dataclass(slots=True)
class AddMessages:
    messages: list[Message]
    session_id: str
    agent_id: str
    mode: str  # "transcript", "append", or "history" from a caller that knows the list to be the whole conversation
    context: dict[str, Any] | None = None
    ttl: int | None = None
    actor: str | None = None


@dataclass(slots=True)
class Reinstate:
    """Makes a memory as it was: a copy of its version at the position `source`, or absent if that is 0.

    If that version is still the current one, only the expiry is set. It raises `VersionConflict` if the memory has
    an event past the position `seen`, other than those of this commit.
    """

    id: str
    source: int
    seen: int
    valid_from: int | None = None
    expires_at: int | None = None
    actor: str | None = None


Write: TypeAlias = Put | Delete | Touch | AddMessages | Reinstate


def make_put(
    address: tuple[str, str | None] | str,
    value: Any,
    context: Mapping[str, Any] | None = None,
    *,
    schema: str | None = None,
    kind: str | None = None,
    text: str | None = None,
    vector: Iterable[float] | None = None,
    vector_model: str | None = None,
    ttl: Duration | None = None,
    expires_at: Time | None = None,
    valid_from: Time | None = None,
    derived_from: Iterable[Source] | Source | None = None,
    expected_version: int | None = None,
    on_conflict: OnConflict | None = None,
    idempotency_key: str | None = None,
    actor: str | None = None,
    import_id: str | None = None,
) -> Put:
    if ttl is not None and expires_at is not None:
        raise InvalidInput("ttl and expires_at both set the expiry. Give one of them.")
    if vector is None and vector_model is not None:
        raise InvalidInput("vector_model names the model of a vector. Give the vector too.")
    if not (on_conflict is None or callable(on_conflict) or on_conflict in ("merge", "append")):
        raise InvalidInput(f"on_conflict must be 'merge', 'append' or a function, not {brief(on_conflict)}.")
    return Put(
        address,
        check_json(value, "value"),
        None if context is None else check_object(context, "context"),
        optional_name(schema, "schema"),
        None if kind is None else check_kind(kind),
        None if text is None else check_text(text, "text"),
        None if vector is None else check_vector(vector),
        optional_name(vector_model, "vector_model"),
        check_ttl(ttl),
        optional_micros(expires_at, "expires_at"),
        optional_micros(valid_from, "valid_from"),
        None if derived_from is None else _check_sources(derived_from),
        check_expected(expected_version),
        None if callable(on_conflict) else on_conflict,
        optional_name(actor, "actor"),
        optional_name(import_id, "import_id"),
        resolver=on_conflict if callable(on_conflict) else None,
        idempotency_key=optional_name(idempotency_key, "idempotency_key"),
    )


def make_delete(agent_id: object, key: object, id: object, expected_version: object, actor: object) -> Delete:
    return Delete(check_address(agent_id, key, id), check_expected(expected_version), optional_name(actor, "actor"))


PUT_OPTIONS = frozenset(inspect.signature(make_put).parameters) - {"address", "value", "import_id"}


def check_options(options: Iterable[str]) -> None:
    if unknown := sorted(map(str, set(options) - PUT_OPTIONS)):
        raise InvalidInput(f"Unknown option {brief(unknown[0])}. The options are: {', '.join(sorted(PUT_OPTIONS))}.")


def put_from_item(item: object) -> Put:
    """A dict of `put`'s arguments. A key of None asks for `remember`'s rule: one memory for one text.

    An `import_id` names the item's source. It is skipped if that source gave the same item before, or an erased one.
    """
    if not isinstance(item, Mapping):
        raise InvalidInput(f"An item must be a dict of put's arguments, not {brief(item)}.")
    options = dict(item)
    if missing := [name for name in ("agent_id", "key", "value") if name not in options]:
        raise InvalidInput(f"The item has no {missing[0]!r}. Each needs agent_id, key and value.")
    address = check_name(options.pop("agent_id"), "agent_id"), optional_name(options.pop("key"), "key")
    value = options.pop("value")
    check_options(options.keys() - {"import_id"})
    return make_put(address, value, **options)


def check_address(agent_id: object, key: object, id: object = None) -> Address:
    if id is None:
        return check_name(agent_id, "agent_id"), check_name(key, "key")
    if agent_id is not None or key is not None:
        raise InvalidInput("Name the memory by agent_id and key, or by id, not by both.")
    return check_name(id, "id")


def check_expected(version: object) -> int | None:
    return None if version is None else check_count(version, "expected_version")


def check_valid_from(valid_from: int, now: int) -> int:
    if valid_from > now + CLOCK_SKEW:
        raise InvalidInput(
            f"The time {to_iso(to_datetime(valid_from))} is in the future, and a memory cannot be valid from then. "
            "Check its time zone, or put the date in the value."
        )
    return min(valid_from, now)


def is_lasting(idempotency_key: str) -> bool:
    """False for a key that a client made up for its own retries, which end before the call returns."""
    return not idempotency_key.startswith(RETRY_KEY_PREFIX)


# Stored fingerprints were made of these fields. Any other counts only when it is set, so that they stay the same.
_ALWAYS_FINGERPRINTED = {
    "Put": "address value context schema kind text vector vector_model ttl expires_at valid_from derived_from "
    "expected_version on_conflict actor import_id",
    "Delete": "address expected_version actor",
    "Touch": "address ttl actor",
    "AddMessages": "messages session_id agent_id mode context ttl actor",
    "Reinstate": "id source seen valid_from expires_at actor",
}


def fingerprint(writes: Iterable[Write]) -> str:
    """Tells a retry of a request from another request under the same idempotency key."""
    parts = [getattr(write, "asked", None) or _fingerprint(write) for write in writes]
    return parts[0] if len(parts) == 1 else _digest(parts)


def _fingerprint(write: Write) -> str:
    name = type(write).__name__
    always = _ALWAYS_FINGERPRINTED[name].split()
    counted = (f.name for f in fields(write) if f.name in always or (f.compare and getattr(write, f.name) != f.default))
    return _digest([name, {each: getattr(write, each) for each in counted}])


def combine(strategy: str, current: Any, incoming: Any) -> Any:
    """Resolves a conflict by a named strategy."""
    if strategy == "merge" and isinstance(current, dict) and isinstance(incoming, dict):
        return check_json({**current, **incoming}, "The merged value")
    if strategy == "append" and type(current) in (list, str) and type(incoming) is type(current):
        return check_json(current + incoming, "The appended value")
    needs = "two objects" if strategy == "merge" else "two lists or two texts"
    raise InvalidInput(
        f"on_conflict={strategy!r} needs {needs}, but the stored value is a {type(current).__name__} and the new one "
        f"a {type(incoming).__name__}. Pass a function instead."
    )


def text_of(value: Any) -> str:
    """The words of a JSON value, as search reads them."""
    if isinstance(value, dict):
        return "\n".join(f"{name}: {text_of(item)}" for name, item in value.items() if item is not None)
    if isinstance(value, list):
        return ("\n" if value and isinstance(value[0], dict) else ", ").join(map(text_of, value))
    return value if isinstance(value, str) else "" if value is None else to_canonical_json(value)


def _digest(data: Any) -> str:
    return hashlib.blake2b(to_canonical_json(data).encode(), digest_size=16).hexdigest()


def _check_sources(sources: Any) -> list[tuple[str, int | None]]:
    if isinstance(sources, Memory | Ref | str | Mapping) or not isinstance(sources, Iterable):
        sources = [sources]
    checked: list[tuple[str, int | None]] = []
    for source in sources:
        if isinstance(source, Mapping):
            source = source.get("id"), source.get("version")
        elif isinstance(source, str):
            source = source, None
        elif hasattr(source, "id") and hasattr(source, "version"):
            source = source.id, source.version
        if not isinstance(source, tuple | list) or len(source) != 2:
            raise InvalidInput(f"derived_from takes memories, ids or (id, version) pairs, not {brief(source)}.")
        version = None if source[1] is None else check_count(source[1], "A version in derived_from", 1)
        checked.append((check_name(source[0], "An id in derived_from"), version))
        if len(checked) > MAX_FILTER_TERMS:
            raise LimitExceeded(f"derived_from names more than {MAX_FILTER_TERMS:,} memories. Derive it in steps.")
    return checked
