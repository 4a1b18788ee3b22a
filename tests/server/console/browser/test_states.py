"""Signing in, rights, odd text, and the empty, loading and error states."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from memory_interop.server.access import Access
from memory_interop.server.console.sign_in import LocalTokens
from memory_interop.store.views import in_any_space, stamped
from tests.server.console.browser.chromium import move_to

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_ui_opens_signed_in_and_leaves_nothing_behind(page, browser, story, store, location):
    logs = [story.space, in_any_space(store, "$system")]
    before = [log.head() for log in logs]
    command = [sys.executable, "-m", "memory_interop", "ui", "--location", location, "--embedder", "none"]
    env, pipe = os.environ | {"BROWSER": "echo opened %s"}, subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=env) as process:
        try:
            link = process.stdout.readline().strip()
            assert process.stdout.readline().strip() == f"opened {link}"
            page.goto(link)
            expect(page.locator("a.memory", has_text="launch-date")).to_be_visible()
            assert "code" not in page.url
            secret = page.evaluate("localStorage.getItem('memory-interop.token')")
            second_tab = page.context.new_page()
            second_tab.goto(page.url)
            expect(second_tab.locator("a.memory").first).to_be_visible()
            with browser.new_context() as other:
                late = other.new_page()
                late.goto(link)
                expect(late.get_by_role("alert")).to_contain_text("works once")
        finally:
            process.send_signal(signal.SIGINT)
            printed = link + "".join(process.communicate(timeout=60))
    assert process.returncode == 0
    assert secret not in printed
    assert [log.head() for log in logs] == before
    assert not any(secret.encode() in file.read_bytes() for file in Path(location).parent.glob("memory.db*"))


def test_a_wrong_token_is_refused_and_a_revoked_one_signs_out(page, visit, story, store):
    visit(token="wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown, expired or revoked")
    token = Access(store).create_token("launch-team:admin")
    visit(token=token.secret)
    expect(page.locator("a.memory").first).to_be_visible()
    assert page.evaluate("localStorage.length") == 0
    Access(store).revoke_token(token.id)
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    expect(page.locator("a.memory")).to_have_count(0)


def test_signing_out_forgets_the_token(page, visit, story):
    visit()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_an_owner_sees_only_their_own_space(page, visit, server, story, store):
    store.space("alice").put("a", "diary", "Mine")
    visit(token=server.token("alice:admin"))
    expect(page.locator("#list .key")).to_have_text(["diary"])
    expect(page.locator("#space option")).to_have_text(["alice"])
    move_to(page, f"space=launch-team&memory={story.wrong.id}")
    expect(page.get_by_role("alert")).to_contain_text("no read right")
    expect(page.locator("body")).not_to_contain_text("Lisbon")
    page.get_by_label("Space").select_option("alice")
    expect(page.locator("#list .key")).to_have_text(["diary"])


def test_a_reader_is_offered_no_change(page, visit, server, story):
    visit(f"space=launch-team&memory={story.wrong.id}", server.token("launch-team:read"))
    expect(page.locator("#versions li")).to_have_count(3)
    expect(page.locator("#detail button")).to_have_text(["✕"])
    expect(page.get_by_role("link", name="Consent")).to_be_hidden()


def test_stored_markup_is_shown_as_text(page, visit, store):
    space = store.space(MARKUP)
    writer = space.acting_as(MARKUP, MARKUP)
    writer = stamped(writer, source_framework=MARKUP)
    first = writer.put(MARKUP, MARKUP, MARKUP, {MARKUP: MARKUP, "role": MARKUP})
    writer.search(MARKUP)
    writer.put("constructor", "__proto__", {MARKUP: [MARKUP]}, derived_from=[first])
    Access(store).demand(MARKUP, agent_id=MARKUP, purpose=MARKUP, rights=["read"], duration=60)
    visit()

    def check(*parts):
        for part in parts:
            expect(page.locator(part)).to_contain_text(MARKUP)
        expect(page.locator("img[onerror], b:text-is('bold')")).to_have_count(0)

    page.locator("a.memory").last.click()
    check("#space", "#legend", "#lanes", "#list", "#summary", "#versions", "#trace")
    page.get_by_role("button", name="Erase").click()
    check("dialog .outcome")
    page.keyboard.press("Escape")
    for view in ("Retention", "Consent"):
        page.get_by_role("link", name=view).click()
        check(f"#{view.lower()}")
    other = page.context.new_page()  # a breach would fail `page`
    other.goto(page.url)
    breach = "() => { try { document.body.innerHTML = '<p>' } catch (e) { return e.name } }"
    assert other.evaluate(breach) == "TypeError"


def test_an_empty_store_says_so_until_the_first_write(page, visit, store):
    visit()
    expect(page.get_by_text("No space has any memory yet")).to_be_visible()
    store.put("a", "first", "Hello")
    expect(page.locator("#list .key")).to_have_text(["first"])
    page.get_by_role("slider").press("Home")
    expect(page.get_by_text("Nothing was known then")).to_be_visible()


def test_a_token_that_may_only_write_is_told_so(page, visit, server, story):
    visit(token=server.token("launch-team:write"))
    expect(page.locator("#no-space")).to_contain_text("This token may not readIt may only write in launch-team.")


def test_the_empty_page_of_ui_names_its_store(page, visit, server, store):
    tokens = server.service.tokens = LocalTokens(store)
    visit(token=tokens.redeem(tokens.code))
    expect(page.locator("#no-space")).to_contain_text(f"The store is {store.engine.location}.")
    command = shlex.split(page.locator(".copyable code").inner_text())
    assert command == ["memory-interop", "remember", "Hello", "--location", store.engine.location]


def test_the_empty_page_gives_a_tenant_a_command_that_goes_through_the_server(page, visit, server, store):
    store.space("other").put("a", "k", 1)
    visit(token=(token := server.token("team/*:read,write")))
    expect(page.locator("#no-space")).to_contain_text(f"has any memory yetThe store is {server.url}.")
    assert store.engine.location not in page.content()
    command = [sys.executable, "-m", "memory_interop", *shlex.split(page.locator(".copyable code").inner_text())[1:]]
    subprocess.run(command, env=os.environ | {"MEMORY_INTEROP_TOKEN": token}, check=True, timeout=120)
    expect(page.locator("#list")).to_contain_text("Hello")


def test_an_owner_of_an_empty_space_has_empty_views(page, visit, server):
    visit(token=server.token("alice:admin"))
    for view, text in {"Retention": "Nothing to chart", "Consent": "No agent has", "Memories": "No memories"}.items():
        page.get_by_role("link", name=view).click()
        expect(page.get_by_text(text)).to_be_visible()


def test_a_muddled_address_still_opens(page, visit, story):
    visit("space=launch-team&view=nowhere&at=999999&from=900&to=x&memory=unknown")
    expect(page.locator(".lane")).to_have_count(5)
    expect(page.locator("a.memory")).to_have_count(story.space.count())
    expect(page.locator("#summary")).to_contain_text("no memory with that id")


def test_loading_then_failing_then_trying_again(page, visit, story):
    held = []
    page.route("**/v1/query?*", lambda route: held.append(route))
    page.route("**/v1/events?*", lambda route: None)  # so that only the button loads the list again
    with page.expect_request("**/v1/events?*"):
        visit()
    expect(page.locator("#list").get_by_label("Loading")).to_be_visible()
    held[0].fulfill(status=503, content_type="application/problem+json", body=json.dumps({"detail": "It is down."}))
    expect(page.get_by_role("alert")).to_contain_text("It is down.")
    page.unroute("**/v1/query?*")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("a.memory").first).to_be_visible()


def test_it_catches_up_after_a_lost_connection(page, visit, story):
    visit()
    expect(page.locator("#connection")).to_have_text("Live")
    page.context.set_offline(True)
    story.space.put("a", "meanwhile", "Written while offline")
    expect(page.locator("#connection")).to_have_text("Reconnecting")
    page.context.set_offline(False)
    expect(page.locator("#list .key").first).to_have_text("meanwhile")
    expect(page.locator("#connection")).to_have_text("Live")
