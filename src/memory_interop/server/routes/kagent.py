"""kagent's memory routes, as its 0.9 and 0.10 clients call them. The rules are in `adapters._kagent`."""

import os
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from pydantic import BaseModel, Field

from ...adapters.common.spaces import USER_SPACE, SpaceTemplate
from ...model.readable import readable_text
from ...model.results import Memory
from ...model.times import to_iso
from ..dependencies import reply, service_of, store_of
from ..kagent import KagentMemory, own_spelling
from ..shapes import Time
from ..showing import readable_context
from . import make_router

router = make_router("kagent", prefix="/api/memories")

_WIDTH = 768
_DEFAULT_LIMIT = 5

Name = Annotated[str, Query(min_length=1, examples=["alice"])]


class _KagentRequest(BaseModel):
    """Unknown fields are ignored, as kagent's own server does."""

    agent_name: str = Field(min_length=1)
    user_id: str = Field(min_length=1, examples=["alice"])
    vector: list[float] = Field(min_length=_WIDTH, max_length=_WIDTH)


class KagentItem(_KagentRequest):
    content: str = Field(min_length=1)
    metadata: dict[str, Any] | None = None
    ttl_days: int = Field(0, description="0 means 15.")


class KagentBatch(BaseModel):
    items: list[KagentItem] = Field(min_length=1, max_length=50)


class KagentSearch(_KagentRequest):
    limit: int = _DEFAULT_LIMIT
    min_score: float = 0


class KagentAdded(BaseModel):
    id: str


class KagentCount(BaseModel):
    count: int


class KagentHit(BaseModel):
    id: str
    content: str
    score: float = Field(description="The cosine.")
    metadata: dict[str, Any]
    created_at: Time


class KagentListed(BaseModel):
    id: str
    content: str
    access_count: int
    created_at: Time
    expires_at: Time | None = None


class KagentDeleted(BaseModel):
    status: str
    pending: list[str] = Field(description="Each place where a copy may remain.")


def mount(app: FastAPI) -> None:
    template = os.environ.get("MEMORY_INTEROP_KAGENT_SPACE") or USER_SPACE
    app.state.kagent_spaces = SpaceTemplate(template, ("user_id", "agent_name"))


class _Memories:
    def __init__(self, request: Request) -> None:
        self._request = request

    def of(self, agent_name: str, user_id: str) -> KagentMemory:
        space = self._request.app.state.kagent_spaces.name(user_id=user_id, agent_name=own_spelling(agent_name))
        service, store = service_of(self._request), store_of(self._request, space)
        return KagentMemory(store, agent_name, service.store.space(space), service.tokens.engine.embedder_name)


Memories = Annotated[_Memories, Depends()]


@router.post("/sessions", status_code=201, response_model=KagentAdded)
def add_kagent_memory(memories: Memories, item: KagentItem) -> Response:
    """Stores a text with the caller's vector. A text that the agent already has is kept once."""
    [memory] = memories.of(item.agent_name, item.user_id).add([item])
    return reply({"id": memory.id}, 201)


@router.post("/sessions/batch", status_code=201, response_model=KagentCount)
def add_kagent_memories(memories: Memories, batch: KagentBatch) -> Response:
    """The items of one agent and user commit together."""
    for owner in dict.fromkeys((item.agent_name, item.user_id) for item in batch.items):
        memories.of(*owner).add([item for item in batch.items if (item.agent_name, item.user_id) == owner])
    return reply({"count": len(batch.items)}, 201)


@router.post("/search", response_model=list[KagentHit])
def search_kagent_memories(memories: Memories, search: KagentSearch) -> Response:
    """The agent's own memories, and if the server has the same embedder, those of the user's other agents."""
    limit = search.limit if search.limit > 0 else _DEFAULT_LIMIT
    hits = memories.of(search.agent_name, search.user_id).search(search.vector, limit, search.min_score)
    return reply([_shown(hit) | {"score": hit.score, "metadata": readable_context(hit)} for hit in hits])


@router.get("", response_model=list[KagentListed])
def list_kagent_memories(memories: Memories, agent_name: Name, user_id: Name) -> Response:
    """The agent's own memories, the most recalled first."""
    return reply(
        [
            _shown(m) | {"access_count": count} | ({"expires_at": to_iso(m.expires_at)} if m.expires_at else {})
            for m, count in memories.of(agent_name, user_id).ranked()
        ]
    )


@router.delete("", response_model=KagentDeleted)
def erase_kagent_memories(memories: Memories, agent_name: Name, user_id: Name) -> Response:
    """Erases the agent's own memories, with their history."""
    return reply({"status": "deleted", "pending": list(memories.of(agent_name, user_id).erase().pending)})


def _shown(memory: Memory) -> dict[str, Any]:
    return {"id": memory.id, "content": readable_text(memory), "created_at": to_iso(memory.created_at)}
