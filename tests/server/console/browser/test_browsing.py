import re

import pytest
from playwright.sync_api import expect

from tests.server.console.sample import agent


def keys(page):
    return page.locator("#list .key")


def newest(space, **options):
    return [memory.key for memory in space.query(order_by="-updated", limit=50, **options)]


def test_a_space_is_chosen_and_back_returns(page, visit, story, store):
    store.space("zoë & co/#1").put("a", "only", "Something else")
    visit()
    expect(keys(page)).to_have_text(newest(story.space))
    page.get_by_label("Space").select_option("zoë & co/#1")
    expect(keys(page)).to_have_text(["only"])
    page.reload()
    expect(keys(page)).to_have_text(["only"])
    page.go_back()
    expect(keys(page)).to_have_text(newest(story.space))


def test_a_space_is_found_among_hundreds(page, visit, store):
    for number in range(205):
        store.space(f"user-{number:03}").put("a", f"key-{number}", "text")
    visit()
    page.get_by_label("Space").select_option(label="Find another…")
    page.get_by_label("Its name starts with").fill("user-204")
    expect(page.locator("dialog li")).to_have_text(["user-204"])
    page.keyboard.press("Enter")
    expect(keys(page)).to_have_text(["key-204"])


def test_each_score_is_explained(page, visit, story):
    visit()
    page.get_by_role("searchbox").fill("launch in Lisbon")
    hits = story.space.search("launch in Lisbon", top_k=50, explain=True)
    expect(page.locator(".score b")).to_have_text([f"{hit.score:.2f}" for hit in hits])
    expect(keys(page)).to_have_text([hit.key for hit in hits])
    for name in ("meaning", "keywords"):
        expect(page.locator(".shares").first).to_contain_text(f"{name} +{hits[0].explanation[name]:.2f}")


def test_dragging_shows_list_and_search_as_they_were(page, visit, story):
    visit()
    expect(page.locator(".lane")).to_have_count(5)
    box, then = page.get_by_role("slider").bounding_box(), story.right.position
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * then / story.space.head(), box["y"] + 30, steps=8)
    expect(keys(page)).to_have_text(newest(story.space, as_of=then))  # before the button is let go
    page.mouse.up()
    expect(page.locator("#list header")).to_have_text(f"{story.space.count(as_of=then)} memories as of position {then}")
    page.get_by_role("searchbox").fill("launch in Lisbon")
    expect(page).to_have_url(re.compile(f"q=launch.in.Lisbon&at={then}$"))
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("launch in Lisbon")
    expect(page.locator("#list .text").first).to_have_text(story.right.text)
    page.get_by_role("button", name="Now").click()
    expect(page.locator("#list .text").first).to_have_text(story.wrong.text)


def test_lanes_are_coloured_by_framework_and_filter_the_list(page, visit, story):
    visit()

    def colour(name):
        mark = page.locator(".lane", has_text=name).locator("i:not(.removal)").first
        return mark.evaluate("mark => getComputedStyle(mark, '::before').backgroundColor")

    assert colour("planner") == colour("researcher")
    assert len({colour(name) for name in ("planner", "scout", "writer", "support")}) == 4
    page.locator(".lane a", has_text="scout").click()
    expect(keys(page)).to_have_text(newest(story.space, filter={"actor": "scout"}))


def test_writes_and_erasures_arrive_live(page, visit, story):
    visit(f"space=launch-team&memory={story.email.id}")
    expect(page.locator("#versions")).to_contain_text(story.email.text)
    story.space.put("newcomer", "hello", "Just arrived")
    expect(page.locator("#list .new .key")).to_have_text("hello")
    expect(page.locator(".lane", has_text="newcomer")).to_be_visible()
    story.space.erase(id=story.email.id)
    expect(page.locator("#summary")).to_contain_text("This memory was erased")
    expect(page.locator("body")).not_to_contain_text(story.email.text)


def test_a_memory_has_diffs_and_a_trace(page, visit, story):
    visit()
    page.locator("a.memory", has_text="launch-date").click()
    latest = page.locator("#versions li").first
    expect(latest.locator("del")).to_have_text(["12"])
    expect(latest.locator("ins")).to_have_text(["2"])
    expect(page.locator(".node .key")).to_have_text(["forum-post", "launch-date", "code-freeze", "reply", "newsletter"])
    expect(page.locator(".edge.derived")).to_have_count(2)
    expect(page.locator(".edge.exposed")).to_have_count(2)
    page.get_by_role("link", name=f"position {story.right.position}").click()
    expect(page.locator("#summary .value").first).to_have_text(story.right.text)
    page.locator(".node", has_text="newsletter").click()
    expect(page.locator("#summary")).to_contain_text("It had not been written yet")


