"""What the console asks in order to show conversations and prompts. None of it is in the API, or records a read."""

from typing import Annotated, Any, cast

from fastapi import Body, Query, Request, Response

from ...context.blocks import CountedBlock
from ...model.checks import MAX_INTEGER
from ...model.records import created_position
from ...model.results import PromptBlock
from ...requests.reads import Profile, Recall
from ...store.stores import MemoryStore
from ..console.conversations import Conversations
from ..console.previews import preview
from ..console.sightings import shown_before
from ..dependencies import SpaceStore, reply, service_of
from . import make_router

router = make_router("Reading")

Whole = Annotated[int | None, Query(ge=0, le=MAX_INTEGER)]
Limit = Annotated[int, Query(ge=1, le=200)]
_ROW = 200  # characters


@router.get("/conversations", include_in_schema=False)
def list_conversations(
    request: Request, store: SpaceStore, as_of: Whole = None, containing: str = "", offset: Whole = 0, limit: Limit = 50
) -> Response:
    """A page of the sessions that have messages, the latest first."""
    conversations = _conversations(request, store, as_of)
    return reply(conversations.listed(containing, offset or 0, limit))


@router.get("/conversation", include_in_schema=False)
def get_conversation(
    request: Request,
    store: SpaceStore,
    session: str = "",
    as_of: Whole = None,
    start: Whole = None,
    around: str = "",
    limit: Limit = 100,
) -> Response:
    """A session's messages: from the index `start`, or else around the memory with that id, or else the first."""
    conversations = _conversations(request, store, as_of)
    return reply(conversations.excerpt(session, start, created_position(around), limit))


@router.get("/shown", include_in_schema=False)
def get_shown(request: Request, store: SpaceStore, memory: str = "", limit: Limit = 10) -> Response:
    """What the writer of a memory had been shown."""
    return reply(shown_before(store, _conversations(request, store, None), memory, limit))


@router.post("/prompt", include_in_schema=False)
def get_prompt(
    store: SpaceStore,
    prompt: Annotated[str, Body()] = "",
    max_tokens: Annotated[int, Body()] = Recall.max_tokens,
    profile_tokens: Annotated[int, Body()] = Profile.max_tokens,
    as_of: Whole = None,
) -> Response:
    """The profile, and the block if there is a prompt, each with its tokens."""
    profile = store.profile(profile_tokens, as_of=as_of)
    block = _counted(store.prompt_block(prompt, max_tokens=max_tokens, as_of=as_of)) if prompt else None
    return reply({"profile": _counted(profile), "block": block})


def _conversations(request: Request, store: MemoryStore, as_of: int | None) -> Conversations:
    service = service_of(request)
    return Conversations(service.tokens.engine.log, service.catalog, store, request.auth, as_of)


def _counted(block: PromptBlock) -> dict[str, Any]:
    tokens, memories = cast(CountedBlock, block).tokens, [preview(memory, _ROW) for memory in block.memories]
    return {"text": block.text, "tokens": tokens, "degraded": block.degraded, "memories": memories}
