"""Reasoning models' replies and busy services. The server is a stand-in."""

import json

import pytest

from memory_interop import BackendUnavailable
from memory_interop.learning import MalformedOutput, distill
from tests.learning.scripted import Script, completion, facts, known, say

DRAFT, FINAL = json.dumps(facts(("A draft", 1))), json.dumps(facts(("The answer", 1)))


@pytest.mark.parametrize(
    "content",
    [
        f"<think>Perhaps {DRAFT}</think>{FINAL}",
        f"Perhaps {DRAFT}. No.\n</think>\n{FINAL}",
        f"{DRAFT}</think>```json\n{FINAL}\n```",
        f"[THINK]{DRAFT}[/THINK]{FINAL}",
        [{"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}, {"type": "text", "text": FINAL}],
        [
            {"type": "reasoning", "text": DRAFT},
            {"type": "text", "text": FINAL[:9]},
            {"type": "text", "text": FINAL[9:]},
        ],
    ],
)
def test_a_draft_among_the_thoughts_is_not_the_answer(store, service, content):
    service.answer = lambda _: (200, {"choices": [{"message": {"content": content}}]})
    say(store, "one")
    assert (distill(store, "s", llm=service.url).errors, known(store)) == ((), ["The answer"])


def test_thoughts_that_were_cut_off_are_no_answer(store):
    say(store, "one")
    with pytest.raises(MalformedOutput):
        distill(store, "s", llm=Script(f"<think>Perhaps {DRAFT}, or"), attempts=1)


def test_an_answer_may_quote_the_closing_tag(store):
    say(store, "one")
    assert distill(store, "s", llm=Script(facts(("It prints </think>", 1)))).added[0].text == "It prints </think>"


@pytest.mark.parametrize(
    ("retry_after", "pauses"), [("7", [7, 7]), ("Sat, 01 Jan 2000 00:00:00 GMT", [0, 0]), ("soon", [1, 2])]
)
def test_a_busy_service_is_asked_again_when_it_says(store, service, monkeypatch, retry_after, pauses):
    monkeypatch.setattr("memory_interop.learning.models.sleep", (slept := []).append)
    replies = [(429, {}), (503, {}), completion(facts(("The answer", 1)))]
    service.answer, service.reply_headers = lambda _: replies.pop(0), {"Retry-After": retry_after}
    say(store, "one")
    distill(store, "s", llm=service.url)
    assert (known(store), slept) == (["The answer"], pauses)


@pytest.mark.parametrize(("retry_after", "requests"), [("0", 4), ("3600", 1)])
def test_a_lasting_rate_limit_is_named(store, service, retry_after, requests):
    service.answer, service.reply_headers = lambda _: (429, {}), {"Retry-After": retry_after}
    say(store, "one")
    with pytest.raises(BackendUnavailable, match=r"429.*rate limit") as raised:
        distill(store, "s", llm=service.url)
    assert (len(service.requests), "key" in str(raised.value)) == (requests, False)
