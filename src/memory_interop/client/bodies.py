"""Checked requests as the JSON that a server takes. It checks them again, and arrives at the same."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ..model.blocks import Block
from ..model.messages import Message
from ..model.reads import Erasure, Search, Selection
from ..model.records import Address
from ..model.times import SECOND, to_datetime, to_iso
from ..model.writes import Delete, Put, Reinstate, Stamp, Touch, Write

Json = dict[str, Any]


def time_of(micros: int | None) -> str | None:
    return None if micros is None else to_iso(to_datetime(micros))


def moment_of(as_of: int | datetime | None) -> int | str | None:
    return to_iso(as_of) if isinstance(as_of, datetime) else as_of


def address_of(address: Address | tuple[str, str | None]) -> Json:
    return {"id": address} if isinstance(address, str) else {"agent_id": address[0], "key": address[1]}


def origin_of(stamp: Stamp) -> Json:
    ids = list(stamp.import_ids) or None
    return given(source_framework=stamp.source_framework, actor=stamp.actor, run_id=stamp.run_id, import_ids=ids)


def given(**fields: Any) -> Json:
    """Without what is unset, which keeps a client working with a server that is older."""
    return {name: item for name, item in fields.items() if item is not None}


def selection_of(selection: Selection) -> Json:
    return given(
        filter=selection.filter and selection.filter.spec,
        agent_ids=selection.agent_ids,
        kinds=selection.kinds,
        as_of=moment_of(selection.as_of),
    )


def search_of(request: Search) -> Json:
    plain = ("query", "vector", "vector_model", "top_k", "min_score", "rerank", "explain", "with_vector", "tool_output")
    options = given(valid_at=time_of(request.valid_at), **{name: getattr(request, name) for name in plain})
    return selection_of(request.selection) | options


def block_of(searches: Mapping[str, Search], block: Block) -> Json:
    """What a block and a profile are both asked with."""
    first, *others = searches
    options = given(max_tokens=block.max_tokens, exclude_session=block.exclude_session, also_read=others)
    return selection_of(searches[first].selection) | options


def erasure_of(erasure: Erasure) -> Json:
    address = address_of(erasure.address) if erasure.address else {}
    chosen = given(**address, ids=erasure.ids, filter=erasure.filter and erasure.filter.spec)
    options = given(dry_run=erasure.dry_run, keep_derived=erasure.keep_derived or None)
    return (chosen or {"user" if erasure.user else "everything": True}) | options


def write_of(write: Write) -> Json:
    if isinstance(write, Put):
        return {"operation": "put", "value": write.value, **address_of(write.address), **_options_of(write)}
    if isinstance(write, Delete):
        own = given(operation="delete", expected_version=write.expected_version, **address_of(write.address))
    elif isinstance(write, Touch):
        own = {"operation": "touch", "ttl": _seconds(write.ttl), **address_of(write.address)}
    elif isinstance(write, Reinstate):
        times = given(valid_from=time_of(write.valid_from), expires_at=time_of(write.expires_at))
        own = {"operation": "reinstate", "id": write.id, "source": write.source, "seen": write.seen, **times}
    else:
        own = given(
            operation="add_messages",
            messages=list(map(_message_of, write.messages)),
            session_id=write.session_id,
            agent_id=write.agent_id,
            mode=write.mode,
            context=write.context,
            ttl=_seconds(write.ttl),
        )
    return own | given(actor=write.actor)


def _options_of(put: Put) -> Json:
    plain = ("context", "schema", "kind", "text", "vector", "vector_model", "expected_version", "on_conflict")
    sources = put.derived_from
    return given(
        **{name: getattr(put, name) for name in (*plain, "actor", "import_id", "idempotency_key")},
        ttl=_seconds(put.ttl),
        expires_at=time_of(put.expires_at),
        valid_from=time_of(put.valid_from),
        derived_from=None if sources is None else [given(id=id, version=version) for id, version in sources],
        fingerprint=put.asked,
    )


def _message_of(message: Message) -> Json:
    optional = given(name=message.name, id=message.id, timestamp=time_of(message.timestamp))
    return {**message.extra, "role": message.role, "content": message.content, **optional}


def _seconds(micros: int | None) -> float | None:
    return None if micros is None else micros / SECOND
