"""The Consent view says what is so."""

import pytest
from playwright.sync_api import expect

from memory_interop.model.times import to_iso
from memory_interop.server.access import Access

ASKED = {"agent_id": "planner", "purpose": "Plan a trip", "rights": ["read"], "duration": 86400}
CONSENT = "space=alice&view=consent"


@pytest.fixture
def access(store):
    return Access(store)


def card(page, text):
    return page.locator(".demands li", has_text=text)


def test_revoking_one_of_two_grants_names_what_remains(page, visit, access):
    access.grant(access.demand("alice", **ASKED | {"kinds": ["semantic"]}).id)
    access.grant(access.demand("alice", **ASKED | {"purpose": "Take notes", "rights": ["write"]}).id)
    visit(CONSENT)
    dialog, remains = page.get_by_role("dialog"), "planner may still read semantic memories, by 1 other grant."
    card(page, "Take notes").get_by_role("button", name="Revoke").click()
    expect(dialog).to_contain_text(remains)
    dialog.get_by_role("button", name="Revoke").click()
    expect(page.locator("#toast")).to_have_text(f"That one is revoked. {remains}")
    card(page, "Plan a trip").get_by_role("button", name="Revoke").click()
    dialog.get_by_role("button", name="Revoke").click()
    expect(page.locator("#toast")).to_have_text("Access for planner is revoked.")


def test_the_owner_is_told_the_true_end_and_what_erasing_takes(page, visit, server, access):
    owner = access.create_token("alice:admin", subject="alice", ttl=3600)
    agent = Access(server.connect(Access(server.connect(owner.secret)).conversation_token("alice", "s1").secret))
    demand = agent.demand("alice", **ASKED | {"rights": ["erase"], "duration": 86401})
    visit(CONSENT, owner.secret)
    page.get_by_role("button", name="Grant").click()
    dialog, end = page.get_by_role("dialog"), f"{owner.expires_at:%H:%M:%S}"
    expect(dialog.locator("option")).to_have_text(["1 day", "1 hour", "10 minutes"])
    expect(dialog).to_contain_text(end)
    expect(dialog).to_contain_text("with all that was derived from it.")
    dialog.get_by_label("semantic").uncheck()
    expect(dialog).to_contain_text("Derived memories of other kinds stay.")
    dialog.get_by_role("button", name="Grant").click()
    granted = card(page, "granted by alice")
    expect(granted).to_contain_text(end)
    expect(granted).not_to_contain_text("1 day")
    expect(granted.locator("time").last).to_have_attribute("datetime", to_iso(agent.collect(demand.id).expires_at))


def test_ended_demands_say_when_and_by_whom_and_can_all_be_reached(page, visit, server, access, clock):
    agent = Access(server.connect(access.conversation_token("alice", "s1", subject="bot").secret))
    withdrawn = agent.demand("alice", **ASKED | {"purpose": "Changed my mind"})
    for number in range(51):
        clock.advance(1)
        access.deny(access.demand("alice", **ASKED | {"purpose": f"Number {number}"}).id)
    clock.advance(60)
    withdrawn = agent.revoke(withdrawn.id)
    visit(CONSENT)
    cards = page.locator(".demands li")
    expect(cards.first.locator(".tag")).to_have_text("withdrawn")
    expect(cards.first).to_contain_text("withdrawn by bot, ")
    expect(cards.first.locator("time").last).to_have_attribute("datetime", to_iso(withdrawn.decided_at))
    expect(cards.nth(1)).to_contain_text("denied by operator, ")
    expect(page.get_by_text("The latest 50 of 52")).to_be_visible()
    page.get_by_role("button", name="Show more").click()
    expect(cards).to_have_count(52)


def test_demands_are_decided_across_spaces_even_on_one_with_no_memory(page, visit, server, access):
    for space in ("team/a", "team/b", "secret"):
        access.demand(space, **ASKED)
    visit("view=manage&tab=demands", server.token("team/*:admin"))
    expect(page.locator("#manage .demands a")).to_have_text(["team/a", "team/b"])
    expect(page.locator("#space option")).to_have_text(["team/a", "team/b"])
    card(page, "team/b").get_by_role("button", name="Grant").click()
    page.get_by_role("dialog").get_by_role("button", name="Grant").click()
    expect(page.locator("#manage .demands a")).to_have_text(["team/a"])
    assert access.demands("team/b")[0].status == "granted"
    page.locator("#manage .demands a").click()
    expect(page.locator("#consent").get_by_role("button", name="Deny")).to_be_visible()
