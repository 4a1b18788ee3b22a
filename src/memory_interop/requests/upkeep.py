"""The requests about spaces and schemas, and those that look after a store."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any, NamedTuple

from ..model.checks import Rule, brief, check_name
from ..model.errors import InvalidInput
from ..model.results import Health, SpacePage
from ..model.schemas import to_json_schema
from ..model.times import Duration, check_ttl
from .arguments import Paged
from .base import Request
from .events import NameOrEmpty

Progress = Callable[[int, int], None]
"""Called with how many are done, and how many there are."""


def _check_progress(progress: Any, _: str) -> Any:
    if not callable(progress):
        raise InvalidInput(f"progress must be a function of (done, total), not {brief(progress)}.")
    return progress


class ListSpaces(Paged, Request[SpacePage], route="GET /spaces", space="none"):
    """The spaces that have events and that the caller can read, by code point."""

    prefix: NameOrEmpty = ""

    def page_of(self, spaces: Iterable[str]) -> SpacePage:
        rest = iter(spaces)
        page = list(islice(rest, self.limit))
        return SpacePage(page, page[-1] if any(rest) else None)


class ListSchemas(Request[dict[str, dict[str, Any]]], route="GET /schemas", answer="schemas", space="optional"):
    """The latest revision of each schema, by name: the whole store's, and those of the space."""


class RegisterSchema(Request[int], route="POST /schemas", answer="revision", space="optional"):
    """Logs a schema: with `*:admin` for the whole store, and otherwise for the space.

    Without `replace`, a schema that exists is left as it is.
    """

    name: Annotated[str, Rule(lambda name, _: check_name(name, "The schema's name"))]
    definition: Annotated[dict[str, Any], Rule(lambda schema, _: to_json_schema(schema), "JSON Schema.")]
    replace: bool = True


class Sweep(Request[int], route="POST /sweep", rights=["write"], answer="count", is_slow=True, in_query=True):
    """Logs an `expire` event for each memory whose time has passed. A server also does so by itself."""


class Dropped(NamedTuple):
    """How many versions lost their bodies, the bytes of those, and the position at which the last of them ended."""

    versions: int
    size: int
    horizon: int


class DropBodies(Request[Dropped], space="required"):
    """Drops the bodies of the versions that were superseded, and the checkpoints that were deleted, that long ago."""

    older_than: Annotated[Duration, Rule(lambda age, name: check_ttl(age, name) and age)]
    dry_run: bool = False


class Reindex(Request[int], route="POST /reindex", answer="count", is_slow=True, in_query=True):
    """Does now the indexing that is due, or with `rebuild` all of it again. Counts the searchable memories.

    With `background` it only starts that work, and answers 0.
    """

    rebuild: bool = False
    background: bool = False
    progress: Annotated[Progress, Rule(_check_progress, is_local=True)] | None = None


class GetHealth(Request[Health], route="GET /health", space="optional"):
    """The state of the log, the backend and the embedder. Of tokens, only `*:admin` gets names and details."""
