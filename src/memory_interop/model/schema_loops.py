"""Finds reference cycles that apply a schema to the same value for ever. A few of them take minutes to compile.

It prefers false positives. A reference can point into data, such as `examples`, so that is read as a schema too, and a
dynamic reference is assumed to lead to every anchor of its name.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote, urljoin

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")

# These apply to the same value, not to a part of it.
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_IN_PLACE_BY_PROPERTY = ("dependentSchemas", "dependencies")
_SCHEME = re.compile(r"^[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_UNNAMED = "https://schema.invalid/"  # never opened: only a base for relative ids


def find_loop(parts: Mapping[str, Mapping[str, Any]]) -> str | None:
    """The pointer of a schema on a loop. `parts` has each object by its pointer, outer ones first."""
    bases = dict(_bases(parts))
    resources = {base: pointer for pointer, base in reversed(bases.items())}
    # An anchor is a node too, which leads to each schema that it names.
    leads_to = defaultdict[str, list[str]](list)
    for pointer, part in parts.items():
        for anchor in _anchors(bases[pointer], part):
            leads_to[anchor].append(pointer)
        leads_to[pointer] += [*_nested(pointer, part), *_referred_to(bases[pointer], part, resources)]
    try:
        TopologicalSorter(leads_to).prepare()
    except CycleError as error:
        return next(str(node) for node in error.args[1] if node in parts)
    return None


def child(pointer: str, step: str | int) -> str:
    return f"{pointer}/{str(step).replace('~', '~0').replace('/', '~1')}"


def _bases(parts: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    """Each part's pointer, with the base URI against which its references resolve."""
    enclosing = [("", _UNNAMED, "")]
    for pointer, part in parts.items():
        while not pointer.startswith(enclosing[-1][0]):
            enclosing.pop()
        _, base, dialect = enclosing[-1]
        dialect = part["$schema"] if isinstance(part.get("$schema"), str) else dialect
        id = part.get("id" if "draft-04" in dialect else "$id")
        # Up to draft 7, $ref hides its siblings.
        if isinstance(id, str) and not ("draft-0" in dialect and "$ref" in part):
            base = _locate(base, id)[0]
        enclosing.append((f"{pointer}/", base, dialect))
        yield pointer, base


def _locate(base: str, reference: str) -> tuple[str, str]:
    """Resolves a reference to an absolute URI and a fragment."""
    address, _, fragment = reference.partition("#")
    with suppress(ValueError):  # the validator refuses a malformed one
        address = urljoin(base, _SCHEME.sub("https://", address))  # it joins only the schemes that it knows
    return address or base, unquote(fragment)


def _anchors(base: str, part: Mapping[str, Any]) -> Iterator[str]:
    older = (str(part.get(keyword)).partition("#")[2] for keyword in ("$id", "id"))
    for name in (part.get("$anchor"), part.get("$dynamicAnchor"), *older):
        if name and isinstance(name, str):
            yield f"{base}#{name}"
    if isinstance(name := part.get("$dynamicAnchor"), str):
        yield f"dynamic {name}"
    if part.get("$recursiveAnchor") is True:
        yield "dynamic "  # a dynamic anchor with no name


def _nested(pointer: str, part: Mapping[str, Any]) -> Iterator[str]:
    for keyword in _IN_PLACE:
        if isinstance(item := part.get(keyword), list):
            yield from (child(f"{pointer}/{keyword}", place) for place in range(len(item)))
        elif isinstance(item, dict):
            yield f"{pointer}/{keyword}"
    for keyword in _IN_PLACE_BY_PROPERTY:
        if isinstance(item := part.get(keyword), dict):
            yield from (child(f"{pointer}/{keyword}", name) for name in item)


def _referred_to(base: str, part: Mapping[str, Any], resources: Mapping[str, str]) -> Iterator[str]:
    for keyword in REFERENCES:
        if isinstance(part.get(keyword), str):
            address, fragment = _locate(base, part[keyword])
            if fragment and not fragment.startswith("/"):
                yield f"{address}#{fragment}"
            elif address in resources:
                yield resources[address] + fragment
            if keyword != "$ref":
                yield f"dynamic {fragment}"
