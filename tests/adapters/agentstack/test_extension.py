"""The docs' agent and caller, with the real SDK and A2A client, against a real server."""

import asyncio
import re
import time
import uuid

import httpx
import pytest
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import Message, TextPart
from a2a.utils import get_message_text
from agentstack_sdk.server.app import create_app
from agentstack_sdk.util.pydantic import REDACT_SECRETS
from pydantic import ValidationError

from memory_interop import InvalidInput, MemoryStore, PermissionDenied
from memory_interop.adapters.agentstack import MemoryExtensionClient, MemoryExtensionServer, MemoryExtensionSpec
from memory_interop.server.access import Access
from tests.docs.manuals import blocks, each_version
from tests.served import served

SPEC = MemoryExtensionSpec.single_demand("To plan", rights=["write", "read"], duration=86_400)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with served(str(tmp_path_factory.mktemp("store") / "memory.db")) as (url, admin):
        yield url, admin


class User:
    """A new user of the platform, with a fact and an earlier conversation."""

    def __init__(self, url, admin):
        self.url, self.name = url, f"acme/{uuid.uuid4()}"
        self.store = MemoryStore(url, token=admin, space=self.name)
        self.access = Access(self.store)
        self.platform = self.access.create_token("acme/*:admin", subject="acme").secret
        self.store.remember("Prefers trips by train")
        self.store.add_messages([{"role": "user", "content": "Secret trips to Oslo"}], session_id="earlier")

    def fulfilled(self, spec=SPEC, *servers, change=(), **options):
        """The extension as an agent's function gets it."""
        where = {"api_base": self.url, "space": self.name, "session_id": "now", "agent_id": "planner"}
        with MemoryStore(self.url, token=self.platform) as store:
            metadata = asyncio.run(MemoryExtensionClient(spec).fulfillment_metadata(Access(store), **where | options))
        metadata[spec.URI]["memory_fulfillments"]["default"].update(change)
        return MemoryExtensionServer(spec, *servers)(message("", "now", metadata), None, None, {})


@pytest.fixture
def user(live):
    user = User(*live)
    with user.store:
        yield user


def message(text, context_id, metadata):
    parts = [TextPart(text=text)]
    return Message(role="user", parts=parts, message_id=str(uuid.uuid4()), context_id=context_id, metadata=metadata)


@each_version("docs/agentstack.md")
def test_the_agent_recalls_only_what_the_user_grants(user, page):
    exec("\n".join(blocks(page, "python")), page := {})
    app = create_app(page["server"]._agent_factory(lambda dependencies: None))

    async def ask(text, context_id, *, fulfil=True):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), timeout=60) as http:
            card = await A2ACardResolver(http, "http://agent").get_agent_card()
            metadata = (
                await page["metadata_for"](card, user.url, user.platform, user.name, context_id) if fulfil else {}
            )
            client = ClientFactory(ClientConfig(httpx_client=http, streaming=True)).create(card)
            *_, (task, _) = [event async for event in client.send_message(message(text, context_id, metadata))]
        assert task.status.state == "completed", task.status.message
        return get_message_text(task.history[-1])

    async def story():
        assert await ask("Plan trips", "zero", fulfil=False) == "This caller offers no memory."
        assert await ask("Plan trips to Rome", "one") == "Consent is pending. "
        assert re.findall("train|Oslo|Rome", await ask("More trips", "one")) == ["Rome"]
        [demand] = user.access.demands(user.name)
        assert (demand.agent_id, demand.purpose) == ("planner", "To suggest trips that fit your preferences")
        user.access.grant(demand.id)
        assert re.findall("granted|train|Oslo|Rome", await ask("Trips", "two")) == ["granted", "train"]
        user.access.revoke(demand.id)
        assert await ask("Trips", "three") == "Consent is revoked. "

    asyncio.run(asyncio.wait_for(story(), 120))
    assert [memory.source_framework for memory in user.store.query({"context.session_id": "one"})] == ["agentstack"] * 2


