import re
import threading

import pytest
from playwright.sync_api import expect

from memory_interop.recall.index import vectors
from memory_interop.server.access import Access
from memory_interop.testing import FakeEmbedder
from tests.server.console.browser.chromium import move_to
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
    for number in range(22):
        agent(story.space, "writer").put("writer", f"quote-{number}", "A quote", derived_from=[budget])
    visit(f"space=launch-team&memory={budget.id}")
    page.get_by_role("button", name="Show earlier (6 events)").click()
    expect(page.locator("#versions li")).to_have_count(26)
    page.get_by_role("button", name="Show more (2 hidden)").click()
    expect(page.locator(".edge")).to_have_count(22)
    expect(page.locator(".node.origin")).to_be_in_viewport()


def test_a_trace_shows_13_sources_and_the_links_between_them(page, visit, store):
    sources = [store.put("a", f"source-{n}", f"Claim {n}") for n in range(12)]
    sources.append(store.put("a", "rumour", "The wrong one", derived_from=[sources[3]]))
    visit(f"space=default&memory={store.put('a', 'answer', 'So', derived_from=sources).id}")
    expect(page.locator(".node .key")).to_have_text([*(source.key for source in sources), "answer"])
    expect(page.locator(".edge")).to_have_count(14)
    page.locator(".node", has_text="rumour").hover()
    expect(page.locator(".lit")).to_have_count(2)
    assert page.locator("#trace").evaluate("area => area.scrollWidth - area.clientWidth") == 0


def test_a_slow_search_says_so_and_can_be_left(page, visit, story):
    visit()
    expect(keys(page).first).to_be_visible()
    held = []
    page.route("**/v1/search?*", lambda route: held.append(route))
    page.get_by_role("searchbox").fill("launch")
    expect(page.get_by_text("The first search of a large space")).to_be_visible()
    expect(page.locator("a.memory, #list header")).to_have_count(0)
    page.get_by_role("searchbox").fill("")
    expect(keys(page)).to_have_text(newest(story.space))
    page.unroute("**/v1/search?*")

    page.route("**/v1/query?*", lambda route: None)
    page.get_by_role("slider").fill("2")
    expect(page.locator("#moment")).to_contain_text("position 2 of")
    expect(page.locator("#list header")).to_have_text(f"{story.space.count()} memories")  # as the rows still are


@pytest.mark.filterwarnings("ignore::memory_interop.DegradedWarning")
def test_a_search_of_an_unindexed_space_answers_and_says_that_it_is_degraded(page, visit, store, monkeypatch):
    gate, embed = threading.Event(), FakeEmbedder.embed

    def gated(self, texts):
        assert threading.current_thread().name != "memory-interop-index" or gate.wait(60)
        return embed(self, texts)

    monkeypatch.setattr(FakeEmbedder, "embed", gated)
    monkeypatch.setattr(vectors, "PATIENCE", 0)
    monkeypatch.setattr(vectors, "_SHORT_WAIT", 1e-3)
    store.put_many({"agent_id": "a", "key": f"k{n}", "value": f"Note item{n}"} for n in range(600))
    try:
        visit("space=default&q=item3")
        expect(page.locator("#list .caution")).to_contain_text("Degraded: this goes by keywords")
        expect(keys(page).first).to_have_text("k3")
    finally:
        gate.set()


def test_nonsense_is_not_said_to_have_hits(page, visit, store):
    store.put_many({"agent_id": "a", "key": f"k{n}", "value": f"Note {n}"} for n in range(60))
    visit("space=default&q=zxqv")
    expect(page.locator("#list header")).to_contain_text("No hit has these words. The 10 nearest")
    expect(keys(page)).to_have_count(10)
    page.get_by_role("button", name="Show more").click()
    expect(keys(page)).to_have_count(50)


def test_j_and_k_go_on_from_the_open_memory(page, visit, story):
    names = newest(story.space)
    visit()
    page.locator("a.memory").nth(3).click()
    for key, place in (("j", 4), ("j", 5), ("k", 4)):
        page.keyboard.press(key)
        expect(page.locator("#summary h2")).to_contain_text(names[place])


def test_a_phone_shows_several_rows_every_view_and_whole_tags(page, visit, story, store):
    Access(store).demand("launch-team", agent_id="agent" * 40, purpose="To test", rights=["read"], duration=60)
    page.set_viewport_size({"width": 375, "height": 667})
    visit()
    for part in (page.locator("a.memory").nth(2), page.locator("#to-manage")):
        expect(part).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Timeline").click()
    expect(page.locator(".lane").first).to_be_visible()
    page.locator("#to-consent").click()
    long, short = (page.locator(".demands li", has_text=name).locator(".tag") for name in ("agentagent", "travel"))
    assert long.first.bounding_box()["height"] == pytest.approx(short.first.bounding_box()["height"], abs=1)


def test_manage_is_offered_to_any_token_with_no_space_open(page, visit, server):
    visit(token=server.token("nobody/*:write"))
    page.locator("#to-manage").click()
    expect(page.locator("#manage")).to_have_js_property("hidden", False)
    expect(page.locator("#no-space")).to_be_hidden()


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
    for key in ("Tab", "Tab", "Tab", "Enter"):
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
def test_nothing_overflows_a_narrow_screen(page, visit, story, width):
    long = story.space.put("a" * 300, "k" * 300, "x" * 5000, derived_from=[story.wrong])
    page.set_viewport_size({"width": width, "height": 700})
    visit("space=launch-team")
    views = {"": "a.memory", f"memory={long.id}": ".node", "view=retention": "td", "view=consent": ".demands"}
    for fragment, part in views.items():
        move_to(page, f"space=launch-team&{fragment}")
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

    store.count({"actor": "nobody"})  # waits for the catalog, which a server builds in the background
    fetched, log = [], store.engine.log

    def counting(method):
        return lambda *given, **named: (records := method(*given, **named), fetched.append(len(records)))[0]

    for name in ("read", "fetch", "scan", "trail"):
        monkeypatch.setattr(log, name, counting(getattr(log, name)))
    dialog = page.get_by_role("dialog")
    move_to(page, f"space=default&memory={store.get('agent-1', 'k1').id}")
    expect(page.locator(".node")).to_have_count(1)
    page.get_by_role("button", name="Revert").click()
    expect(dialog).to_contain_text("1 memory would change")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Delete").click()
    dialog.get_by_role("button", name="Delete").click()
    page.get_by_label("Current or deleted").select_option("deleted")
    expect(keys(page)).to_have_text(["k1"])
    page.get_by_role("button", name="Undo").click()
    dialog.get_by_role("button", name="Revert").click()
    expect(page.locator("#toast")).to_contain_text("Reverted 1 write.")
    assert sum(fetched) < count / 10
