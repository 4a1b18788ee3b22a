"""Any MCP memory server, by a mapping from the three verbs to its tools."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..model.errors import InvalidInput
from .connected import MAX_TEXT, digest
from .mcp_server import McpServer, Ref, Session
from .protocol import Capabilities, Entry, Question

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_KNOWN = {
    "store": ("text", "name", "space"),
    "retrieve": ("query", "word", "limit", "space"),
    "remove": ("name", "space"),
}
_NEEDED = {"store": ("text",), "retrieve": ("query", "word"), "remove": ("name",)}
_MAX_WORDS = 8


class McpBackend(McpServer):
    """`tools` maps `store`, `retrieve` and perhaps `remove` to `{"tool": name, "arguments": template}`."""

    kind = "mcp"
    option_names = ("tools", "url", "command", "env", "collection", "api_key", "timeout")
    residue = "only its server knows what it keeps of a removed entry"
    capabilities = Capabilities(vectors=False)

    def __init__(self, *, tools: Mapping[str, Mapping[str, Any]] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._mapping = _checked_mapping(tools)
        self._tools = {call["tool"] for call in self._mapping.values()}
        self.capabilities = replace(self.capabilities, removal="remove" in self._mapping)

    def remove(self, space: str, ids: Sequence[str]) -> None:
        self._use(
            lambda session: [self._call(session, "remove", space, name=self._entry_name(space, id)) for id in ids]
        )

    def _add(self, session: Session, space: str, entry: Entry) -> None:
        name = self._entry_name(space, entry.memory.id)
        if self.capabilities.removal:  # a server may ignore a name that it has
            self._call(session, "remove", space, name=name)
        else:
            name += f"v{entry.memory.version}"
        self._call(session, "store", space, name=name, text=self._tagged(space, entry.memory, entry.memory.text))

    def _search(self, session: Session, space: str, question: Question) -> list[Ref]:
        def ask(**values: str) -> list[Ref]:
            return self._gather(
                space, question.limit, lambda limit: self._call(session, "retrieve", space, limit=limit, **values)
            )

        query = question.text[:MAX_TEXT]
        if "word" not in _placeholders(self._mapping["retrieve"]["arguments"]):
            return ask(query=query)
        # A server that matches substrings is asked for the longest words, one by one. Rare words count for more.
        weights: Counter[Ref] = Counter()
        for word in sorted(dict.fromkeys(re.findall(r"\w+", query.lower())), key=len, reverse=True)[:_MAX_WORDS]:
            found = ask(query=query, word=word)
            weights.update(dict.fromkeys(found, 1000 // (1 + len(found)).bit_length()))
        return [ref for ref, _ in weights.most_common()]

    def _entry_name(self, space: str, id: str) -> str:
        return f"mi{digest(self.collection, space, id)}"

    def _call(self, session: Session, verb: str, space: str, **values: Any) -> str:
        call = self._mapping[verb]
        return session.call(call["tool"], _fill(call["arguments"], {"space": self._scope(space), **values}))


def _checked_mapping(tools: Any) -> Mapping[str, Mapping[str, Any]]:
    if not isinstance(tools, Mapping) or not {"store", "retrieve"} <= tools.keys() <= _KNOWN.keys():
        raise InvalidInput("tools must map 'store' and 'retrieve', and may map 'remove'.")
    for verb, call in tools.items():
        is_shaped = isinstance(call, Mapping) and call.keys() == {"tool", "arguments"}
        if not (is_shaped and isinstance(call["tool"], str) and isinstance(call["arguments"], Mapping)):
            raise InvalidInput(f"tools.{verb} must have 'tool', a name, and 'arguments', a table, and nothing else.")
        used = set(_placeholders(call["arguments"]))
        if unknown := used.difference(_KNOWN[verb]):
            raise InvalidInput(f"tools.{verb} uses {{{min(unknown)}}}. It may use: {', '.join(_KNOWN[verb])}.")
        if used.isdisjoint(_NEEDED[verb]):
            raise InvalidInput(f"The arguments of tools.{verb} must use {{{_NEEDED[verb][0]}}}.")
    if "remove" in tools and "name" not in _placeholders(tools["store"]["arguments"]):
        raise InvalidInput("The arguments of tools.store must use {name}, by which tools.remove finds an entry.")
    return tools


def _placeholders(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from _PLACEHOLDER.findall(template)
    elif isinstance(template, Mapping | list | tuple):
        for item in template.values() if isinstance(template, Mapping) else template:
            yield from _placeholders(item)


def _fill(template: Any, values: dict[str, Any]) -> Any:
    """A placeholder that is a whole string keeps its value's type."""
    if isinstance(template, str):
        whole = _PLACEHOLDER.fullmatch(template)
        return values[whole[1]] if whole else _PLACEHOLDER.sub(lambda found: str(values[found[1]]), template)
    if isinstance(template, Mapping):
        return {name: _fill(item, values) for name, item in template.items()}
    return [_fill(item, values) for item in template] if isinstance(template, list | tuple) else template
