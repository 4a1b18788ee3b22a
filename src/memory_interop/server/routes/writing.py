"""Storing, changing and erasing."""

from typing import Annotated, Any

from fastapi import Header, Response

from ...adapters.common import revisions
from ...model import checks
from ...model.errors import InvalidInput, NotFound
from ...model.messages import check_messages
from ...model.results import ErasureReceipt
from ...model.times import check_ttl, optional_micros
from ...model.writes import AddMessages, Delete, Reinstate, Stamp, Touch, Write, check_address, check_expected, make_put
from ...store.sync import MemoryStore
from .. import bodies, replies
from ..dependencies import SpaceStore, reply
from . import make_router

router = make_router("Writing")

Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="A retry with the same key and content gets the first result."),
]

_ORIGIN = tuple(bodies.Origin.model_fields)


@router.post("/memories", response_model=replies.Memory)
def put(store: SpaceStore, body: bodies.PutRequest, key: Key = None) -> Response:
    """Writes a new version. It keeps the previous `context`, `kind`, `schema` and `derived_from` unless given."""
    return reply(_stamped(store, body).put(**_arguments(body, key)).to_dict())


@router.post("/remember", response_model=replies.Memory)
def remember(store: SpaceStore, body: bodies.RememberRequest, key: Key = None) -> Response:
    """Stores a fact under a new key. If the agent has that exact text, it renews that memory instead."""
    return reply(_stamped(store, body).remember(**_arguments(body, key)).to_dict())


@router.patch("/memories/{id}", response_model=replies.Memory)
def correct(store: SpaceStore, id: str, body: bodies.CorrectRequest, key: Key = None) -> Response:
    """Replaces a live memory's value, and keeps its context and expiry."""
    return reply(_stamped(store, body).correct(id, **_arguments(body, key)).to_dict())


@router.post("/messages", response_model=replies.Memories)
def add_messages(store: SpaceStore, body: bodies.MessagesRequest, key: Key = None) -> Response:
    """Stores the messages that the session does not have yet, and returns those."""
    arguments = _arguments(body, key)
    arguments["messages"] = [message.given() for message in body.messages]
    return reply({"memories": [memory.to_dict() for memory in _stamped(store, body).add_messages(**arguments)]})


@router.post("/delete", response_model=replies.Deleted)
def delete(store: SpaceStore, body: bodies.DeleteRequest, key: Key = None) -> Response:
    """Makes a memory absent, and leaves its history."""
    return reply({"deleted": _stamped(store, body).delete(**_arguments(body, key))})


@router.delete("/memories/{id}", response_model=replies.Deleted)
def delete_by_id(store: SpaceStore, id: str, expected_version: int | None = None, key: Key = None) -> Response:
    """Makes a memory absent, and leaves its history."""
    return reply({"deleted": store.delete(id=id, expected_version=expected_version, idempotency_key=key)})


@router.post("/forget", response_model=replies.Forgotten)
def forget(store: SpaceStore, body: bodies.ForgetRequest) -> Response:
    """What a model's `forget_memory` does: deletes a memory, and the messages that it came from or that repeat it."""
    store._write([])  # so that a token that may not write learns nothing of the memory
    memory = store.get(id=body.id)
    if memory is None or memory.kind == "state":
        raise NotFound("No memory that you can change has this id. Use search_memory to find the id.")
    gone = revisions.forget(_stamped(store, body), memory)
    return reply({"messages": [each.id for each in gone.messages], "kept": [each.id for each in gone.kept]})


@router.post("/touch", response_model=replies.Memory)
def touch(store: SpaceStore, body: bodies.TouchRequest, key: Key = None) -> Response:
    """Sets a live memory's expiry. It takes no version."""
    write = Touch(check_address(body.agent_id, body.key, body.id), check_ttl(body.ttl))
    for memory in _stamped(store, body)._write([write], _arguments(body, key)["idempotency_key"])[0]:
        return reply(memory.to_dict())
    raise NotFound("What this idempotency key first touched has been erased.")


@router.post("/batch", response_model=replies.BatchResults)
def batch(store: SpaceStore, body: bodies.BatchRequest, key: Key = None) -> Response:
    """Commits the writes together, or not at all."""
    writes = list(map(_checked, body.writes))
    results = _stamped(store, body)._write(writes, _arguments(body, key)["idempotency_key"])
    return reply({"results": [[memory.to_dict() for memory in memories] for memories in results]})


