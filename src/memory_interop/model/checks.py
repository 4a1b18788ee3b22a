"""The limits, and the checks that every way in applies to its arguments."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain, islice
from numbers import Integral
from typing import Annotated, Any, Literal, TypeVar

from .errors import InvalidInput, LimitExceeded
from .json_pieces import encoder

T = TypeVar("T")

MAX_VALUE_BYTES = 16 * 1024 * 1024
MAX_NESTING = 100
MAX_NAME_BYTES = 1024
MAX_QUERY_BYTES = 64 * 1024
MAX_TOP_K = 1000
MAX_FILTER_TERMS = 1000
MAX_VECTOR_WIDTH = 65_536
MAX_NAMES = 10_000
MAX_ITEMS = 1_000_000  # messages or ids in one call
MAX_INTEGER = 2**63 - 1

SYSTEM_SPACE = "$system"
KINDS = ("semantic", "episodic", "working", "procedural", "document", "state")
SEARCHED_KINDS = KINDS[:4]

_MAX_INTEGER_BITS = 14_000  # Python refuses to print or parse longer ones
_MIN_FLOAT32, _MAX_FLOAT32 = 1e-45, 3.4e38
_LISTED = 5
_LARGE_BYTES = 256 * 1024
_HALF = re.compile("[\ud800-\udfff]")

to_json = encoder(allow_nan=False, check_circular=False)
to_canonical_json = encoder(sort_keys=True)


@dataclass(frozen=True, eq=False)
class Rule:
    """What `Annotated` adds to a field's type: its check, and how the OpenAPI file describes it.

    `check(value, name)` returns the checked value. `wire` is the type over HTTP, where that differs. A field that
    `is_local` is not sent, and one that `is_omitted` may be absent from an answer. `limits` are those of pydantic's
    `Field`, and bind only what comes over HTTP.
    """

    check: Callable[[Any, str], Any] | None = None
    description: str | None = None
    wire: Any = None
    is_local: bool = False
    is_omitted: bool = False
    limits: Mapping[str, Any] | None = None


def brief(value: object) -> str:
    """A repr short enough for an error message."""
    if isinstance(value, str):
        return repr(value) if len(value) <= 60 else f"{value[:60]!r}..."
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) <= MAX_INTEGER):
        return repr(value)
    return f"a {type(value).__name__}"


def first_few(names: Sequence[str]) -> str:
    """The first few, for a message."""
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")


def check_text(text: object, what: str, limit: int = MAX_VALUE_BYTES) -> str:
    if type(text) is str and len(text) <= limit and text.isascii():
        return text
    if not isinstance(text, str):
        raise InvalidInput(f"{what} must be text, not {brief(text)}.")
    if len(text) > limit or _utf8_size(text, what) > limit:
        raise too_large(what, limit)
    return str.__str__(text)


def check_name(name: object, what: str) -> str:
    text = check_text(name, what, MAX_NAME_BYTES)
    if not text or "\0" in text:
        raise InvalidInput(f"{what} must be non-empty text with no NUL character, not {brief(name)}.")
    return text


def signed_name(subject: str, name: str) -> str:
    """An actor or a reader as a server logs it. The subject comes first, so that no name can pose as another's."""
    return f"{subject} as {name}".encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def optional_name(name: object, what: str) -> str | None:
    return None if name is None else check_name(name, what)


def check_list(items: object, what: str, most: int = MAX_INTEGER - 1, of: str = "") -> list[Any]:
    """Reads no further than it must, as a generator may never end. `of` says in an error what the items are."""
    if type(items) is not list and (isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable)):
        raise InvalidInput(f"{what} must be a list{of and f' of {of}'}, not {brief(items)}.")
    if len(read := list(islice(items, most + 1))) > most:
        raise LimitExceeded(f"{what} has more than {most:,} items. Split the call.")
    return read


def check_names(names: object, what: str, most: int = MAX_NAMES) -> tuple[str, ...] | None:
    """A list of names, or None for no restriction. A single name stands for a list of one."""
    if names is None:
        return None
    given = check_list([names] if isinstance(names, str) else names, what, most, "names")
    return tuple(dict.fromkeys(check_name(name, f"Each of {what}") for name in given))


def check_space(space: object) -> str:
    name = check_name(space, "A space")
    if name == SYSTEM_SPACE:
        raise InvalidInput(f"The space {SYSTEM_SPACE!r} is reserved. Choose another name.")
    return name


def check_choice(value: object, what: str, choices: tuple[T, ...]) -> T:
    if not isinstance(value, type(choices[0])) or value not in choices:
        raise InvalidInput(f"{what} must be one of {', '.join(map(str, choices))}, not {brief(value)}.")
    return choices[choices.index(value)]


def check_kind(kind: object) -> str:
    return check_choice(kind, "kind", KINDS)


Kind = Annotated[str, Rule(lambda kind, _: check_kind(kind), wire=Literal[KINDS])]


def check_kinds(kinds: object) -> tuple[str, ...] | None:
    names = check_names(kinds, "kinds")
    return None if names is None else tuple(map(check_kind, names))


def check_count(number: Any, what: str, least: int = 0, most: int = MAX_INTEGER) -> int:
    if isinstance(number, bool) or not isinstance(number, int | Integral) or int(number) < least:
        raise InvalidInput(f"{what} must be a whole number of at least {least}, not {brief(number)}.")
    if int(number) > most:
        raise LimitExceeded(f"{what} is above the limit of {most:,}. Use a smaller number.")
    return int(number)


