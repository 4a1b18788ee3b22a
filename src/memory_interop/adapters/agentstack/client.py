"""The caller's side: a platform, which holds a token with admin on its users' spaces."""

import asyncio
from typing import Any

from agentstack_sdk.a2a.extensions.base import BaseExtensionClient
from agentstack_sdk.util.pydantic import REVEAL_SECRETS

from ...model.times import Duration
from .spec import MemoryDemand, MemoryExtensionMetadata, MemoryExtensionSpec, MemoryFulfillment


class MemoryExtensionClient(BaseExtensionClient[MemoryExtensionSpec, None]):  # type: ignore[no-untyped-call]
    """It keeps nothing: the demands and the user's decisions are in the store."""

    async def fulfillment_metadata(
        self,
        access: Any,
        *,
        api_base: str,
        space: str,
        session_id: str,
        agent_id: str,
        ttl: Duration = 3600,
        ask_again: bool = False,
    ) -> dict[str, Any]:
        """Returns the metadata for a message: a token for each demand. A new or expired demand is put to the user.

        Args:
            access: An `Access` on the server at `api_base`, whose token has admin on `space`.
            session_id: The conversation, which the token reaches even with no grant.
            agent_id: The name under which the user is asked.
            ttl: How long the tokens last.
            ask_again: Also asks for a demand that the user has denied or revoked.
        """

        def fulfil(wanted: MemoryDemand) -> MemoryFulfillment:
            # Any token in the space can ask under this agent's name, and the user's answer was to that asker.
            caller = access.own_token()
            own = (
                demand for demand in reversed(access.demands(space)) if demand.asked_by == (caller.subject or caller.id)
            )
            demand = next((demand for demand in own if _is_same(demand, agent_id, wanted)), None)
            if demand is None or demand.status == "expired" or (ask_again and demand.status in ("denied", "revoked")):
                demand = access.demand(space, agent_id=agent_id, **wanted.model_dump())
            granted = {}
            if demand.status == "granted":
                token = access.collect(demand.id, session_id=session_id, ttl=ttl)
                granted = {"rights": demand.granted.rights, "kinds": demand.granted.kinds}
            else:
                token = access.conversation_token(space, session_id, subject=agent_id, ttl=ttl)
            return MemoryFulfillment(
                api_base=api_base,
                api_key=token.secret,
                space=space,
                session_id=session_id,
                demand_id=demand.id,
                status=demand.status,
                expires_at=token.expires_at,
                **granted,
            )

        demands = self.spec.params.memory_demands
        fulfillments = {name: await asyncio.to_thread(fulfil, wanted) for name, wanted in demands.items()}
        metadata = MemoryExtensionMetadata(memory_fulfillments=fulfillments)
        return {self.spec.URI: metadata.model_dump(mode="json", context={REVEAL_SECRETS: True})}


def _is_same(demand: Any, agent_id: str, wanted: MemoryDemand) -> bool:
    """Consent to one purpose and set of terms is not consent to another."""
    asked = demand.asked
    return (
        (demand.agent_id, demand.purpose) == (agent_id, wanted.purpose)
        and (set(asked.rights), set(asked.kinds or ())) == (set(wanted.rights), set(wanted.kinds or ()))
        and abs(asked.duration - wanted.duration) < 0.001
    )
