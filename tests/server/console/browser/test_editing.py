"""Adding, correcting and restoring one memory, also when something comes between."""

import pytest
from playwright.sync_api import expect

SAID = {"role": "user", "name": "Ana", "content": "I moved to Lisbno", "timestamp": "2023-05-08T10:00:00Z"}


def press(part, name):
    part.get_by_role("button", name=name, exact=True).first.click()


@pytest.fixture
def dialog(page):
    return page.get_by_role("dialog")


def lose_one_answer(page, path):
    """It is done in the page, since Firefox gives a route no request's body to send on."""
    lose = """path => {
      const real = fetch;
      window.fetch = async (url, options) => {
        if (url.pathname !== path) return real(url, options);
        window.fetch = real;
        await real(url, options);
        throw new TypeError("The answer was lost.");
      };
    }"""
    page.evaluate(lose, path)


def test_a_memory_is_added_once_and_overwrites_nothing(page, visit, dialog, store):
    store.put("default", "taken", "Mine")
    visit()
    press(page, "Add")
    expect(dialog.get_by_role("button", name="Add")).to_be_disabled()
    dialog.get_by_label("Text").fill("Ana keeps bees")
    dialog.get_by_label("Key").fill("taken")
    press(dialog, "Add")
    expect(dialog.get_by_role("alert")).to_contain_text("already has a memory with that key")
    dialog.get_by_label("Key").fill("")
    lose_one_answer(page, "/v1/remember")
    press(dialog, "Add")
    expect(dialog.get_by_role("alert")).to_contain_text("may or may not")
    press(dialog, "Add")
    expect(page.locator("#toast span")).to_have_text("Added.")
    expect(page.locator("#list .key")).to_have_text(["Fact", "taken"])
    assert [(each.value, each.actor) for each in store.replay()] == [("Mine", "default"), ("Ana keeps bees", "console")]


def test_a_message_shows_and_keeps_its_speaker_and_date_and_a_lost_answer_saves_once(page, visit, dialog, store):
    (said,) = store.add_messages([SAID], session_id="chat")
    visit()
    expect(page.locator("a.memory .top")).to_have_text("Ana8 May 2023")
    page.locator("a.memory").click()
    links = page.locator("#summary .links a")
    expect(links).to_have_count(2)
    assert f"view=conversations&memory={said.id}&session=chat" in links.first.get_attribute("href")
    assert f"view=prompt&memory={said.id}&shown={said.id}" in links.last.get_attribute("href")
    press(page, "Correct")
    dialog.get_by_role("textbox").fill(" ")
    expect(dialog.get_by_role("alert")).to_contain_text("cannot be empty")
    dialog.get_by_role("textbox").fill("I moved to Lisbon")
    lose_one_answer(page, "/v1/batch")
    press(dialog, "Save correction")
    expect(dialog.get_by_role("alert")).to_contain_text("may or may not")
    press(dialog, "Save correction")
    expect(page.locator("#toast span")).to_have_text("Corrected.")
    expect(page.locator("a.memory .top")).to_have_text("Anav28 May 2023")
    assert [event.valid_from for event in store.history(id=said.id)] == [said.valid_from] * 2
    assert "2023" in store.prompt_block("moved to Lisbon")


def test_a_text_of_its_own_is_shown_and_kept_or_edited(page, visit, dialog, store):
    seat = store.put("a", "seat", {"row": 3}, text="Ana likes the aisle", valid_from="2023-05-08")
    visit(f"space=default&memory={seat.id}")
    press(page, "Correct")
    text = dialog.get_by_label("What search and models read")
    expect(text).to_have_value("Ana likes the aisle")
    dialog.get_by_label("JSON value").fill('{"row": 4}')
    dialog.get_by_label("keep its date").check()
    press(dialog, "Save correction")
    expect(page.locator("#summary .value").first).to_contain_text("4")
    now = store.get(id=seat.id)
    assert (now.value, now.text, now.valid_from) == ({"row": 4}, seat.text, seat.valid_from)
    press(page, "Correct")
    text.fill("Ana likes the window")
    press(dialog, "Save correction")
    expect(page.locator("#versions ins").first).to_have_text("window")
    assert store.get(id=seat.id).text == "Ana likes the window"


def test_a_deleted_memory_is_found_and_comes_back_alone(page, visit, dialog, store, clock):
    (said,) = store.add_messages([SAID], session_id="chat", ttl=1000)
    store.delete(id=said.id)
    lapsed = store.remember("For a short while", ttl=5)
    others = [store.remember(f"Fact {n}") for n in range(3)]
    clock.advance(10)
    visit()
    page.get_by_label("Current or deleted").select_option("deleted")
    expect(page.locator("#list .text")).to_have_text([lapsed.text, said.text])
    page.locator("a.memory").first.click()
    press(page, "Restore")
    expect(dialog).to_contain_text("comes back with no expiry")
    press(dialog, "Restore")
    expect(page.locator("#list header")).to_have_text("1 deleted or expired")
    page.get_by_role("searchbox").fill("moved ana")
    expect(page.locator("#list header")).to_contain_text("with these words")
    page.locator("a.memory", has_text=said.text).click()
    expect(page.locator("#versions b")).to_have_text(["Deleted", "v1"])
    press(page, "Revert")
    expect(dialog.get_by_label("Only this deletion")).to_be_checked()
    press(dialog, "Revert")
    expect(page.locator("#list")).to_contain_text("Nothing matches")
    assert {memory.id for memory in store.query()} == {memory.id for memory in (said, lapsed, *others)}
    back = store.get(id=said.id)
    assert (back.valid_from, back.expires_at, back.context) == (said.valid_from, said.expires_at, said.context)


def test_an_older_version_is_restored_and_correcting_the_past_says_what_it_changes(page, visit, dialog, store, clock):
    first = store.put("a", "city", "Paris")
    derived = store.put("a", "trip", "Book a train", derived_from=[first])
    clock.advance(60)
    store.put("a", "city", "Berlin")
    visit(f"space=default&memory={first.id}&at=1")
    press(page, "Correct")
    expect(dialog).to_contain_text("You were looking at the past. This corrects the memory as it is now, at version 2.")
    page.keyboard.press("Escape")
    press(page, "Restore")
    expect(dialog.locator("ins")).to_have_text("Paris")
    press(dialog, "Restore")
    expect(page.locator("#versions b")).to_have_text(["v3", "v2", "v1"])
    assert (store.get("a", "city").value, store.get("a", "trip")) == ("Paris", derived)
    press(page, "Undo")
    press(dialog, "Revert")
    expect(page.locator("#summary .value").first).to_have_text("Berlin")


def test_a_dialog_closes_on_back_and_when_its_memory_is_erased(page, visit, dialog, store):
    other, secret = store.put("a", "other", "Harmless"), store.put("a", "secret", "The code is xylophone")
    visit()
    page.locator("a.memory", has_text="secret").click()
    press(page, "Correct")
    page.go_back()
    expect(dialog).to_have_count(0)
    page.go_forward()
    press(page, "Correct")
    dialog.get_by_role("textbox").fill("The code is xylophone, still")
    store.erase(id=other.id)
    expect(page.locator("a.memory")).to_have_count(1)
    expect(dialog.locator("ins")).to_have_text(", still")
    store.erase(id=secret.id)
    expect(page.locator("#toast")).to_contain_text("erased or redacted meanwhile")
    expect(dialog).to_have_count(0)
    expect(page.locator("body")).not_to_contain_text("xylophone")
