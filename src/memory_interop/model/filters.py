"""The one filter language."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from .checks import (
    MAX_FILTER_TERMS,
    MAX_NAME_BYTES,
    MAX_NESTING,
    MAX_VALUE_BYTES,
    brief,
    check_json,
    check_text,
    to_json,
    too_large,
)
from .errors import InvalidInput, LimitExceeded
from .results import TIME_FIELDS, Memory
from .times import check_time, to_iso

FilterSpec: TypeAlias = Mapping[str, Any]
Test: TypeAlias = Callable[[Any], bool]

KEY_PATTERNS = ("key_prefix", "key_regex")
MISSING = object()
"""What a filter finds at a path that a memory does not have."""

_MAX_REGEX_SIZE = 1_000_000  # instructions of RE2, in all of a filter's patterns
_JSON_FIELDS = ("value", "context")
_FIELDS = tuple(name for name in Memory.__match_args__ if name not in ("derived_from", "vector"))
_OPTIONAL_FIELDS = ("schema", "source_framework", "expires_at")
_UNLIKE_KEYS = ("a", "7", "Z-9/ é:_.\n" * 20)  # a pattern that fits them all is taken to fit any key
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS, "$in", "$nin", "$exists", "$contains", "$not")
_BARE = frozenset(name[1:] for name in _OPERATORS)


class Filter(NamedTuple):
    """A checked filter. `spec` is its JSON form, and `matches` is the only judge of a memory."""

    spec: dict[str, Any]
    matches: Callable[[Memory], bool]

    @property
    def is_vacuous(self) -> bool:
        """Whether it rules nothing out, as when it was built from an empty list, an empty text or None."""
        return _verdict(self.spec) is True

    def required(self, field: str) -> Any:
        """The one value that every match has for `field` (or `key_prefix`), or None: a hint for an index."""
        return _required(self.spec, field)

    def to_dict(self) -> dict[str, Any]:
        return self.spec


class Condition(NamedTuple):
    """What a filter asks of one field. `test` takes the field's value, or `MISSING`.

    Among numbers, and among texts, its answer changes only at one of the `operands`, unless `looks_inside` texts.
    """

    test: Test
    operands: list[Any]
    is_range: bool = False
    looks_inside: bool = False


def both(one: Filter | None, other: Filter | None) -> Filter | None:
    """Unlike `all_of`, it does not count the two filters' terms against one limit."""
    if one is None or other is None:
        return one or other
    return Filter({"$and": [one.spec, other.spec]}, lambda memory: one.matches(memory) and other.matches(memory))


def check_filter(spec: object) -> Filter | None:
    """None for no filter, or an empty one."""
    if _is_absent(spec):
        return None
    return Filter(*_Compiler().filter(spec, 0))


def all_of(*specs: FilterSpec | None) -> FilterSpec | None:
    given = [spec for spec in specs if not _is_absent(spec)]
    return None if not given else given[0] if len(given) == 1 else {"$and": given}


def allowed_values(condition: Any) -> list[Any] | None:
    """The values of which a field must have one to pass `condition`, or None if it is no such condition."""
    if not _is_operators(condition):
        return [condition]
    return [condition["$eq"]] if "$eq" in condition else condition.get("$in")


