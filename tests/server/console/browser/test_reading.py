"""Conversations, prompts, and the time axes."""

import re

import pytest
from playwright.sync_api import expect

from memory_interop.audit import reads
from tests.server.console.browser.chromium import move_to
from tests.server.console.sample import SPACE, write_chats

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def chats(store, clock):
    return write_chats(store.space(SPACE), clock)


def test_a_conversation_is_read_followed_and_removed(page, visit, chats):
    visit("view=conversations")
    sessions, words, space = page.locator("#sessions .title"), page.locator("#transcript .words"), chats.space
    expect(sessions).to_have_text(["dinner", "moving", "cooking"])
    page.locator("#sessions a", has_text="moving").press("Enter")
    expect(words).to_have_text([message.text for message in chats.move])
    expect(page.locator("#transcript .speaker")).to_have_text(["Ana", "assistant", "Ana"])
    expect(page.locator("#transcript time").first).to_have_text(re.compile("14 Sept? 2023, 09:00:00"))
    expect(page.locator(".message").first).to_be_focused()
    page.get_by_label("Position in the log").fill("2")
    expect(words).to_have_count(2)
    expect(sessions).to_have_text(["moving"])
    page.get_by_role("button", name="Now").click()
    space.add_messages([{"role": "user", "name": MARKUP, "content": MARKUP}], session_id="moving", mode="append")
    expect(words.last).to_have_text(MARKUP)
    space.erase(id=chats.move[0].id)
    expect(page.locator("body")).not_to_contain_text("near the river")
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("#transcript")).to_contain_text("This session has no messages")
    expect(sessions).to_have_text(["dinner", "cooking"])


def test_any_message_of_a_long_conversation_is_among_its_neighbours(page, visit, server, store):
    messages = [{"role": "user", "content": f"Line {n}"} for n in range(330)]
    said = store.add_messages(messages, session_id="long")
    for n in range(55):
        store.add_messages([messages[0] | {"timestamp": "2020-01-01"}], session_id=f"old-{n}")
    visit(f"space=default&view=conversations&session=long&memory={said[170].id}", server.token("default:read"))
    chosen, focused = page.locator('.message[aria-current="true"]'), page.locator(".message:focus .words")
    expect(chosen).to_contain_text("Line 170")
    expect(chosen).to_be_in_viewport()
    expect(page.locator("#reader header")).to_contain_text("121 to 220 of 330 messages")
    expect(page.get_by_role("button", name="Remove")).to_be_hidden()
    store.delete(id=said[170].id)
    expect(page.locator("#transcript")).to_contain_text("The chosen message is deleted or expired.")
    for name, line in {"Earlier": 119, "Later": 120, "Latest": 329}.items():
        page.get_by_role("button", name=name, exact=True).click()
        expect(focused).to_have_text(f"Line {line}")
    store.add_messages([{"role": "user", "content": "Just said"}], session_id="long", mode="append")
    last = page.locator(".message", has_text="Just said")
    expect(last).to_be_in_viewport()
    last.get_by_role("link", name="Open").click()
    expect(page.locator("#summary")).to_contain_text("Just said")
    page.go_back()
    expect(focused).to_have_text("Just said")
    page.get_by_role("button", name="Older").click()
    expect(page.locator("#sessions header")).to_have_text("51 to 56 of 56 conversations")
    page.get_by_label("Find a session").fill("D-54")
    expect(page.locator("#sessions .title")).to_have_text(["old-54"])


def test_a_prompt_shows_the_block_and_the_profile_at_any_moment(page, visit, chats):
    space, prompt = chats.space, "What can I cook for dinner in Porto?"
    before = list(reads(space))
    visit("view=prompt")
    block, profile = (page.get_by_role("region", name=name, exact=True) for name in ("Block", "Profile"))
    expect(profile.locator("pre")).to_have_js_property("textContent", str(space.profile()))
    page.get_by_role("textbox", name="Prompt").fill(prompt)
    expect(block.locator("pre")).to_have_js_property("textContent", str(space.prompt_block(prompt)))
    expect(block.locator(".tag")).to_have_text(f"about {space.prompt_block(prompt).tokens} of 1,000 tokens")
    expect(page).to_have_url(re.compile("prompt=What.can"))
    page.reload()
    page.get_by_label("Position in the log").fill("3")
    expect(block.locator("pre")).to_have_js_property("textContent", str(space.prompt_block(prompt, as_of=3)))
    expect(profile).not_to_contain_text("peanut")
    for key in ("Control+a", "5", "Enter"):
        page.get_by_label("Block's tokens").press(key)
    expect(block).to_contain_text("Nothing would be sent")
    profile.get_by_role("link").first.click()
    expect(page.locator("#summary")).to_contain_text(chats.move[0].text)
    assert list(reads(space)) == before


