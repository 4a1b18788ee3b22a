"""Tokens that are mistyped, are for another space, or end. tests/server/sign_in/issuer tests the issuer."""

import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from memory_interop.server.access import Access
from tests.server.console.browser.chromium import sign_in
from tests.server.sign_in.stand_in import StandIn


@pytest.fixture
def memory(store):
    store.space("bob").put("a", "food", "Bob eats soup")
    return store.space("alice").put("a", "drink", "Alice drinks tea")


@pytest.fixture
def as_alice(page, store):
    """Signs in at a fragment, with an issuer's token and its default rights."""
    with StandIn() as issuer, issuer.serving(store) as server:
        yield lambda fragment="": sign_in(page, server.url, issuer.token("alice"), fragment)


@pytest.fixture
def interrupted(page, visit, store, memory):
    """A correction is half made when its token is revoked."""
    token = Access(store).create_token("alice:read,write")
    visit(f"space=alice&memory={memory.id}", token.secret)
    page.get_by_role("button", name="Correct").click()
    page.locator("dialog textarea").first.fill("Alice drinks coffee")
    Access(store).revoke_token(token.id)
    expect(page.get_by_role("heading", name="Sign in again")).to_be_visible()


def enter(page, token):
    page.locator("#token").fill(token)
    page.keyboard.press("Enter")


def test_a_mistyped_token_is_explained_and_can_be_mended(page, visit, server, memory):
    visit(token=server.admin[:-1])
    expect(page.get_by_role("alert")).to_contain_text("Check that all of it was copied")
    expect(page.locator("#token")).to_have_value(server.admin[:-1])
    page.keyboard.type(server.admin[-1] + "\n")
    expect(page.locator("#list")).to_contain_text("Alice drinks tea")


def test_an_ended_token_is_explained_and_another_spaces_opens_its_own(page, visit, server, store, memory):
    token = Access(store).create_token("alice:read")
    visit(f"space=alice&memory={memory.id}", token.secret)
    expect(page.locator("#summary")).to_contain_text("Alice drinks tea")
    Access(store).revoke_token(token.id)
    expect(page.get_by_role("alert")).to_have_text("Your sign-in has ended: it expired, or was revoked. Sign in again.")
    enter(page, server.token("bob:read"))
    expect(page.locator("#list")).to_contain_text("Bob eats soup")
    expect(page.locator("#toast")).to_contain_text("may not read the space alice")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_typed_text_outlasts_its_token(page, server, store, interrupted):
    expect(page.locator("#app")).to_have_css("opacity", "0")
    for _ in range(3):
        page.keyboard.press("Escape")
    enter(page, server.token("bob:admin"))
    expect(page.locator("#sign-in-problem")).to_contain_text("which your text is for")
    enter(page, server.token("alice:read,write"))
    expect(page.locator("#sign-in")).to_be_hidden()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#summary")).to_contain_text("Alice drinks coffee")
    assert store.space("alice").get("a", "drink").version == 2


def test_typed_text_can_be_given_up(page, interrupted):
    page.get_by_role("button", name="Discard it and sign out").click()
    expect(page.locator("dialog")).to_have_count(0)
    expect(page.locator("#token")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("Alice drinks")


def test_a_save_that_meets_an_ended_token_is_made_once_after_signing_in(page, visit, server, store, memory):
    page.route("**/v1/events?*", lambda route: None)  # so that only the button finds out
    token = Access(store).create_token("alice:read,write")
    with page.expect_request("**/v1/events?*"):
        visit(f"space=alice&memory={memory.id}", token.secret)
    page.get_by_role("button", name="Correct").click()
    page.locator("dialog textarea").first.fill("Alice drinks coffee")
    expect(page.get_by_role("button", name="Save")).to_be_enabled()
    Access(store).revoke_token(token.id)
    page.get_by_role("button", name="Save").click()
    enter(page, server.token("alice:read,write"))
    expect(page.locator("dialog")).to_have_count(0)
    assert [event.value for event in store.space("alice").history(id=memory.id)][1:] == ["Alice drinks coffee"]


def test_ui_starts_on_a_new_file(page, tmp_path):
    command = [sys.executable, "-m", "memory_interop", "ui", "--no-browser", "--embedder", "none"]
    with subprocess.Popen([*command, "--location", tmp_path / "new.db"], stdout=subprocess.PIPE, text=True) as process:
        try:
            page.goto(process.stdout.readline().strip())
            expect(page.get_by_text("has any memory yet")).to_be_visible()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


@pytest.mark.parametrize("way", ["visit", "as_alice"])
def test_an_address_with_no_space_keeps_the_rest(page, store, request, way):
    (said,) = store.space("alice").add_messages([{"role": "user", "content": "I drink tea"}], session_id="chat")
    request.getfixturevalue(way)(f"q=tea&memory={said.id}&session=chat&prompt=drinks")
    expect(page.locator("#summary")).to_contain_text("I drink tea")
    expect(page.get_by_role("searchbox")).to_have_value("tea")
    page.get_by_role("link", name="Conversations", exact=True).click()
    expect(page.locator("#transcript .words")).to_have_text("I drink tea")
    page.get_by_role("link", name="Prompt", exact=True).click()
    expect(page.get_by_role("textbox", name="Prompt")).to_have_value("drinks")


def test_a_signed_in_user_erases_their_space_with_its_workspaces(page, store, memory, as_alice):
    store.space("alice/shop").put("a", "size", "Shoes in 38")
    as_alice("view=manage&tab=erase")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Preview this space alone").click()
    expect(page.get_by_text("1 memory in 1 space would be erased")).to_be_visible()
    page.get_by_role("button", name="Preview it with its workspaces").click()
    expect(page.get_by_text("2 memories in 2 spaces would be erased")).to_be_visible()
    page.get_by_label("to confirm").fill("alice")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Erased 2 memories of alice")).to_be_visible()
    assert [store.space(name).count() for name in ("alice", "alice/shop", "bob")] == [0, 0, 1]


def test_the_lanes_of_one_subjects_agents_can_be_told_apart(page, visit, server):
    alice = server.connect(server.token("alice:write", subject="oidc:alice.anderson@example.org"), space="alice")
    for agent in ("planner", "coder"):
        alice.put(agent, "k", 1)
    visit()
    for agent in ("planner", "coder"):
        name = page.locator(".lane").get_by_text(f"as {agent}", exact=True)
        assert name.evaluate("name => name.scrollWidth <= name.clientWidth")
