"""Signing in at oidc-provider, an issuer that is not ours: with the MCP SDK's OAuth client, and with the console."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

from memory_interop.server.oidc import Oidc
from tests.server.console.browser.chromium import chromium
from tests.server.live import serving

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def issuer():
    command = ["node", Path(__file__).with_name("issuer.js")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.strip() for line in process.stdout if line.startswith("http://"))
        finally:
            process.kill()


@contextmanager
def signing_in(store, issuer, client_id="console"):
    """Its audience is the address of /mcp, which is known only once it listens."""
    oidc = Oidc(issuer, "http://127.0.0.1/mcp", scopes=["memory"], client_id=client_id)
    with serving(store, oidc=oidc) as server:
        vars(oidc)["audiences"] += (f"{server.url}/mcp",)
        yield server


@pytest.mark.parametrize("query", ["", "?agent=coder"])
def test_the_sdk_finds_the_issuer_registers_and_signs_in(store, issuer, query):
    async def be_the_user(url):
        async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
            page = await browser.get(url)
            await browser.get(page.url, params={"name": "alice/x"})

    async def session():
        async def open_url(url):
            tasks.start_soon(be_the_user, url)

        auth = BrowserAuth("test", open_url=open_url, http_client_factory=lambda: httpx2.AsyncClient(trust_env=False))
        with anyio.fail_after(60):
            async with (
                anyio.create_task_group() as tasks,
                httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
                Client(streamable_http_client(f"{server.url}/mcp{query}", http_client=http)) as client,
            ):
                await client.call_tool("remember", {"text": "Alice drinks tea"})
                return await client.call_tool("search", {"query": "tea"})

    with signing_in(store, issuer) as server:
        found = anyio.run(session)
    assert [memory["text"] for memory in found.structured_content["memories"]] == ["Alice drinks tea"]
    assert store.spaces() == ["alice%2Fx"]
    assert store.space("alice%2Fx").query()[0].actor.startswith("oidc:alice%2Fx as ")


@pytest.fixture(scope="class")
def browser():
    with chromium() as browser:
        yield browser


class TestConsole:
    """A class, so that Playwright's event loop has ended before any other test starts one."""

    @pytest.fixture
    def page(self, browser, store):
        store.space("alice").put("a", "drink", "Alice drinks tea")
        store.space("bob").put("a", "food", "Bob eats soup")
        with browser.new_context() as context:
            page, faults = context.new_page(), []
            context.on("weberror", lambda error: faults.append(error.error.stack))
            context.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
            context.on("request", lambda each: each.url.startswith("http://127.0.0.1:") or faults.append(each.url))
            yield page
        assert faults == []

    def sign_in(self, page, server, fragment=""):
        page.goto(f"{server.url}/console/#{fragment}")
        page.get_by_role("button", name="Sign in with 127.0.0.1").click()
        page.get_by_label("Name").fill("alice")
        page.keyboard.press("Enter")

    def end_token(self, page):
        page.evaluate("sessionStorage.setItem('memory-interop.token', 'eyJ.has.ended')")

    def test_it_comes_back_to_the_link_renews_unseen_and_signs_out(self, page, store, issuer):
        with signing_in(store, issuer) as server:
            self.sign_in(page, server, f"space=alice&memory={store.space('alice').get('a', 'drink').id}")
            expect(page.locator("#summary")).to_contain_text("Alice drinks tea")
            assert "code=" not in page.url
            for key in ("first", "second"):  # the issuer replaces its refresh token each time
                self.end_token(page)
                store.space("alice").put("a", key, f"The {key} note")
                expect(page.locator("#list")).to_contain_text(f"The {key} note")
            page.get_by_role("button", name="Sign out").click()
            expect(page.get_by_label("Token")).to_be_visible()
            assert page.evaluate("localStorage.length + sessionStorage.length") == 0

    def test_a_link_to_another_users_space_opens_ones_own(self, page, store, issuer):
        with signing_in(store, issuer) as server:
            self.sign_in(page, server, "space=bob")
            expect(page.locator("#list")).to_contain_text("Alice drinks tea")

    def test_a_sign_in_that_was_cancelled_or_begun_elsewhere_says_so(self, page, store, issuer):
        with signing_in(store, issuer) as server:
            page.goto(f"{server.url}/console/?code=someone-elses&state=theirs")
            expect(page.get_by_role("alert")).to_contain_text("not started in this tab")
            page.get_by_role("button", name="Sign in with").click()
            page.get_by_role("button", name="No").click()
            expect(page.get_by_role("alert")).to_contain_text("cancelled")

    def test_signing_in_again_keeps_a_dialogs_text(self, page, store, issuer):
        with signing_in(store, issuer, "console-without-renewal") as server:
            self.sign_in(page, server, f"space=alice&memory={store.space('alice').get('a', 'drink').id}")
            page.get_by_role("button", name="Correct").click()
            page.locator("dialog textarea").first.fill("Alice drinks coffee")
            self.end_token(page)
            page.context.clear_cookies()
            store.space("alice").put("a", "other", "This wakes the page")
            with page.context.expect_page() as opened:
                page.get_by_role("button", name="Sign in with").click()
            opened.value.get_by_label("Name").fill("alice")
            with opened.value.expect_event("close"):
                opened.value.get_by_role("button", name="Go").click(no_wait_after=True)
            page.get_by_role("button", name="Save").click()
            expect(page.locator("#summary")).to_contain_text("Alice drinks coffee")
            assert store.space("alice").get("a", "drink").actor.startswith("oidc:alice as ")
