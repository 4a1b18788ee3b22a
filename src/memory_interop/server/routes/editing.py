"""What the console asks in order to correct and restore memories. None of it is in the API."""

from typing import Annotated

from fastapi import Query, Response

from ...model.checks import MAX_INTEGER
from ...model.errors import NotFound
from ...model.texts import default_text
from ...requests.reads import GetVersions
from ..dependencies import SpaceStore, reply
from . import make_router

router = make_router("Editing")


@router.get("/own-text", include_in_schema=False)
def get_own_text(store: SpaceStore, position: Annotated[int, Query(ge=1, le=MAX_INTEGER)] = 1) -> Response:
    """Whether the writer of a version chose its text, which then does not follow from its value."""
    for memory in store.run(GetVersions(positions=[position])):
        return reply({"has_own_text": memory.text != default_text(memory.value, memory.kind, memory.context)})
    raise NotFound("That version has been erased meanwhile.")
