"""What request bodies share. Only types are checked here: the requests apply the rules and limits."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from ..model.checks import KINDS, Rule, check_name, check_names
from ..model.errors import InvalidInput
from ..requests.arguments import MOST_ALSO_READ, Name
from ..requests.base import Arguments, Stamp
from ..requests.writes import IdempotencyKey
from ..store.stores import MemoryStore

Kind = Literal[KINDS]  # type: ignore[valid-type]
_MOST = {"max_length": MOST_ALSO_READ}
_ImportIds = Annotated[Sequence[str], Rule(check_names, "Identify the imported file.", limits={"max_length": 8})]
_Spaces = Annotated[Sequence[str], Rule(check_names, "Further spaces, each scored alone.", limits=_MOST)]


class Origin(Arguments):
    """Where a change comes from."""

    source_framework: Name | None = None
    run_id: Name | None = None
    actor: Annotated[str, Rule(check_name, "By default the agent. The token's subject is put in front.")] | None = None
    import_ids: _ImportIds | None = None


class Reader(Arguments):
    acting_as: Annotated[str, Rule(check_name, "Record that this agent was shown the result.")] | None = None
    run_id: Name | None = None


class AlsoRead(Arguments):
    also_read: _Spaces | None = None


class Retried(Arguments):
    idempotency_key: IdempotencyKey | None = None


def stamped_by(store: MemoryStore, body: dict[str, Any]) -> MemoryStore:
    """Takes the fields of `Origin` out of `body`."""
    origin = Origin(**{name: body.pop(name) for name in Origin.fields if name in body})
    return store.view(scope=store.scope._replace(stamp=Stamp(**vars(origin))))


def read_by(store: MemoryStore, body: dict[str, Any]) -> MemoryStore:
    """Takes the fields of `Reader` and `AlsoRead` out of `body`."""
    if also_read := body.pop("also_read", None):
        store = store.space(store.require_space(), also_read)
    agent_id, run_id = body.pop("acting_as", None), body.pop("run_id", None)
    return store if agent_id is None else store.acting_as(agent_id, run_id)


def with_key(body: Mapping[str, Any], header: str | None) -> dict[str, Any]:
    """With the `Idempotency-Key` header as a field."""
    if header is not None and body.get("idempotency_key") not in (None, header):
        raise InvalidInput("The header and the body give different idempotency keys. Send one.")
    return {**body} if header is None else {**body, "idempotency_key": header}
