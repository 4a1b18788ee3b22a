"""The YAML between `---` lines at the top of a Markdown file."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from ..model.errors import InvalidInput
from .dates import Dates
from .yaml_text import parse_front_matter

FRONT_MATTER = re.compile(r"\A---[ \t]*\n([\w-]+:.*(?:\n.*)*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
"""Its group is the YAML, without the last line end."""

_FIELD = re.compile(r"(?m)^([\w-]+):[ \t]*(.*\S)")
_TIMES = ("date", "created", "created_at")


class FrontMatter(NamedTuple):
    """The non-empty fields, and the number of characters that the front matter takes up in the file."""

    fields: dict[str, Any]
    length: int = 0

    def time(self, dates: Dates) -> datetime | None:
        """The first past time among the fields `date`, `created` and `created_at`."""
        fields = {name.lower(): item for name, item in self.fields.items()}
        times = (dates.past(str(fields[name]).strip("[]'\" "), f"Its {name}") for name in _TIMES if name in fields)
        return next(filter(None, times), None)


def front_matter(content: str) -> FrontMatter:
    if not (found := FRONT_MATTER.match(content)):
        return FrontMatter({})
    fields: dict[str, Any] = dict(_FIELD.findall(found[1]))  # the fallback for invalid YAML, which is common here
    with suppress(InvalidInput):
        fields = parse_front_matter(f"{found[1]}\n")
    return FrontMatter({name: item for name, item in fields.items() if item not in (None, "", [])}, found.end())