@router.post("/erasures", response_model=replies.ErasureReceipt)
def erase(store: SpaceStore, body: bodies.ErasureRequest) -> Response:
    """Removes memories for good: every version, and all that was derived from them."""
    return reply(_erase(_stamped(store, body), body).to_dict())


@router.post("/redactions", response_model=replies.ErasureReceipt)
def redact(store: SpaceStore, body: bodies.RedactionRequest) -> Response:
    """Puts `[redacted]` for a phrase wherever the space holds it, in every version and for good."""
    return reply(_stamped(store, body).redact(body.phrase, body.dry_run).to_dict())


@router.get("/holdings", response_model=replies.Holdings)
def holdings(store: SpaceStore) -> Response:
    """What erasing or exporting a user covers beside their own space."""
    return reply(store._engine.holdings(store._scope())._asdict())


def _erase(store: MemoryStore, body: bodies.ErasureRequest) -> ErasureReceipt:
    by_key = body.agent_id is not None or body.key is not None
    by_condition = body.ids is not None or body.filter is not None or body.session_id is not None
    if by_key + by_condition + body.everything + body.user != 1 or (by_key and body.dry_run):
        raise InvalidInput(
            "Name what to erase in one way: by agent_id and key, which has no dry run; "
            "by ids, filter or session_id; as everything; or as a user."
        )
    if body.keep_derived and not by_condition:
        raise InvalidInput("keep_derived goes with ids, filter or session_id. Leave it out, or name the memory's id.")
    if by_key:
        return store.erase(body.agent_id, body.key)
    if by_condition:
        return store.erase_where(
            body.filter, **body.model_dump(include={"ids", "session_id", "dry_run", "keep_derived"})
        )
    return (store.erase_user if body.user else store.erase_space)(dry_run=body.dry_run)


def _stamped(store: MemoryStore, origin: bodies.Origin) -> MemoryStore:
    names = {name: checks.optional_name(getattr(origin, name), name) for name in _ORIGIN}
    import_ids = checks.check_names(getattr(origin, "import_ids", None), "import_ids") or ()
    return store._view(_stamp=Stamp(**names, import_ids=import_ids))


def _arguments(body: bodies.Body, header_key: str | None) -> dict[str, Any]:
    arguments = body.given(but=_ORIGIN)
    if header_key is not None:
        if arguments["idempotency_key"] not in (None, header_key):
            raise InvalidInput("The header and the body give different idempotency keys. Send one.")
        arguments["idempotency_key"] = header_key
    return arguments


def _checked(write: bodies.AnyWrite) -> Write:
    if isinstance(write, bodies.PutWrite):
        remembers = write.key is None and write.id is None
        address = (
            (checks.check_name(write.agent_id, "agent_id"), None)
            if remembers
            else check_address(write.agent_id, write.key, write.id)
        )
        put = make_put(address, **write.given(but=("operation", "agent_id", "key", "id", "fingerprint")))
        put.asked = checks.optional_name(write.fingerprint, "fingerprint")
        return put
    actor = checks.optional_name(write.actor, "actor")
    if isinstance(write, bodies.DeleteWrite):
        return Delete(check_address(write.agent_id, write.key, write.id), check_expected(write.expected_version), actor)
    if isinstance(write, bodies.TouchWrite):
        return Touch(check_address(write.agent_id, write.key, write.id), check_ttl(write.ttl), actor)
    if isinstance(write, bodies.ReinstateWrite):
        return Reinstate(
            checks.check_name(write.id, "id"),
            checks.check_count(write.source, "source"),
            checks.check_count(write.seen, "seen"),
            optional_micros(write.valid_from, "valid_from"),
            optional_micros(write.expires_at, "expires_at"),
            actor,
        )
    return AddMessages(
        check_messages(message.given() for message in write.messages),
        checks.check_name(write.session_id, "session_id"),
        checks.check_name(write.agent_id, "agent_id"),
        write.mode,
        None if write.context is None else checks.check_object(write.context, "context"),
        check_ttl(write.ttl),
        actor,
    )
