"""Finding a space, and the Manage view."""

import json
import re
import shlex
import threading

import pytest
from playwright.sync_api import expect

from memory_interop import MemoryStore
from memory_interop.engine.erasure.eraser import Eraser
from memory_interop.server.access import Access
from memory_interop.server.console.sign_in import LocalTokens
from memory_interop.transfer import import_file

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def alice(store):
    for name in ("alice/shop", "bob"):
        store.space(name).put("a", "k", f"Of {name}")
    store.space("alice").put_many({"agent_id": "a", "key": f"k{n}", "value": f"Note é {n}"} for n in range(300))
    return store.space("alice")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def saved(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value


def erase(page, name):
    page.get_by_label("to confirm").fill(name[:-1])
    expect(page.get_by_role("button", name="Erase for good")).to_be_disabled()
    page.get_by_label("to confirm").fill(name)
    page.keyboard.press("Enter")


def test_one_of_10_000_spaces_is_found_by_any_part_of_its_name(page, visit, store, monkeypatch):
    for name in ("Team/Zoë-7", "user-9999"):
        store.space(name).put("a", f"of {name}", "text")
    names = sorted(["Team/Zoë-7", MARKUP, *(f"user-{number:04}" for number in range(10_000))])
    monkeypatch.setattr(store.engine.log, "spaces", lambda prefix: names)  # writing to each would take long
    visit()
    finder, dialog = page.get_by_role("button", name="Find another space"), page.get_by_role("dialog")
    finder.click()
    expect(dialog).to_contain_text("The first 50 of 10,002")
    expect(dialog.locator("li").first).to_have_text(MARKUP)
    page.keyboard.type("ZOË")
    dialog.get_by_role("button", name="Team/Zoë-7").click()
    expect(page.locator("#list")).to_contain_text("of Team/Zoë-7")
    expect(finder).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.type("9999\n")  # before any answer
    expect(page.locator("#list")).to_contain_text("of user-9999")
    finder.click()
    page.keyboard.type("r-000")
    expect(dialog.locator("li")).to_have_count(10)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(finder).to_have_text("user-0001")

    page.get_by_role("link", name="Manage").click()
    press(page, "Next")
    expect(page.get_by_text("21 to 40 of 10,002")).to_be_visible()
    page.get_by_label("Any part of a name").fill("zoë")
    expect(page.locator("li.space-row")).to_have_text([re.compile("Team/Zoë-71 event")])


def test_size_quota_and_index_are_shown_for_the_tokens_own_spaces(page, visit, server, store):
    for name in ("alice", "bob"):
        store.space(name).put("a", "k", "x" * 2000, kind="state")  # which starts no indexing
    server.service.quotas.max_space_bytes = 4 * server.service.quotas.bytes_of("alice")
    visit("view=manage", server.token("alice:read"))
    expect(page.locator("#manage nav a")).to_have_text(["Spaces", "Export"])
    row = page.locator("li.space-row")
    expect(row).to_have_text([re.compile(r"alice1 event2\.\d KiB, 25% of the quota0% indexed")])
    press(page, "Index now")
    expect(row).to_contain_text("Indexed")
    assert store.engine.location not in page.content()


def test_an_export_can_be_imported_and_a_broken_one_makes_no_file(page, visit, alice, tmp_path):
    visit("space=alice&view=manage&tab=export")
    page.get_by_label("Add the workspaces").check()
    download = saved(page, "Export")
    expect(page.get_by_text("Exported 301 events of alice")).to_be_visible()
    download.save_as(file := tmp_path / download.suggested_filename)
    with MemoryStore(":memory:", embedder="none") as copy:
        import_file(copy, file)
        assert (copy.spaces(), copy.space("alice").query(limit=None)) == (
            ["alice", "alice/shop"],
            alice.query(limit=None),
        )
    page.route("**/v1/download?*", lambda route: route.fulfill(body='{}\n\x1e{"done":1,"total":9}\n'))
    press(page, "Export")
    expect(page.get_by_role("alert")).to_contain_text("No file was made.")


def test_erasing_a_user_shows_progress_can_be_left_and_gives_a_receipt(
    page, visit, store, alice, monkeypatch, tmp_path
):
    may_end, real = threading.Event(), Eraser.clear
    monkeypatch.setattr(Eraser, "clear", lambda *arguments: may_end.wait(60) and real(*arguments))
    Access(store).create_token("alice:read", subject=MARKUP.replace(" ", "/"))
    visit("space=bob&view=manage&tab=erase")
    page.get_by_label("The user's space").fill("Alice")
    press(page, "Preview")
    expect(page.get_by_text("Nothing is stored under that name")).to_be_visible()
    page.get_by_label("The user's space").fill("alice")
    press(page, "Preview")
    expect(page.get_by_text("301 memories in 2 spaces would be erased")).to_be_visible()
    expect(page.get_by_text("The grants of 1 token: <img/src")).to_be_visible()
    erase(page, "alice")
    expect(page.get_by_text("About 300 of 301 memories")).to_be_visible()
    page.reload()
    expect(page.get_by_text("About 300 of 301 memories")).to_be_visible()
    page.get_by_role("link", name="Memories").click()
    may_end.set()
    expect(page.locator("#toast")).to_have_text("The receipt for alice is in Manage.")
    page.go_back()
    saved(page, "Save the receipt").save_as(file := tmp_path / "receipt.json")
    receipt = json.loads(file.read_text())
    assert (receipt["user"], len(receipt["ids"]), receipt["tokens"]) == ("alice", 301, 1)
    heading = f"Erased 301 memories of alice{'' if receipt['complete'] else ', but copies may remain'}"
    expect(page.locator("#manage .work h2")).to_have_text(heading)
    assert [store.space(name).count() for name in ("alice", "alice/shop", "bob")] == [0, 0, 1]


def test_erasing_yourself_keeps_the_receipt_until_it_is_dismissed(page, visit, server, alice):
    visit("space=alice&view=manage&tab=erase", server.token("alice:admin", "alice/*:admin"))
    press(page, "Preview")
    expect(page.get_by_text("Your own token loses its access too")).to_be_visible()
    erase(page, "alice")
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    assert saved(page, "Save the receipt").suggested_filename == "alice-erasure-receipt.json"
    press(page, "Done")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert alice.count() == 0


def test_a_token_without_admin_erases_one_space_and_is_told_what_is_left(page, visit, server, store, alice):
    visit("space=alice&view=manage&tab=erase", server.token("alice:read,erase"))
    press(page, "Preview")
    expect(page.get_by_text("This token can erase only the space alice itself")).to_be_visible()
    erase(page, "alice")
    expect(page.get_by_text("Erased 300 memories of alice, but copies may remain")).to_be_visible()
    expect(page.locator("#manage")).not_to_contain_text("alice/shop")
    assert store.space("alice/shop").count() == 1


def test_a_token_is_made_and_revoked(page, visit, server, store):
    server.token("bob:read", subject="bobs")
    visit("view=manage&tab=tokens", server.token("alice:admin", subject="alice", ttl=3600))
    dialog = page.get_by_role("dialog")
    press(page, "Make a token")
    dialog.get_by_label("Who will use it").fill("helper")
    dialog.get_by_label("Spaces, where").fill("bob")
    press(page, "Make")
    expect(dialog.get_by_role("alert")).to_contain_text("needs admin on every space")
    dialog.get_by_label("Spaces, where").fill("alice")
    dialog.get_by_label("write").check()
    press(page, "Make")
    http = server.http(dialog.locator(".copyable code").inner_text())
    made = Access(store).tokens()[-1]
    assert (http.get("/v1/me").json()["id"], str(*made.grants)) == (made.id, "alice:read,write")
    expect(dialog).to_contain_text(f"{made.expires_at:%H:%M:%S}")
    press(page, "Close")
    names = page.locator(".token b")
    expect(names).to_have_text(["alice/helper", "alice"])
    page.get_by_role("button", name="Revoke").last.click()
    expect(dialog).to_contain_text("So will 1 token made with it.That includes the token that you are signed in with.")
    press(page, "Cancel")
    page.get_by_label("Find a token").fill("HELP")
    press(page, "Revoke")
    dialog.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("No token matches")).to_be_visible()
    assert http.get("/v1/me").status_code == 401


