"""What the server does for the console. The tests in browser/ drive the pages."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from memory_interop import MemoryStore
from memory_interop.audit import stats
from memory_interop.requests.events import ExportEvents, ImportEvents
from memory_interop.server.access import Grant
from memory_interop.server.console import summaries
from memory_interop.server.console.sign_in import LINK_SECONDS, LocalTokens
from tests.server.console.sample import SPACE, write_launch
from tests.server.test_every_route import OPERATIONS

DAY = 86400


def ask(http, name, **parameters):
    return http.get(OPERATIONS[name][1], params={"space": SPACE, **parameters}).raise_for_status().json()


def tally(activity):
    counts = Counter()
    for lane in activity["lanes"]:
        for cell in lane["cells"]:
            counts[lane["actor"], cell["framework"], cell["operation"]] += cell["count"]
    return counts


def logged(events):
    return Counter((event.actor, event.source_framework, event.operation) for event in events)


def test_every_file_is_served_under_the_policy_and_names_no_other_host(server):
    http, queue = server.http(""), [""]
    assert http.get("/console", follow_redirects=True).url.path == "/console/"
    for name in queue:
        answer = http.get(f"/console/{name}").raise_for_status()
        assert answer.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        assert not re.search(r"https?://(?!www.w3.org/2000/svg)", answer.text)
        queue += set(re.findall(r'(?:href="|src="|from "\./)([\w.-]+)"', answer.text)) - set(queue)
    assert {"main.js", "trace.js", "theme.css"} < set(queue)
    assert http.get("/console/signing_in.py").status_code == 404


@pytest.mark.parametrize(("after", "upto", "buckets"), [(0, 0, 7), (10, 40, 500), (5, 6, 1), (0, 9999, 3), (999, 0, 5)])
def test_activity_counts_each_event_once(server, store, clock, after, upto, buckets):
    events = list(write_launch(store, clock).space.replay())[after : upto or None]
    activity = ask(server.http(), "get_activity", after=after, upto=upto, buckets=buckets)
    assert tally(activity) == logged(events)
    assert len(activity["buckets"]) <= buckets
    assert [bucket["upto"] for bucket in activity["buckets"][-1:]] == [event.position for event in events[-1:]]


def test_summaries_are_read_in_steps_and_follow_writes_expiry_and_erasure(server, store, clock, monkeypatch):
    monkeypatch.setattr(summaries, "EVENTS_A_REQUEST", 40)
    story, http = write_launch(store, clock), server.http()
    assert ask(http, "get_activity")["position"] == 40

    def whole(name):
        while (answer := ask(http, name))["position"] < answer["head"]:
            pass
        return answer

    changes = (
        lambda: story.space.put("new", "k", 1),
        lambda: clock.advance(86400),
        story.space.sweep,
        lambda: story.space.erase(id=story.wrong.id),
    )
    for change in changes:
        change()
        assert tally(whole("get_activity")) == logged(story.space.replay())
        retained, expected = whole("get_retained"), stats(story.space).to_dict()
        assert (retained["total"], retained["by_agent"]) == (expected["total"], expected["by_agent"])
        assert sum(levels[-1] for levels in retained["by_framework"].values()) == story.space.count()


def test_reindex_advances_a_summary_and_an_erasure_drops_it_at_once(server, store, clock):
    story = write_launch(store, clock)
    ask(server.http(), "get_retained")
    story.space.put("new", "k", 1)
    story.space.reindex()
    assert [kept.position for kept in server.service.summaries.states(SPACE)] == [story.space.head()]
    story.space.erase("new", "k")
    assert server.service.summaries.states(SPACE) == []


def test_the_chart_agrees_with_the_past(server, store, clock):
    space = write_launch(store, clock).space
    retained = ask(server.http(), "get_retained", points=12)
    totals = [sum(levels) for levels in zip(*retained["by_framework"].values(), strict=True)]
    assert totals == [space.count(as_of=time) for time in retained["times"]]


def test_asking_for_the_chart_during_an_import_expires_nothing(server, store, clock):
    with MemoryStore(":memory:", embedder="none", clock=clock) as source:
        memories = [source.put("a", f"k{n}", n, ttl=10 * DAY) for n in range(4)]
        for _ in range(3):
            clock.advance(7 * DAY)
            for memory in memories:
                source.touch(id=memory.id, ttl=10 * DAY)
        lines = source.run(ExportEvents())
    space, http, expired = store.space(SPACE), server.http(), []
    for start in range(0, len(lines), 4):
        space.run(ImportEvents(events=lines[start : start + 4]))
        retained = ask(http, "get_retained")
        assert retained["total"] == stats(space).to_dict()["total"]
        expired.append(retained["total"]["expiries"])
    assert expired == [4, 4, 0, 0]
    assert set(retained["by_framework"]["none"]) == {4}


def test_the_chart_runs_until_now_and_keeps_a_chosen_time(server, store, clock):
    space, http = store.space(SPACE), server.http()
    space.put("a", "k", 1, ttl=DAY)
    space.put("a", "checkpoint", 1, kind="state")
    assert len(set(ask(http, "get_retained", points=5)["times"])) == 5
    clock.advance(4 * DAY)
    retained = ask(http, "get_retained", points=5, including="2025-01-01T20:00:00Z")
    assert [time[8:13] for time in retained["times"]] == ["01T00", "01T20", "03T00", "04T00", "05T00"]
    assert (retained["by_framework"], retained["left_out"]) == ({"none": [1, 1, 0, 0, 0]}, 1)
    assert http.get("/v1/retained", params={"space": SPACE, "including": "soon"}).status_code in (400, 422)


def test_a_summary_is_not_shared_with_a_token_that_reads_less(server, store, clock):
    write_launch(store, clock)
    narrowed = server.http(server.token(Grant(SPACE, ["read"], agent_ids=["writer"])))
    stranger = server.http(server.token("other:admin"))
    for name in ("get_activity", "get_retained", "get_rights"):
        ask(server.http(), name)
        assert stranger.get(OPERATIONS[name][1], params={"space": SPACE}).status_code == 403
    assert [lane["actor"] for lane in ask(narrowed, "get_activity")["lanes"]] == ["writer"]
    assert list(ask(narrowed, "get_retained")["by_agent"]) == ["writer"]
    assert ask(narrowed, "get_rights") == {"rights": ["read"]}
    assert len(ask(server.http(), "get_activity")["lanes"]) == 5


def test_a_link_signs_in_once_in_time_and_only_to_its_own_process(server, store, clock):
    assert server.http("any").post("/console/sign-in").status_code == 401
    ordinary = server.service.tokens
    tokens = server.service.tokens = LocalTokens(store)
    assert server.http("wrong").post("/console/sign-in").status_code == 401
    assert server.http(tokens.code).get("/v1/me").status_code == 401
    secret = server.http(tokens.code).post("/console/sign-in").json()["secret"]
    assert server.http(tokens.code).post("/console/sign-in").status_code == 401
    minted = server.http(secret).post("/v1/tokens", json={"grants": [{"space": "*", "rights": ["admin"]}]})
    assert [ordinary.verify(each) for each in (secret, minted.json()["secret"])] == [None, None]
    late = LocalTokens(store)
    clock.advance(LINK_SECONDS)
    assert late.redeem(late.code) is None


def test_ui_on_a_server_points_to_its_console(server, monkeypatch):
    monkeypatch.setenv("MEMORY_INTEROP_TOKEN", server.admin)
    command = [sys.executable, "-m", "memory_interop", "ui", "--no-browser", "--location", server.url]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, "Open /console/" in result.stderr) == (2, True)
