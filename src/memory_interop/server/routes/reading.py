"""Getting, listing and searching."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool

from ...model.blocks import PromptBlock
from ...model.checks import MAX_INTEGER, MAX_QUERY_BYTES, check_text
from ...model.errors import InvalidInput, NotFound
from ...model.readable import is_tool_output, readable_text, readable_value, speaker_of
from ...model.results import Memory, Page
from ...model.times import position_or_time
from ...model.writes import check_address
from ...store.sync import MemoryStore
from .. import bodies, replies
from ..dependencies import AsOf, Limit, Space, SpaceStore, reply, service_of, store_of
from . import make_router

router = make_router("Reading")

_NOT_OPTIONS = ("acting_as", "run_id", "also_read", "readable")


@router.post("/get", response_model=replies.Found)
async def get(request: Request, space: Space, body: bodies.GetRequest) -> Response:
    """The current version of a memory, or null."""
    read = partial(_as_reader(store_of(request, space), body).get, **body.given(but=_NOT_OPTIONS))
    is_slow = body.with_vector or body.valid_at or body.acting_as
    memory = await (run_in_threadpool(read) if is_slow else service_of(request).look_up(read))
    return reply({"memory": memory and memory.to_dict()})


@router.get("/memories/{id}", response_model=replies.Memory)
def get_by_id(store: SpaceStore, id: str, as_of: AsOf = None) -> Response:
    """The current version of a memory."""
    if (memory := store.get(id=id, as_of=position_or_time(as_of))) is None:
        raise NotFound("The space has no live memory with that id. Check the space, and the history.")
    return reply(memory.to_dict())


@router.get("/memories", response_model=replies.MemoryPage)
def list_memories(
    store: SpaceStore,
    agent_id: Annotated[list[str] | None, Query()] = None,
    kind: Annotated[list[bodies.Kind] | None, Query()] = None,
    as_of: AsOf = None,
    order_by: Literal["created", "-created", "updated", "-updated"] = "created",
    limit: Limit = bodies.PAGE,
    cursor: str | None = None,
) -> Response:
    """A page of memories. `query` also filters, and orders by key."""
    at = position_or_time(as_of)
    return _page(store.query(agent_ids=agent_id, kinds=kind, as_of=at, order_by=order_by, limit=limit, cursor=cursor))


@router.post("/query", response_model=replies.MemoryPage)
def query(store: SpaceStore, body: bodies.QueryRequest) -> Response:
    """A page of the memories that fit a filter. Its cursor continues in the same order, at the same moment."""
    return _page(_as_reader(store, body).query(**body.given(but=_NOT_OPTIONS)), body.readable)


@router.post("/count", response_model=replies.Count)
def count(store: SpaceStore, body: bodies.CountRequest) -> Response:
    """How many memories `query` would list."""
    return reply({"count": store.count(**body.given())})


@router.post("/search", response_model=replies.Hits)
def search(request: Request, space: Space, body: bodies.SearchRequest) -> Response:
    """The best matches by meaning and by keywords, best first."""
    store = _as_reader(store_of(request).space(space, body.also_read), body)
    hits = store.search(**body.given(but=_NOT_OPTIONS))
    found = [_for_a_model(hit) if body.readable else hit.to_dict() for hit in hits]
    return reply({"hits": found, "degraded": hits.degraded, "positions": hits.positions})


@router.post("/prompt-block", response_model=replies.PromptBlock)
def prompt_block(request: Request, space: Space, body: bodies.PromptBlockRequest) -> Response:
    """Relevant memories as text to append after a conversation's history. With no query, the newest."""
    store = _as_reader(store_of(request).space(space, body.also_read), body)
    options = {name: item for name, item in body.given(but=_NOT_OPTIONS).items() if item is not None}
    return _block(store.prompt_block(**options))


@router.post("/profile", response_model=replies.PromptBlock)
def profile(request: Request, space: Space, body: bodies.ProfileRequest) -> Response:
    """The lasting things that the user has said, and saved facts, as text for the start of a conversation."""
    store = _as_reader(store_of(request).space(space, body.also_read), body)
    return _block(store.profile(**body.given(but=_NOT_OPTIONS)))


@router.post("/similarities", response_model=replies.Similarities)
def get_similarities(store: SpaceStore, space: Space, body: bodies.SimilaritiesRequest) -> Response:
    """How alike the server's embedder finds each text and the query."""
    query, texts = check_text(body.query, "The query", MAX_QUERY_BYTES), [check_text(t, "A text") for t in body.texts]
    return reply({"cosines": store._engine.similarities(space, query, texts)})


@router.post("/history", response_model=replies.History)
def history(store: SpaceStore, space: Space, body: bodies.HistoryRequest) -> Response:
    """A page of a memory's events, oldest first."""
    after = position_or_time(body.cursor) or 0
    if not isinstance(after, int):
        raise InvalidInput("The cursor is not from a history. Pass a page's cursor unchanged.")
    address = check_address(body.agent_id, body.key, body.id)
    events, last = store._engine.history_page(space, address, min(after, MAX_INTEGER), body.limit)
    return reply({"events": [event.to_dict() for event in events], "cursor": last and str(last)})


@router.post("/versions", response_model=replies.Memories)
def get_versions(store: SpaceStore, space: Space, body: bodies.VersionsRequest) -> Response:
    """The versions that were written at these positions, current or not. Erased ones are left out."""
    return reply({"memories": [memory.to_dict() for memory in store._engine.versions(space, body.positions)]})


def _as_reader(store: MemoryStore, reader: bodies.Reader) -> MemoryStore:
    return store if reader.acting_as is None else store.acting_as(reader.acting_as, reader.run_id)


def _block(block: PromptBlock) -> Response:
    memories = list(map(_for_a_model, block.memories))
    return reply({"text": str(block), "memories": memories, "degraded": block.degraded, "positions": block.positions})


def _for_a_model(memory: Memory) -> dict[str, Any]:
    return memory.to_dict() | {
        "readable": readable_text(memory),
        "readable_value": readable_value(memory),
        "speaker": speaker_of(memory),
        "is_tool_output": is_tool_output(memory.value, memory.context),
    }


def _page(page: Page, readable: bool = False) -> Response:
    memories = [_for_a_model(memory) if readable else memory.to_dict() for memory in page]
    return reply({"memories": memories, "cursor": page.cursor})