def test_a_slow_prompt_says_so_and_can_be_left(page, visit, chats):
    page.route("**/v1/prompt?*", lambda route: None)
    visit(f"space={SPACE}&view=prompt&prompt=dinner")
    expect(page.get_by_text("Still working")).to_be_visible()
    for view in ("Conversations", "Prompt"):
        page.get_by_role("link", name=view, exact=True).click()
    expect(page.get_by_text("Still working")).to_be_hidden()


def test_an_answer_leads_to_what_it_had_been_shown(page, visit, chats):
    chats.space.correct(chats.move[0].id, "I live in Braga.")
    page.set_viewport_size({"width": 375, "height": 667})
    visit(f"space={SPACE}&view=conversations&session=dinner")
    to_shown, shown = page.get_by_role("link", name="What it had been shown"), page.locator("#shown")
    expect(to_shown).to_have_count(2)
    assert page.locator("main").evaluate("main => main.scrollWidth") <= 375
    to_shown.first.click()
    expect(shown.locator(".part h2")).to_have_text([f"Block for “{chats.question.text}”", "Profile"])
    expect(shown.locator(".passage", has_text="near the river").first).to_contain_text("changed since")
    assert page.locator("main").evaluate("main => main.scrollWidth") <= 375
    page.get_by_role("link", name="Try this prompt at that moment").click()
    expect(page.get_by_role("textbox", name="Prompt")).to_have_value(chats.question.text)
    expect(page.locator("#sent pre").first).to_contain_text("near the river")
    for answer, text in (
        (chats.farewell, "No read was recorded in this turn"),
        (chats.diet[1], "It is not known what"),
    ):
        move_to(page, f"space={SPACE}&view=prompt&shown={answer.id}")
        expect(shown).to_contain_text(text)
    chats.space.erase(id=chats.diet[1].id)
    expect(shown.get_by_role("alert")).to_contain_text("it was erased")
    expect(page.locator("body")).not_to_contain_text("lentil")


def test_retention_counts_what_it_cannot_chart(page, visit, store):
    store.put("a", "checkpoint", {}, kind="state")
    visit("view=retention")
    retention = page.locator("#retention")
    expect(retention).to_contain_text("Not counted here: 1 memory of the kind state")
    store.put("a", "fact", "A fact")
    expect(retention).to_contain_text("With that kind, the space holds 2 memories.")
    store.erase_space()
    expect(page.locator(".tiles dd")).to_have_text(["0", "0", "0", "0", "0", "2"])
    expect(retention).to_contain_text("An erased memory counts only as erased")
    expect(retention).not_to_contain_text("Nothing to chart yet")


def test_the_axes_repeat_no_label_and_the_chart_keeps_its_cursor(page, visit, store, clock):
    store.put_many({"agent_id": "a", "key": f"k{n}", "value": n} for n in range(30))
    visit()
    expect(page.locator("#lanes .axis span")).to_have_count(1)
    page.get_by_role("link", name="Retention").click()
    labels, chart = page.locator(".chart .axis span"), page.get_by_label("Time in the chart")
    expect(labels).to_have_count(5)
    assert len(set(labels.all_inner_texts())) == 5
    clock.advance(10 * 86400)
    page.reload()
    expect(chart).to_have_attribute("aria-valuetext", re.compile("^11 Jan 2025, .*: 30 retained"))
    chart.fill("120")
    pointed = chart.get_attribute("aria-valuetext")
    clock.advance(86400)
    store.put("a", "new", "Just written")
    expect(page.locator(".tiles dd").first).to_have_text("31")
    expect(chart).to_have_attribute("aria-valuetext", pointed)
