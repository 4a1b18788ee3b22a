"""Spaces, schemas, moving a log, and looking after it."""

from itertools import islice
from typing import Annotated

from fastapi import Query, Response

from ...model.checks import MAX_INTEGER, check_name, check_space
from ...model.read_records import Reading
from ...model.schemas import to_json_schema
from .. import bodies, replies
from ..dependencies import Limit, Space, SpaceStore, Store, reply
from . import make_router

router = make_router("Store")


@router.get("/spaces", response_model=replies.SpacePage)
def list_spaces(store: Store, prefix: str = "", limit: Limit = bodies.PAGE, cursor: str = "") -> Response:
    """The spaces that have events and that the token can read, by code point."""
    spaces = store._engine.spaces_after(prefix and check_name(prefix, "prefix"), cursor)
    page = list(islice(spaces, limit))
    return reply({"spaces": page, "cursor": page[-1] if page and any(spaces) else None})


@router.get("/schemas", response_model=replies.Schemas)
def list_schemas(store: Store, space: str | None = None) -> Response:
    """The latest revision of each schema, by name: the whole store's, and those of `space`."""
    return reply({"schemas": store._engine.schemas(_checked(space))})


@router.post("/schemas", response_model=replies.Revision)
def register_schema(store: Store, body: bodies.SchemaRequest, space: str | None = None) -> Response:
    """Logs a schema: with `*:admin` for the whole store, and otherwise for `space`."""
    name, definition = check_name(body.name, "The schema's name"), to_json_schema(body.definition)
    return reply({"revision": store._engine.register_schema(name, definition, body.replace, _checked(space))})


def _checked(space: str | None) -> str | None:
    return None if space is None else check_space(space)


@router.get("/export", response_model=replies.ExportPage)
def export_events(store: SpaceStore, space: Space, after: Annotated[int, Query(ge=0, le=MAX_INTEGER)] = 0) -> Response:
    """A page of the events past a position, with all that `import_events` needs."""
    return reply({"events": store._engine.dump(space, after)})


@router.post("/import", response_model=replies.Count)
def import_events(store: SpaceStore, space: Space, body: bodies.ImportRequest) -> Response:
    """Appends exported events, and then read records, as they were. Counts those that were new."""
    reads = [Reading.from_dict(read.model_dump()) for read in body.reads]
    added = store._engine.restore(space, body.events)
    return reply({"count": added + (store._engine.restore_reads(space, reads) if reads else 0)})


@router.post("/sweep", response_model=replies.Count)
def sweep(store: SpaceStore) -> Response:
    """Logs an `expire` event for each memory whose time has passed. A server also does so by itself."""
    return reply({"count": store.sweep()})


@router.post("/reindex", response_model=replies.Count)
def reindex(store: SpaceStore, rebuild: bool = False) -> Response:
    """Does now the indexing that is due, or with `rebuild` all of it again. Counts the searchable memories."""
    return reply({"count": store.reindex(rebuild=rebuild)})


@router.get("/health", response_model=replies.Health)
def get_health(store: Store, space: str | None = None) -> Response:
    """The state of the log, the backend and the embedder. Only `*:admin` gets names and details."""
    return reply((store if space is None else store.space(space)).health())