def test_a_narrowed_grant_is_held_to_and_revoking_ends_its_token(user):
    id = user.fulfilled().fulfillment().demand_id
    user.access.grant(id, rights=["read"], kinds=["semantic"])
    memory = user.fulfilled()
    given, store = memory.fulfillment(), memory.store().sync
    assert (given.status, given.rights, given.kinds) == ("granted", ("read",), ("semantic",))
    assert given.expires_at.timestamp() <= time.time() + 3600
    assert [found.text for found in store.query()] == ["Prefers trips by train"]
    for refused in (lambda: store.remember("Likes planes"), store.erase_space, store.space("acme/other").count):
        with pytest.raises(PermissionDenied):
            refused()
    user.access.revoke(id)
    with pytest.raises(PermissionDenied):
        store.count()


def test_a_refusal_stands_until_the_caller_asks_again(user):
    user.access.deny(user.fulfilled().fulfillment().demand_id)
    memory = user.fulfilled()
    assert (memory.fulfillment().status, memory.fulfillment().rights, memory.store().sync.count()) == ("denied", (), 0)
    assert user.fulfilled(ask_again=True).fulfillment().status == "pending"
    assert [demand.status for demand in user.access.demands(user.name)] == ["denied", "pending"]


def test_consent_does_not_pass_to_other_terms_or_agents_and_is_asked_again_when_over(user):
    user.access.grant(user.fulfilled().fulfillment().demand_id)
    wider = MemoryExtensionSpec.single_demand("To plan", rights=["read", "write", "erase"], duration=86_400)
    assert user.fulfilled(wider).fulfillment().status == "pending"
    id = user.fulfilled(agent_id="other").fulfillment().demand_id
    user.access.grant(id, duration=0.000_001)
    again = user.fulfilled(agent_id="other").fulfillment()
    assert (again.status, again.demand_id != id) == ("pending", True)


def test_a_caller_cannot_point_the_agent_at_a_file_or_an_unlisted_server(user, tmp_path):
    with pytest.raises(ValidationError, match="api_base"):
        user.fulfilled(change={"api_base": str(tmp_path / "memory.db")})
    with pytest.raises(ValidationError, match="api_key"):
        user.fulfilled(change={"api_key": ""})
    with pytest.raises(PermissionDenied, match="does not use"):
        user.fulfilled(SPEC, "https://memory.example.org").store()
    assert user.fulfilled(SPEC, f"{user.url}/").store().sync.count() == 0


def test_the_token_is_in_no_repr_or_trace(user):
    memory = user.fulfilled()
    secret = memory.fulfillment().api_key.get_secret_value()
    assert secret not in repr(memory.data) + repr(memory.data.model_dump(context={REDACT_SECRETS: True}))


def test_mistakes_of_the_agent_are_explained():
    memory = MemoryExtensionServer(SPEC)(message("", "now", {}), None, None, {})
    with pytest.raises(PermissionDenied, match="did not fulfil"):
        memory.store()
    with pytest.raises(InvalidInput, match="No demand is named 'notes'"):
        memory.store("notes")
    with pytest.raises(ValidationError, match="rights"):
        MemoryExtensionSpec.single_demand("To rule", rights=["admin"], duration=1)


def test_another_askers_demand_under_the_agents_name_is_not_the_platforms(user):
    def asked_by_another():
        token = user.access.conversation_token(user.name, "theirs", subject="other-platform")
        with MemoryStore(user.url, token=token.secret) as store:
            return Access(store).demand(
                user.name, agent_id="planner", **SPEC.params.memory_demands["default"].model_dump()
            )

    user.access.grant(asked_by_another().id)
    given = user.fulfilled().fulfillment()
    assert given.status == "pending"
    user.access.grant(given.demand_id)
    user.access.deny(asked_by_another().id)
    assert user.fulfilled().fulfillment().status == "granted"