def test_a_long_history_and_a_wide_trace_unfold(page, visit, story):
    for number in range(25):
        budget = story.space.put("team", "budget", {"euros": number})
    for number in range(5):
        agent(story.space, "writer").put("writer", f"quote-{number}", "A quote", derived_from=[budget])
    visit(f"space=launch-team&memory={budget.id}")
    page.get_by_role("button", name="Show earlier (6 events)").click()
    expect(page.locator("#versions li")).to_have_count(26)
    page.get_by_role("button", name="Show more (2 hidden)").click()
    expect(page.locator(".edge")).to_have_count(5)


def test_retention_is_charted(page, visit, story):
    visit()
    page.get_by_role("link", name="Retention").click()
    expect(page.locator(".tiles dd").first).to_have_text(str(story.space.count()))
    expect(page.locator(".plot polygon")).to_have_count(4)
    chart = page.get_by_label("Time in the chart")
    chart.press("Home")
    expect(chart).to_have_attribute("aria-valuetext", re.compile(r"^1 Jan 2025, .*: 1 retained"))


def test_it_works_by_keyboard(page, visit, story):
    visit()
    expect(keys(page).first).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("launch in Lisbon")
    expect(page.locator("#list .text").first).to_have_text(story.wrong.text)
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Correct")).to_be_visible()
    for key in ("Tab", "Enter", "Control+a"):
        page.keyboard.press(key)
    page.keyboard.type("The launch in Lisbon [j/k]")
    expect(page.get_by_role("button", name="Save correction")).to_be_enabled()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#list .text").first).to_have_text("The launch in Lisbon [j/k]")
    expect(page.get_by_role("button", name="Correct")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("a.memory").first).to_be_focused()
    head = story.space.head()
    expect(page.locator("#moment")).to_contain_text(f"{head} events")
    page.keyboard.press("[")
    page.get_by_role("slider").press("ArrowLeft")
    expect(page.locator("#moment")).to_contain_text(f"position {head - 2} of {head}")
    page.keyboard.press("n")
    expect(page.locator("#connection")).to_have_text("Live")


def test_the_theme_follows_the_system_until_one_is_chosen(page, visit, story):
    visit()
    light, dark, bar = "rgb(255, 255, 255)", "rgb(21, 24, 34)", page.locator("#bar")
    expect(bar).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(bar).to_have_css("background-color", dark)
    page.get_by_role("button", name="Light").click()
    page.reload()
    expect(page.get_by_role("button", name="Dark")).to_be_visible()
    expect(bar).to_have_css("background-color", light)


@pytest.mark.parametrize("width", [340, 900])
def test_nothing_overflows_a_narrow_screen(page, visit, story, server, width):
    long = story.space.put("a" * 300, "k" * 300, "x" * 5000, derived_from=[story.wrong])
    page.set_viewport_size({"width": width, "height": 700})
    visit()
    views = {"": "a.memory", f"memory={long.id}": ".node", "view=retention": "td", "view=consent": ".demands"}
    for fragment, part in views.items():
        page.goto(f"{server.url}/console/#space=launch-team&{fragment}")
        expect(page.locator(part).first).to_be_visible()
        for area in ("html", "main", "#list", "#detail"):
            assert page.locator(area).evaluate("area => area.scrollWidth - area.clientWidth") == 0, (fragment, area)


def test_it_does_bounded_work_at_100_000_events(page, visit, store, monkeypatch):
    count, read, real = 100_000, [], store.engine.list_events
    store.put_many({"agent_id": f"agent-{n % 30}", "key": f"k{n}", "value": f"Note {n}"} for n in range(count))

    def counted(*arguments):
        page = real(*arguments)
        read.append(len(page.events))
        return page

    monkeypatch.setattr(store.engine, "list_events", counted)
    sizes = []
    page.on("response", lambda response: sizes.append(int(response.headers["content-length"])))
    visit()
    expect(keys(page).first).to_have_text("k99999")
    expect(page.locator(".lane", has_text="all others").locator("small")).to_have_text("19,998", timeout=120_000)
    page.get_by_role("slider").fill("50000")
    expect(page.locator("#list header")).to_have_text("50,000 memories as of position 50,000")
    expect(keys(page).first).to_have_text("k49999")
    page.get_by_label("Zoom in").click()
    expect(page).to_have_url(re.compile("from=37500&to=62500"))
    expect(page.locator(".lane", has_text="all others").locator("small")).to_have_text("4,998")
    assert sum(read) < 1.05 * count  # the log was read once, for all of that
    assert page.locator("*").count() < 6000
    assert max(sizes) < 400_000
