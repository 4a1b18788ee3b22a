"""kagent's memory routes, as its 0.9 and 0.10 clients call them. The rules are in `server.kagent`."""

import os
from typing import Annotated, Any, NotRequired

from fastapi import FastAPI, Query, Request, Response
from pydantic import BaseModel, Field

from ...adapters.common.spaces import USER_SPACE, SpaceTemplate
from ...model.readable import readable_text
from ...model.results import Memory
from ...model.times import to_iso
from ..dependencies import reply, service_of, store_of
from ..kagent import KagentItem, KagentMemory, KagentRequest, own_spelling
from ..shapes import Time, answer_shape
from ..showing import readable_context
from . import make_router

router = make_router("kagent", prefix="/api/memories")

_DEFAULT_LIMIT = 5
_SHOWN = {"id": str, "content": str, "created_at": Time}
_Hit: Any = answer_shape("KagentHit", **_SHOWN, score=float, metadata=dict[str, Any])
_Listed: Any = answer_shape("KagentListed", **_SHOWN, access_count=int, expires_at=NotRequired[Time | None])

Name = Annotated[str, Query(min_length=1, examples=["alice"])]


class KagentBatch(BaseModel):
    items: list[KagentItem] = Field(min_length=1, max_length=50)


class KagentSearch(KagentRequest):
    limit: int = _DEFAULT_LIMIT
    min_score: float = 0


def mount(app: FastAPI) -> None:
    template = os.environ.get("MEMORY_INTEROP_KAGENT_SPACE") or USER_SPACE
    app.state.kagent_spaces = SpaceTemplate(template, ("user_id", "agent_name"))


def _memory(request: Request, agent_name: str, user_id: str) -> KagentMemory:
    space = request.app.state.kagent_spaces.name(user_id=user_id, agent_name=own_spelling(agent_name))
    service, store = service_of(request), store_of(request, space)
    return KagentMemory(store, agent_name, service.store.space(space), service.tokens.engine.embedder_name)


@router.post("/sessions", status_code=201, response_model=answer_shape("KagentAdded", id=str))
def add_kagent_memory(request: Request, item: KagentItem) -> Response:
    """Stores a text with the caller's vector. A text that the agent already has is kept once."""
    [memory] = _memory(request, item.agent_name, item.user_id).add([item])
    return reply({"id": memory.id}, 201)


@router.post("/sessions/batch", status_code=201, response_model=answer_shape("KagentCount", count=int))
def add_kagent_memories(request: Request, batch: KagentBatch) -> Response:
    """The items of one agent and user commit together."""
    for owner in dict.fromkeys((item.agent_name, item.user_id) for item in batch.items):
        _memory(request, *owner).add([item for item in batch.items if (item.agent_name, item.user_id) == owner])
    return reply({"count": len(batch.items)}, 201)


@router.post("/search", response_model=list[_Hit])
def search_kagent_memories(request: Request, search: KagentSearch) -> Response:
    """The agent's memories by cosine, and if the server has the same embedder, those of the user's other agents."""
    limit = search.limit if search.limit > 0 else _DEFAULT_LIMIT
    hits = _memory(request, search.agent_name, search.user_id).search(search.vector, limit, search.min_score)
    return reply([_shown(hit) | {"score": hit.score, "metadata": readable_context(hit)} for hit in hits])


@router.get("", response_model=list[_Listed])
def list_kagent_memories(request: Request, agent_name: Name, user_id: Name) -> Response:
    """The agent's own memories, the most recalled first."""
    ranked = _memory(request, agent_name, user_id).ranked()
    return reply([_shown(memory) | _expiry(memory) | {"access_count": count} for memory, count in ranked])


@router.delete("", response_model=answer_shape("KagentDeleted", status=str, pending=list[str]))
def erase_kagent_memories(request: Request, agent_name: Name, user_id: Name) -> Response:
    """Erases the agent's own memories, with their history. `pending` names each place where a copy may remain."""
    return reply({"status": "deleted", "pending": list(_memory(request, agent_name, user_id).erase().pending)})


def _expiry(memory: Memory) -> dict[str, Any]:
    return {"expires_at": to_iso(memory.expires_at)} if memory.expires_at else {}


def _shown(memory: Memory) -> dict[str, Any]:
    return {"id": memory.id, "content": readable_text(memory), "created_at": to_iso(memory.created_at)}
