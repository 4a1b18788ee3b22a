"""Deleting and erasing many memories, and redacting a phrase."""

from playwright.sync_api import expect

from tests.server.console.browser.test_editing import lose_one_answer, press


def test_ticked_memories_are_deleted_and_then_erased(page, visit, store):
    for n in range(5):
        store.put("a", f"k{n}", f"Note {n}")
    visit()
    dialog, selection = page.get_by_role("dialog"), page.get_by_role("group", name="Selection")
    page.locator("a.memory").first.press("x")
    page.get_by_label("Select: Note 2").click(modifiers=["Shift"])
    expect(selection).to_contain_text("3 selected")
    press(selection, "Delete")
    expect(dialog.locator("del")).to_have_text(["Note 4", "Note 3", "Note 2"])
    press(dialog, "Delete")
    expect(page.locator("#list .key")).to_have_text(["k1", "k0"])
    page.get_by_label("Current or deleted").select_option("deleted")
    press(page, "Select")
    press(selection, "All that match")
    press(selection, "Erase")
    expect(dialog).to_contain_text("3 memories would be erased")
    press(dialog, "Erase for good")
    expect(page.locator("#list")).to_contain_text("Nothing to restore")
    assert [event.value for event in store.replay() if not event.erased] == ["Note 0", "Note 1"]


def test_all_that_match_are_deleted_in_steps_that_can_be_left(page, visit, store):
    store.put_many({"agent_id": "a", "key": f"k{n}", "value": "x", "kind": "working"} for n in range(520))
    store.put("a", "fact", "Stays")
    visit("space=default&kind=working")
    dialog, held = page.get_by_role("dialog"), []
    press(page, "Select")
    press(page, "All that match")
    press(page, "Delete")
    expect(dialog).to_contain_text("520 memories would be deleted")
    store.put("a", "late", "Not in the preview", kind="working")
    lose_one_answer(page, "/v1/batch")
    press(dialog, "Delete")
    expect(dialog.get_by_role("alert")).to_contain_text("may or may not")
    passes = iter([True])
    page.route("**/v1/batch?*", lambda route: route.continue_() if next(passes, False) else held.append(route))
    press(dialog, "Delete")
    expect(dialog).to_contain_text("Deleted 500 of 520")
    press(dialog, "Hide")
    expect(page.locator("#toast")).to_contain_text("Deleted 500 of 520")
    held[0].continue_()
    expect(page.locator("#toast span")).to_have_text("Deleted 520 memories.")
    assert [memory.key for memory in store.query()] == ["fact", "late"]


def test_all_hits_are_only_those_with_the_words(page, visit, store):
    for text in ("Ana keeps bees", "Bees sting", "The train is late"):
        store.remember(text)
    visit("space=default&q=bees")
    press(page, "Select")
    press(page, "All hits by words")
    press(page, "Erase")
    press(page.get_by_role("dialog"), "Erase for good")
    expect(page.locator("body")).to_contain_text("Erased 2 memories")  # on PostgreSQL, in a receipt
    assert [memory.text for memory in store.query()] == ["The train is late"]


def test_a_session_is_deleted_brought_back_and_erased(page, visit, store):
    chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    hello, _ = store.add_messages(chat, session_id="one")
    kept = store.add_messages(chat, session_id="two")
    store.put("a", "checkpoint", 1, {"session_id": "one"}, kind="state")
    store.remember("Ana greets", derived_from=[hello])
    visit()
    dialog, rows = page.get_by_role("dialog"), page.locator("a.memory")
    remove = "import('./removal.js').then(removal => removal.openRemoval({session: 'one'}))"
    expect(rows).to_have_count(6)
    page.evaluate(remove)
    expect(dialog).to_contain_text("2 memories would be deleted")
    press(dialog, "Delete")
    expect(rows).to_have_count(4)
    press(page, "Undo")
    press(dialog, "Revert")
    expect(rows).to_have_count(6)
    page.evaluate(remove)
    dialog.get_by_label("Erase:").check()
    expect(dialog).to_contain_text("4 memories would be erased")
    press(dialog, "Erase for good")
    expect(rows).to_have_count(2)
    assert store.query() == kept


def test_a_phrase_is_previewed_and_redacted_in_every_version(page, visit, store):
    store.put("a", "old", "Call +351 (555) now")
    store.put("a", "old", "Call later")
    store.put("a", "new", "Her number is +351 (555).")
    visit()
    dialog = page.get_by_role("dialog")
    press(page, "Redact")
    dialog.get_by_label("Phrase").fill("+351 (555)")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("2 memories would change")
    expect(dialog.locator("del")).to_have_text("+351 (555)")
    assert store.head() == 3
    press(dialog, "Redact for good")
    expect(page.locator("body")).to_contain_text("Redacted 2 memories")  # on PostgreSQL, in a receipt
    expect(page.locator("#list .text").first).to_have_text("Her number is [redacted].")
    assert not any("555" in (event.text or "") for event in store.replay())