def check_number(number: Any, what: str) -> float:
    try:
        if not isinstance(number, bool | str | bytes) and math.isfinite(number):
            return float(number)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidInput(f"{what} must be a finite number, not {brief(number)}.")


def check_vector(vector: Any) -> list[float]:
    is_listed = isinstance(vector, Iterable) and not isinstance(vector, str | bytes | Mapping | Set)
    if not is_listed or getattr(vector, "ndim", 1) != 1:
        raise InvalidInput(f"vector must be a flat list of numbers, not {brief(vector)}.")
    numbers = [check_number(number, "Each number in vector") for number in islice(vector, MAX_VECTOR_WIDTH + 1)]
    if len(numbers) > MAX_VECTOR_WIDTH:
        raise LimitExceeded(f"vector has more than {MAX_VECTOR_WIDTH:,} numbers. Use a narrower model.")
    if not _MIN_FLOAT32 < max(map(abs, numbers), default=0) < _MAX_FLOAT32:
        raise InvalidInput("vector must hold 32-bit numbers that are not all zero, or it has no direction to compare.")
    return numbers


def mended(text: str) -> str:
    """With U+FFFD for each half of a character, such as is left where a text was cut in the middle of an emoji."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if _HALF.search(text) else text


def check_json(value: object, what: str, *, mend: bool = False) -> Any:
    """A private copy of `value` as plain JSON data. Tuples become lists, and pydantic models their JSON form.

    Half a character is refused, unless it is to be mended.
    """
    budget, is_measured = MAX_VALUE_BYTES, False

    def spend(size: int) -> None:
        nonlocal budget, is_measured
        budget -= size
        if budget < MAX_VALUE_BYTES - _LARGE_BYTES and not is_measured:
            is_measured = True
            budget = -1 if _least_size(value, 0, {}) > MAX_VALUE_BYTES else budget

    def copy(item: Any, depth: int) -> Any:
        # The budget is a lower bound on the size, so that a huge or self-repeating value is refused early.
        nonlocal budget
        if type(item) is str and len(item) + 2 <= budget and item.isascii():  # the commonest part
            budget -= len(item) + 2
            return item
        item = mended(item) if mend and isinstance(item, str) and not item.isascii() else item
        budget -= _utf8_size(item, what) + 2 if isinstance(item, str) else 1
        if budget < 0:
            raise too_large(what, MAX_VALUE_BYTES)
        if isinstance(item, str) or item is None or type(item) is bool:
            return str.__str__(item) if isinstance(item, str) else item
        if isinstance(item, int):
            if item.bit_length() > _MAX_INTEGER_BITS:
                raise LimitExceeded(f"{what} holds an integer of over 4,000 digits. Store it as text.")
            budget -= item.bit_length() // 4
            return int(item)
        if isinstance(item, float):
            return check_number(item, f"Each number in {what}")
        if depth >= MAX_NESTING:
            raise LimitExceeded(f"{what} is nested more than {MAX_NESTING} deep, or holds itself. Flatten it.")
        if isinstance(item, (list, tuple)):
            spend(len(item) or 1)  # its commas and its end
            return [copy(element, depth + 1) for element in item]
        if isinstance(item, (dict, Mapping)):
            spend(len(item) or 1)
            return {copy(_check_key(name, what), depth): copy(element, depth + 1) for name, element in item.items()}
        if hasattr(item, "model_dump") and not isinstance(item, type):
            return copy(_model_json(item, what), depth)
        raise InvalidInput(
            f"{what} holds {brief(item)}, which is not JSON. Convert it to text, a number, a list or a dict first."
        )

    plain = copy(value, 0)
    copy = None  # type: ignore[assignment]  # it refers to itself, which would hold `value` until a collection
    # No part is written in more than 32 times the bytes counted for it, so small values need no exact measure.
    if (MAX_VALUE_BYTES - budget) * 32 > MAX_VALUE_BYTES:
        check_text(to_json(plain), what)
    return plain


def check_object(value: object, what: str) -> dict[str, Any]:
    plain = check_json(value, what)
    if not isinstance(plain, dict):
        raise InvalidInput(f"{what} must be a dict, not {brief(value)}.")
    return plain


def _check_key(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise InvalidInput(f"{what} has the key {brief(name)}, but JSON keys are text. Convert it first.")
    return name


def _least_size(item: Any, depth: int, known: dict[int, int]) -> int:
    """A lower bound on the size as JSON. A part that recurs is looked at once, where a copy would take all memory."""
    if not isinstance(item, (list, tuple, dict)) or depth >= MAX_NESTING:
        return len(item) + 2 if isinstance(item, str) else 1
    if 2 * len(item) >= MAX_VALUE_BYTES:
        return 2 * len(item) + 1
    if id(item) not in known:
        known[id(item)] = MAX_VALUE_BYTES + 1  # if it is met inside itself
        size = 1
        for part in chain(item, item.values()) if isinstance(item, dict) else item:
            size += len(part) + 3 if type(part) is str else _least_size(part, depth + 1, known) + 1
        known[id(item)] = size
    return known[id(item)]


def _model_json(model: Any, what: str) -> Any:
    try:
        return model.model_dump(mode="json", by_alias=True)
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"{what} holds {brief(model)} that has no JSON form: {error}. Convert it first.") from None


def _utf8_size(text: str, what: str) -> int:
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise InvalidInput(f"{what} holds a lone surrogate, which is not valid Unicode. Decode it properly.") from None


def too_large(what: str, limit: int) -> LimitExceeded:
    size = f"{limit >> 20} MiB" if limit >= 1 << 20 else f"{limit >> 10} KiB"
    return LimitExceeded(f"{what} is larger than the limit of {size}. Shorten it or split it.")