def conditions_in(spec: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each field that a checked filter names, at any depth, with its condition."""
    for name, item in spec.items():
        if name in ("$and", "$or", "$not"):
            for part in [item] if name == "$not" else item:
                yield from conditions_in(part)
        else:
            yield name, item


def to_condition(field: str, condition: Any) -> Condition:
    """From a part of a checked filter. The test of `key_prefix` or `key_regex` takes the key."""
    if field in KEY_PATTERNS:
        accepts = _Compiler().key_test(field, condition)
        return Condition(lambda key: isinstance(key, str) and accepts(key), [], looks_inside=True)
    used = list(_operators_in(condition))
    operands = [each for name, operand in used for each in (operand if name in ("$in", "$nin") else [operand])]
    names = {name for name, _ in used}
    _, test = _Compiler().condition(field, condition, 0)
    return Condition(test, operands, not names.isdisjoint(_ORDERINGS), "$contains" in names)


def _operators_in(condition: Any) -> Iterator[tuple[str, Any]]:
    for name, operand in condition.items() if _is_operators(condition) else [("$eq", condition)]:
        yield from _operators_in(operand) if name == "$not" else [(name, operand)]


class _Compiler:
    """Each method returns a part's JSON form and its test."""

    def __init__(self) -> None:
        self.terms = self.size = self.regex_size = 0

    def filter(self, spec: object, depth: int) -> tuple[dict[str, Any], Test]:
        if not isinstance(spec, Mapping):
            raise InvalidInput(f"A filter must be a dict like {{'context.topic': 'db'}}, not {brief(spec)}.")
        return _conjunction({name: self._entry(name, item, depth + 1) for name, item in spec.items()})

    def _spend(self, terms: int, depth: int) -> None:
        self.terms += terms
        if self.terms > MAX_FILTER_TERMS or depth > MAX_NESTING:
            raise LimitExceeded(
                f"The filter has more than {MAX_FILTER_TERMS:,} terms or {MAX_NESTING} levels. Split the call."
            )

    def _entry(self, name: object, item: Any, depth: int) -> tuple[Any, Test]:
        self._spend(0, depth)
        name = check_text(name, "A filter's field", MAX_NAME_BYTES)
        if name in ("$and", "$or"):
            if not isinstance(item, list | tuple):
                raise InvalidInput(f"{name} takes a list of filters, not {brief(item)}.")
            self._spend(sum(map(_is_absent, item)) if item else 1, depth)
            parts = [self.filter(part, depth) for part in item]
            combine = all if name == "$and" else any
            return [spec for spec, _ in parts], lambda memory: combine(test(memory) for _, test in parts)
        if name == "$not":
            self._spend(_is_absent(item), depth)
            spec, test = self.filter(item, depth)
            return spec, lambda memory: not test(memory)
        if name in KEY_PATTERNS:
            self._spend(1, depth)
            text = check_text(item, name, MAX_NAME_BYTES)
            accepts = self.key_test(name, text)
            return text, lambda memory: accepts(memory.key)
        read = _reader(name)
        spec, test = self.condition(name, item, depth)
        return spec, lambda memory: test(read(memory))

    def condition(self, field: str, condition: Any, depth: int) -> tuple[Any, Test]:
        if not _is_operators(condition):
            # As other systems spell them. Taken for an object to equal, they would quietly match nothing.
            if isinstance(condition, Mapping) and condition and all(name in _BARE for name in condition):
                raise InvalidInput(
                    f"Operators start with a dollar sign. On {field!r}, write ${next(iter(condition))}, or put the "
                    "object under $eq to match it as it is."
                )
            return self._operator(field, "$eq", condition, depth)
        return _conjunction({name: self._operator(field, name, item, depth) for name, item in condition.items()})

    def _operator(self, field: str, name: object, operand: Any, depth: int) -> tuple[Any, Test]:
        if name not in _OPERATORS:
            raise InvalidInput(f"Unknown operator {brief(name)} on {field!r}. Use one of: {' '.join(_OPERATORS)}.")
        if name == "$not":
            self._spend(0, depth + 1)
            spec, test = self.condition(field, operand, depth + 1)
            return spec, lambda found: not test(found)
        if name in ("$in", "$nin"):
            if not isinstance(operand, list | tuple | set | frozenset):
                raise InvalidInput(f"{name} on {field!r} takes a list, not {brief(operand)}.")
            self._spend(len(operand) or 1, depth)
            options = [self._operand(field, option) for option in operand]
            texts = {option for option in options if isinstance(option, str)}

            def among(found: Any) -> bool:
                return found in texts if isinstance(found, str) else any(_equal(found, option) for option in options)

            return [_plain(option) for option in options], lambda found: among(found) == (name == "$in")
        self._spend(1, depth)
        if name == "$exists":
            if not isinstance(operand, bool):
                raise InvalidInput(f"$exists on {field!r} takes true or false, not {brief(operand)}.")
            # A memory's own fields are None when unset; inside JSON, null is a value like any other.
            absent = MISSING if field.startswith(_JSON_FIELDS) else None
            return operand, lambda found: (found is not absent) == operand
        wanted = self._operand(field, operand)
        return _plain(wanted), _comparison(field, str(name), wanted)

    def _operand(self, field: str, operand: Any) -> Any:
        if field in TIME_FIELDS and operand is not None:
            return check_time(operand, f"The time for {field!r}")
        plain = check_json(operand, f"The filter on {field!r}")
        self.size += len(plain if isinstance(plain, str) else to_json(plain))
        if self.size > MAX_VALUE_BYTES:
            raise too_large("The filter", MAX_VALUE_BYTES)
        return plain

    def key_test(self, name: str, text: str) -> Test:
        return self.regex(text) if name == "key_regex" else lambda key: key.startswith(text)

    def regex(self, pattern: str) -> Test:
        import re2

        options = re2.Options()
        options.log_errors = False
        options.dot_nl = True
        try:
            compiled = re2.compile(pattern, options)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
            raise InvalidInput(
                f"key_regex is not valid RE2 ({reason}). RE2 has no look-around and no back-references."
            ) from None
        self.regex_size += compiled.programsize
        if self.regex_size > _MAX_REGEX_SIZE:
            raise LimitExceeded("The filter's key_regex patterns are too complex together. Use smaller repeats.")
        return lambda key: compiled.fullmatch(key) is not None


def _comparison(field: str, name: str, wanted: Any) -> Test:
    if name in ("$eq", "$ne"):
        return lambda found: _equal(found, wanted) == (name == "$eq")
    if name == "$contains":
        return lambda found: _contains(found, wanted)
    if type(wanted) not in (int, float, str, datetime):
        raise InvalidInput(f"{name} on {field!r} takes a number, text or a time, not {brief(wanted)}.")
    comparable, compare = (int, float) if isinstance(wanted, int | float) else (type(wanted),), _ORDERINGS[name]
    return lambda found: type(found) in comparable and compare(found, wanted)


def _conjunction(parts: dict[Any, tuple[Any, Test]]) -> tuple[dict[str, Any], Test]:
    tests = [test for _, test in parts.values()]
    passes: Test = tests[0] if len(tests) == 1 else lambda subject: all(test(subject) for test in tests)
    return {name: spec for name, (spec, _) in parts.items()}, passes


def _is_operators(condition: Any) -> bool:
    return isinstance(condition, Mapping) and any(isinstance(name, str) and name.startswith("$") for name in condition)


def _plain(operand: Any) -> Any:
    return to_iso(operand) if isinstance(operand, datetime) else operand


def _reader(field: str) -> Callable[[Memory], Any]:
    root, *path = field.split(".")
    if root not in _FIELDS or (path and root not in _JSON_FIELDS):
        raise InvalidInput(
            f"Unknown filter field {brief(field)}. Use context.<name>, value.<name>, key_prefix, key_regex, "
            f"$and, $or, $not, or one of: {', '.join(_FIELDS)}."
        )

    def read(memory: Memory) -> Any:
        found = getattr(memory, root)
        for step in path:
            if isinstance(found, dict):
                found = found.get(step, MISSING)
            elif isinstance(found, list) and step.isdecimal() and int(step) < len(found):
                found = found[int(step)]
            else:
                return MISSING
        return found

    return read


def _equal(found: Any, wanted: Any) -> bool:
    """JSON equality: 1 equals 1.0, but not true."""
    if isinstance(wanted, list):
        return isinstance(found, list) and len(found) == len(wanted) and all(map(_equal, found, wanted))
    if isinstance(wanted, dict):
        same_names = isinstance(found, dict) and found.keys() == wanted.keys()
        return same_names and all(_equal(found[name], item) for name, item in wanted.items())
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _contains(found: Any, wanted: Any) -> bool:
    if isinstance(found, list):
        return any(_equal(item, wanted) for item in found)
    return isinstance(found, str) and isinstance(wanted, str) and wanted in found


def _is_absent(spec: object) -> bool:
    return spec is None or (isinstance(spec, Mapping) and not spec)


def _verdict(spec: dict[str, Any]) -> bool | None:
    """True if a filter rules nothing out, False if it rules out all, and None if that depends on the memory."""

    def of_entry(name: str, item: Any) -> bool | None:
        if name == "$and":
            return _both(map(_verdict, item))
        if name == "$or":
            return _negated(_both(_negated(_verdict(part)) for part in item))
        if name == "$not":
            return _negated(_verdict(item))
        if name == "key_prefix":
            return None if item else True
        if name == "key_regex":
            return True if all(map(_Compiler().regex(item), _UNLIKE_KEYS)) else None
        return _condition_verdict(name, item)

    return _both(of_entry(name, item) for name, item in spec.items())


def _condition_verdict(field: str, condition: Any) -> bool | None:
    def is_nothing(operand: Any) -> bool:
        """What a variable that was never set holds, unless the field's own "not set" is that."""
        return operand in (None, "") and field not in _OPTIONAL_FIELDS

    def of_operator(name: str, operand: Any) -> bool | None:
        if name == "$not":
            return _negated(_condition_verdict(field, operand))
        if name in ("$eq", "$ne") and is_nothing(operand):
            return name == "$ne"
        if name in ("$in", "$nin") and all(map(is_nothing, operand)):
            return name == "$nin"
        if name == "$exists" and field in _FIELDS and field not in _OPTIONAL_FIELDS:
            return bool(operand)
        if name in ("$contains", *_ORDERINGS) and operand == "":
            return name not in ("$lt", "$lte")
        return None

    operators = condition if _is_operators(condition) else {"$eq": condition}
    return _both(of_operator(name, operand) for name, operand in operators.items())


def _both(verdicts: Iterable[bool | None]) -> bool | None:
    found = set(verdicts)
    return False if False in found else None if None in found else True


def _negated(verdict: bool | None) -> bool | None:
    return None if verdict is None else not verdict


def _required(spec: dict[str, Any], field: str) -> Any:
    values = allowed_values(spec[field]) if field in spec else None
    if values is not None and len(values) == 1:
        return values[0]
    return next((found for part in spec.get("$and", ()) if (found := _required(part, field)) is not None), None)
