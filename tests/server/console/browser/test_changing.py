import pytest
from playwright.sync_api import expect

from memory_interop import PermissionDenied
from memory_interop.server.access import Access


@pytest.fixture
def begin(page, visit):
    def begin(memory, action):
        visit(f"space={memory.space}&memory={memory.id}")
        page.get_by_role("button", name=action).first.click()
        return page.get_by_role("dialog")

    return begin


def test_a_correction_is_previewed_and_can_be_undone(page, begin, story):
    dialog = begin(story.wrong, "Correct")
    expect(dialog.get_by_role("button", name="Save")).to_be_disabled()
    dialog.get_by_role("textbox").fill("The launch is on 2 March, in Porto")
    expect(dialog.locator("ins")).to_have_text(["Porto"])
    dialog.get_by_role("button", name="Save").click()
    expect(page.locator("#versions li")).to_have_count(4)
    corrected = story.space.get(id=story.wrong.id)
    assert (corrected.value, corrected.actor) == ("The launch is on 2 March, in Porto", "console")
    page.get_by_role("button", name="Undo").click()
    dialog.get_by_role("button", name="Revert").click()
    expect(page.locator("#toast")).to_contain_text("Reverted 1 write.")
    assert story.space.get(id=story.wrong.id).value == story.wrong.value


def test_correcting_json_changes_only_what_was_edited(begin, store):
    value = {"account": 2**63 - 1, "share": 1.0, "owner": "ann"}
    dialog = begin(store.put("a", "k", value), "Correct")
    editor = dialog.get_by_role("textbox")
    text = editor.input_value()
    editor.fill(text[:-1])
    expect(dialog.get_by_role("alert")).to_contain_text("must be JSON")
    expect(dialog.get_by_role("button", name="Save")).to_be_disabled()
    editor.fill(text.replace("ann", "bob"))
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_be_hidden()
    assert repr(store.get("a", "k").value) == repr(value | {"owner": "bob"})


def test_a_correction_never_overwrites_a_change_unseen(begin, story):
    dialog = begin(story.wrong, "Correct")
    dialog.get_by_role("textbox").fill("Mine")
    story.space.correct(story.wrong.id, "Theirs", actor="planner")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("planner has changed it meanwhile")
    expect(dialog.locator("del")).to_have_text("Theirs")
    assert story.space.get(id=story.wrong.id).value == "Theirs"
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_be_hidden()
    assert story.space.get(id=story.wrong.id).value == "Mine"


def test_a_deletion_keeps_the_history(page, begin, story):
    dialog = begin(story.wrong, "Delete")
    expect(dialog.locator("del")).to_have_text(story.wrong.text)
    dialog.get_by_role("button", name="Delete").click()
    expect(page.locator("#versions b")).to_have_text(["Deleted", "v3", "v2", "v1"])
    assert story.space.get(id=story.wrong.id) is None


def test_an_erasure_takes_only_what_its_preview_named(page, begin, story):
    dialog = begin(story.wrong, "Erase")
    expect(dialog.locator("li b")).to_have_text(["team / launch-date", "planner / code-freeze"])
    late = story.space.put("writer", "late", "Derived since", derived_from=[story.freeze])
    dialog.get_by_role("button", name="Erase for good").click()
    expect(dialog).to_contain_text("nothing was done")
    expect(dialog).to_contain_text("3 memories would be erased")
    assert story.space.get(id=late.id)
    dialog.get_by_role("button", name="Erase for good").click()
    expect(page.locator("body")).to_contain_text("Erased 3 memories")  # on PostgreSQL, in a receipt
    expect(page.locator("body")).not_to_contain_text("Lisbon")
    assert all(story.space.history(id=memory.id)[0].erased for memory in (story.wrong, story.freeze, late))


def test_an_incomplete_erasure_says_what_remains(begin, story, store, monkeypatch):
    monkeypatch.setattr(store.engine.log, "scrub", lambda space: ["The database's own log may have a copy."])
    dialog = begin(story.email, "Erase")
    dialog.get_by_role("button", name="Erase for good").click()
    expect(dialog).to_contain_text("copies may remain")
    expect(dialog.locator("li")).to_have_text("The database's own log may have a copy.")


def test_a_revert_is_previewed_for_each_scope(page, begin, story):
    head = story.space.head()
    dialog = begin(story.wrong, "Revert")
    expect(dialog).to_contain_text("4 memories would change")
    dialog.get_by_label("All of the run scan-7").check()
    expect(dialog).to_contain_text("2 memories would change")
    dialog.get_by_label("Version 3, and all that it affected").check()
    expect(dialog).to_contain_text("4 memories would change")
    assert story.space.head() == head
    dialog.get_by_role("button", name="Revert").click()
    expect(page.locator("#summary .value").first).to_have_text(story.right.text)
    assert [story.space.get(id=memory.id) for memory in (story.freeze, story.email)] == [None, None]


def test_an_owner_grants_less_then_revokes_and_denies(page, visit, server, story, store):
    access = Access(store)
    visit("view=consent", server.token("launch-team:admin", subject="owner"))
    card, dialog = page.locator(".demands li", has_text="travel-agent"), page.get_by_role("dialog")
    card.get_by_role("button", name="Grant").click()
    dialog.get_by_label("write").uncheck()
    dialog.get_by_label("Duration").select_option("3600")
    expect(dialog).to_contain_text("travel-agent may read all memories for 1 hour.")
    dialog.get_by_role("button", name="Grant").click()
    expect(card).to_contain_text("May read all memories for 1 hour.")
    traveller = server.connect(access.collect(story.pending.id).secret, space="launch-team")
    assert traveller.get("team", "budget")
    with pytest.raises(PermissionDenied):
        traveller.put("a", "k", 1)
    card.get_by_role("button", name="Revoke").click()
    dialog.get_by_role("button", name="Revoke").click()
    expect(card.locator(".tag")).to_have_text("revoked")
    with pytest.raises(PermissionDenied):
        traveller.get("team", "budget")

    access.demand("launch-team", agent_id="adverts", purpose="To sell", rights=["read"], duration=60)
    page.get_by_role("button", name="Deny").click()
    dialog.get_by_role("button", name="Deny").click()
    expect(page.locator("#toast")).to_have_text("Access for adverts is denied.")