def test_ui_gives_a_command_for_a_token_that_lasts(page, visit, server, store, cli):
    store.put("a", "k", 1)
    tokens = server.service.tokens = LocalTokens(store)
    visit("view=manage&tab=tokens", tokens.redeem(tokens.code))
    press(page, "Make a token")
    page.get_by_label("Spaces, where").fill("it's; $HOME")
    code = page.get_by_role("dialog").locator(".copyable code")
    expect(code).to_contain_text("HOME")
    expect(page.get_by_role("button", name="Make", exact=True)).to_be_disabled()
    *words, option, location = shlex.split(code.inner_text())
    assert (option, location) == ("--location", store.engine.location)
    made = tokens.verify(cli(*words[1:])[1].strip())
    assert list(map(str, made.grants)) == ["it's; $HOME:read", "it's; $HOME/*:read"]


def test_each_tab_fits_a_phone(page, visit, store):
    name = "long" * 40
    store.space(name).put("a", "k", 1)
    Access(store).demand(name, agent_id=name, purpose=name, rights=["read"], duration=60)
    Access(store).create_token(f"{name}:read", subject=name)
    page.set_viewport_size({"width": 375, "height": 667})
    visit("view=manage")
    for tab, part in {"Spaces": "li.space-row", "Demands": "q", "Tokens": ".token", "Export": ".choice"}.items():
        page.locator("#manage").get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(f"#manage {part}").first).to_be_visible()
        assert page.locator("#manage").evaluate("area => area.scrollWidth - area.clientWidth") == 0, tab
