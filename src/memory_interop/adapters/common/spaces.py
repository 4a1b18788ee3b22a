"""From the ids that a framework passes to the space that they name."""

import re
from collections.abc import Sequence
from string import Formatter
from uuid import UUID

from ...model.checks import brief, check_name
from ...model.errors import InvalidInput
from ...store.stores import MemoryStore
from ...store.views import in_space

USER_SPACE = "{user_id}"


class SpaceTemplate:
    """Text such as `"{app_name}/{user_id}"`. Different ids never give the same space."""

    def __init__(self, template: str = USER_SPACE, fields: Sequence[str] = ("user_id",)) -> None:
        self._template = check_name(template, "The space template")
        try:
            parts = list(Formatter().parse(template))
        except ValueError:
            parts = [("", "", "", None)]
        slots = [(before, name, spec or conversion) for before, name, spec, conversion in parts if name is not None]
        if any(name not in fields or formatted for _, name, formatted in slots):
            known = " and ".join(f"{{{name}}}" for name in fields)
            raise InvalidInput(f"The space template {brief(template)} can only hold text and {known}.")
        self._names = [name for _, name, _ in slots]
        self._separators = [before for before, _, _ in slots[1:]]
        if not all(self._separators):
            raise InvalidInput(f"The space template {brief(template)} could mix users. Put a '/' between its fields.")

    def name(self, **ids: object) -> str:
        texts = {name: id_text(ids.get(name), name) for name in self._names}
        for name, separator in zip(self._names, self._separators, strict=False):
            if (texts[name] + separator).find(separator) < len(texts[name]):
                raise InvalidInput(
                    f"The {name} {brief(texts[name])} holds the separator of the space template {self._template!r}, "
                    "so it could name another user's space. Use another separator."
                )
        return self._template.format_map(texts)

    def view(self, store: MemoryStore, **ids: object) -> MemoryStore:
        return in_space(store, self.name(**ids))

    def users(self, store: MemoryStore) -> dict[str, str]:
        """The store's spaces that this template can name, each with its user's id."""
        start, *rest = self.name(user_id="\1").split("\1")
        pattern = re.compile(re.escape(start) + ("(.+)" if rest else "()") + r"(?:\1)".join(map(re.escape, rest)), re.S)
        return {space: found[1] for space in store.spaces(start) if (found := pattern.fullmatch(space))}


def id_text(id: object, what: str) -> str:
    """A number or a UUID names the same space as its text. A missing id is refused."""
    return check_name(str(id) if type(id) is int or isinstance(id, UUID) else id, what)
