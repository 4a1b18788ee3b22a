"""Where a namespace is kept: in which space, and under which keys."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from langgraph.store.base import InvalidNamespaceError, MatchCondition

from ...model.checks import brief
from ...model.errors import InvalidInput
from ...store.stores import MemoryStore
from ...store.views import in_space
from . import LangGraphAdapter

Namespace: TypeAlias = tuple[str, ...]

_SPACE = "{space}"
_HOME: Namespace = ("memories",)


class BadNamespace(InvalidInput, InvalidNamespaceError):
    """Both our errors' handlers and LangGraph's catch it."""


class Router:
    """With no template, every namespace is in the store's own space."""

    def __init__(self, store: MemoryStore, template: Sequence[str] | None) -> None:
        self._store = store
        self.is_per_user = template is not None
        if template is None:
            store.require_space()
            self._template, self._slot = _HOME, None
            return
        self._template = check_labels(template)
        if [label for label in self._template if "{" in label] != [_SPACE]:
            raise BadNamespace(f"namespace needs exactly one label {_SPACE!r}, as in ('memories', {_SPACE!r}).")
        self._slot = self._template.index(_SPACE)

    def store_for(self, namespace: Namespace, *, whole: bool) -> MemoryStore:
        """A namespace that is not `whole` is a prefix, which need only reach the label that names the space."""
        check_labels(namespace)
        if self._slot is None:
            return self._store
        fixed = all(wanted in (label, _SPACE) for label, wanted in zip(namespace, self._template, strict=False))
        if not fixed or len(namespace) < (len(self._template) if whole else self._slot + 1):
            raise BadNamespace(
                f"The namespace {namespace} does not fit {self._template}, by which this store keeps users apart. "
                "Start it with those labels."
            )
        if (space := from_label(namespace[self._slot])) is None:
            raise BadNamespace(
                f"The label {brief(namespace[self._slot])} names no space. Use LangGraphAdapter.label(id)."
            )
        return in_space(self._store, space)

    def home(self, store: MemoryStore) -> Namespace:
        """Where a space's memories from other frameworks are listed."""
        return tuple(LangGraphAdapter.label(store.space_name) if label == _SPACE else label for label in self._template)

    def stores_matching(self, conditions: Sequence[MatchCondition]) -> Iterator[MemoryStore]:
        if self._slot is None:
            yield self._store
            return
        paths = [path for kind, path in conditions if kind == "prefix" and len(path) > self._slot]
        named = [path[self._slot] for path in paths if path[self._slot] != "*"]
        yield from map(self._store.space, filter(None, [from_label(named[0])] if named else self._store.spaces()))


def from_label(label: str) -> str | None:
    """The reverse of `LangGraphAdapter.label`. None if no id gives this label, so two labels never name one space."""
    id = "*" if label == "%2A" else label.replace("%2E", ".").replace("%25", "%")
    return id if LangGraphAdapter.label(id) == label else None


def check_labels(namespace: Sequence[str]) -> Namespace:
    if not isinstance(namespace, tuple | list):
        raise BadNamespace(f"A namespace must be a tuple of labels, not {brief(namespace)}.")
    for label in namespace:
        if not isinstance(label, str) or not label or "." in label or "\0" in label:
            raise BadNamespace(
                f"A namespace label must be non-empty text with no period, not {brief(label)}. "
                "Use LangGraphAdapter.label(id)."
            )
    return tuple(namespace)


def key_prefix(namespace: Namespace) -> str:
    return "".join(f"{label}." for label in namespace)


def to_key(namespace: Namespace, key: str) -> str:
    """`a.b..key`. No label is empty or holds a period, so the first two in a row end the namespace."""
    return f"{key_prefix(namespace)}.{key}"


def from_key(stored: str) -> tuple[Namespace, str]:
    labels, _, key = stored.partition("..")
    return tuple(labels.split(".")), key


def matches(namespace: Namespace, condition: MatchCondition) -> bool:
    kind, path = condition
    if kind not in ("prefix", "suffix"):
        raise InvalidInput(f"match_type must be 'prefix' or 'suffix', not {brief(kind)}.")
    part = namespace[: len(path)] if kind == "prefix" else namespace[len(namespace) - len(path) :]
    return len(namespace) >= len(path) and all(wanted in (label, "*") for label, wanted in zip(part, path, strict=True))
