"""Short forms for `curl`: one write or one memory to a route. The clients commit through /batch."""

from typing import Annotated, Any, Literal

from fastapi import Body, Query, Response

from ...adapters.common import revisions
from ...model.errors import NotFound
from ...model.json_form import plain
from ...model.results import Memory, Page
from ...model.times import position_or_time
from ...requests.arguments import LARGEST_PAGE, PAGE
from ...requests.writes import AddMessages, Delete, Put, Touch
from ..bodies import Kind, Origin, Retried, stamped_by, with_key
from ..dependencies import AsOf, Key, SpaceStore, reply
from ..shapes import answer_shape, body_shape, input_field, shape_of
from . import make_router

router = make_router("Memories")


_MEMORY, _DELETED = shape_of(Memory), answer_shape("Deleted", deleted=bool)
_IN_A_BATCH = ("id", "import_id", "import_ids", "fingerprint")
_VERSIONED = ("value", "text", "expected_version")


def _body(name: str, kind: Any, but: Any = ("import_ids",), **own: Any) -> Any:
    return Annotated[body_shape(name, kind, Retried, Origin, but=but, **own), Body()]


PutBody: Any = _body("PutRequest", Put, _IN_A_BATCH, agent_id=str, key=str)
RememberBody: Any = _body(
    "RememberRequest",
    Put,
    (*_IN_A_BATCH, *_VERSIONED, "key", "on_conflict"),
    text=str,
    agent_id=input_field(str, "default"),
)
CorrectBody: Any = _body("CorrectRequest", Put, {*Put.fields, *_IN_A_BATCH} - {*_VERSIONED, "actor", "idempotency_key"})
MessagesBody: Any = _body(
    "MessagesRequest", AddMessages, mode=input_field(Literal["transcript", "append"], "transcript")
)
DeleteBody: Any = _body("DeleteRequest", Delete)
TouchBody: Any = _body("TouchRequest", Touch)
ForgetBody: Any = Annotated[body_shape("ForgetRequest", Origin, but=["import_ids"], id=str), Body()]


@router.post("/memories", response_model=_MEMORY)
def put(store: SpaceStore, body: PutBody, key: Key = None) -> Response:
    """Writes a new version. It keeps the previous `context`, `kind`, `schema` and `derived_from` unless given."""
    return reply(stamped_by(store, body).put(**with_key(body, key)).to_dict())


@router.post("/remember", response_model=_MEMORY)
def remember(store: SpaceStore, body: RememberBody, key: Key = None) -> Response:
    """Stores a fact under a new key. If the agent has that exact text, it renews that memory instead."""
    return reply(stamped_by(store, body).remember(**with_key(body, key)).to_dict())


@router.patch("/memories/{id}", response_model=_MEMORY)
def correct(store: SpaceStore, id: str, body: CorrectBody, key: Key = None) -> Response:
    """Replaces a live memory's value, and keeps its context and expiry. A memory with its own `text` needs one."""
    return reply(stamped_by(store, body).correct(id, **with_key(body, key)).to_dict())


@router.post("/messages", response_model=answer_shape("Memories", memories=list[Memory]))
def add_messages(store: SpaceStore, body: MessagesBody, key: Key = None) -> Response:
    """Stores the messages that the session does not have yet, and returns those."""
    return reply({"memories": plain(stamped_by(store, body).add_messages(**with_key(body, key)))})


@router.post("/delete", response_model=_DELETED)
def delete(store: SpaceStore, body: DeleteBody, key: Key = None) -> Response:
    """Makes a memory absent, and leaves its history. `deleted` is false if it was absent already."""
    return reply({"deleted": stamped_by(store, body).delete(**with_key(body, key))})


@router.delete("/memories/{id}", response_model=_DELETED)
def delete_by_id(store: SpaceStore, id: str, expected_version: int | None = None, key: Key = None) -> Response:
    """Makes a memory absent, and leaves its history."""
    return reply({"deleted": store.delete(id=id, expected_version=expected_version, idempotency_key=key)})


@router.post("/touch", response_model=_MEMORY)
def touch(store: SpaceStore, body: TouchBody, key: Key = None) -> Response:
    """Sets a live memory's expiry: `ttl` seconds from now, or never if that is null. It takes no version."""
    store, given = stamped_by(store, body), with_key(body, key)
    key = given.pop("idempotency_key", None)
    for memory in store.commit([Touch(**given)], key)[0]:
        return reply(memory.to_dict())
    raise NotFound("What this idempotency key first touched has been erased.")


@router.post("/forget", response_model=answer_shape("ForgetAnswer", messages=list[str], kept=list[str]))
def forget(store: SpaceStore, body: ForgetBody) -> Response:
    """What a model's `forget_memory` does: deletes a memory, and the `messages` that it came from or that repeat it.

    `kept` has the ids of new facts, for the other lasting things that those messages said.
    """
    store.commit([])  # so that a token that may not write learns nothing of the memory
    gone = revisions.forget(stamped_by(store, body), revisions.changeable(store, body["id"]))
    return reply({"messages": [each.id for each in gone.messages], "kept": [each.id for each in gone.kept]})


@router.get("/memories/{id}", response_model=_MEMORY)
def get_by_id(store: SpaceStore, id: str, as_of: AsOf = None) -> Response:
    """The current version of a memory."""
    if (memory := store.get(id=id, as_of=position_or_time(as_of))) is None:
        raise NotFound("The space has no live memory with that id. Check the space, and the history.")
    return reply(memory.to_dict())


@router.get("/memories", response_model=shape_of(Page))
def list_memories(
    store: SpaceStore,
    agent_id: Annotated[list[str] | None, Query()] = None,
    kind: Annotated[list[Kind] | None, Query()] = None,
    as_of: AsOf = None,
    order_by: Literal["created", "-created", "updated", "-updated"] = "created",
    limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = PAGE,
    cursor: str | None = None,
) -> Response:
    """A page of memories. `query` also filters, and orders by key."""
    at = position_or_time(as_of)
    page = store.query(agent_ids=agent_id, kinds=kind, as_of=at, order_by=order_by, limit=limit, cursor=cursor)
    return reply(page.to_dict())
