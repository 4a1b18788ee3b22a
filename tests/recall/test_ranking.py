"""What ranking must get right, with the real models."""

from datetime import date, timedelta

import numpy as np
import pytest

from memory_interop.recall.arrays import nth_best
from memory_interop.recall.ranking.cross_encoder import shared_cross_encoder
from memory_interop.recall.text.dates import periods_in, relatives_in

FACTS = [
    "Dana is allergic to peanuts",
    "The staging database runs PostgreSQL 16",
    "The team meets on Tuesday mornings",
    "Invoices are due within thirty days",
    "The office dog is called Biscuit",
    "Hello everyone, good to see you all",
]


@pytest.fixture
def store(open_store):
    return open_store(embedder="default")


def say(store, session, *turns, when=None):
    messages = [
        dict(zip(("name", "content"), turn.split(": ", 1), strict=True), role="user", timestamp=when) for turn in turns
    ]
    return store.add_messages(messages, session_id=session)


def test_an_answer_is_found_by_the_words_of_its_question(store):
    say(store, "1", "Ann: Where did you go on holiday?", "Bob: We took a cabin near Bergen.")
    say(store, "2", "Ann: The printer is jammed.", "Bob: We took a cabin near Tromso.")
    hits = [hit for hit in store.search("Where did Bob go on holiday?", explain=True) if "cabin" in hit.text]
    assert ["Bergen" in hit.text for hit in hits] == ["neighbours" in hit.explanation for hit in hits] == [True, False]


def test_the_named_speaker_comes_first(store):
    say(store, "1", "Ann: Bob, I have taken up the cello.")
    say(store, "2", "Bob: Ann, I have taken up the cello.")
    for name in ("Ann", "Bob"):
        assert store.search(f"Which instrument does {name} play?")[0].context["name"] == name


def test_the_named_date_comes_first(store):
    for month in (3, 7, 11):
        say(store, str(month), f"Ann: I went hiking with {month} friends.", when=f"2023-{month:02}-10")
    for query, month in (("in July", 7), ("on 10 November 2023", 11), ("around 2023-03-09", 3)):
        assert store.search(f"Who went hiking {query}?")[0].valid_from.month == month


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("on May 8th, 2023", [(2023, 5, 8)]),
        ("the 3rd of Sept. 2021 and in 2019", [(2021, 9, 3), (2019, None, None)]),
        ("March 2020", [(2020, 3, None)]),
        ("2024\u5e742\u670830\u65e5", [(2024, 2, 30)]),
        ("May I ask about the market? ERR-2023 on port 20230", []),
    ],
)
def test_dates_in_a_query(query, expected):
    assert [period[:3] for period in periods_in(query)] == expected


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("Yesterday", "2026-03-03"),
        ("the day after tomorrow", "2026-03-06"),
        ("last Wednesday", "2026-02-25"),
        ("next Friday", "2026-03-06"),
        ("last weekend", "weekend of 2026-02-28"),
        ("two weeks ago", "week of 2026-02-16"),
        ("3 months ago", "2025-12"),
        ("next year", "2027"),
        ("the last week of term, in our next year there", None),
    ],
)
def test_relative_dates(words, meant):
    assert list(map(str, relatives_in(words, date(2026, 3, 4)))) == [meant] * bool(meant)


def test_a_relative_date_in_a_query_counts_from_the_moment_that_is_searched(store, clock):
    for days, topic in ((40, "logging"), (7, "billing"), (1, "backups")):
        store.remember(f"We decided to replace the {topic}", valid_from=clock.now - timedelta(days))
    then = store.head()
    assert "billing" in store.search("What did we decide last week?")[0].text
    clock.advance(30 * 86_400)
    store.remember("We decided to replace the alerts", valid_from=clock.now - timedelta(1))
    assert "alerts" in store.search("What did we decide yesterday?")[0].text
    assert "backups" in store.search("What did we decide yesterday?", as_of=then)[0].text


def test_a_date_outweighs_likeness_when_it_is_most_of_the_query(store, clock):
    store.remember("Decided", valid_from=clock.now - timedelta(90))
    store.remember("The team decided on a queue with retries, replacing cron", valid_from=clock.now - timedelta(1))
    assert "queue" in store.search("What did we decide yesterday?")[0].text


def test_a_day_is_found_in_a_message_that_called_it_tomorrow(store):
    for day, whom in ((2, "dentist"), (9, "physio"), (16, "optician")):
        say(store, whom, f"Ann: I see the {whom} tomorrow.", when=f"2023-03-{day:02}")
    assert "physio" in store.search("Whom did Ann see on 10 March 2023?")[0].text


def test_of_facts_that_say_nearly_the_same_the_newer_is_first_at_each_moment(store, clock):
    for number in range(80):
        store.remember(f"The deployed version of the shop is 1.{number}.0")
        clock.advance(86_400)
    for as_of, version in ((None, "1.79.0"), (50, "1.49.0")):
        hit = store.search("Which version of the shop is deployed?", as_of=as_of, explain=True)[0]
        assert hit.text.endswith(version)
        assert sum(hit.explanation.values()) == pytest.approx(hit.score, abs=1e-5)


def test_a_newer_fact_does_not_pass_one_that_the_query_names(store, clock):
    for text in ("Priya is the team lead", "Marco is the team lead"):
        store.remember(text)
        clock.advance(86_400)
    assert [store.search(query)[0].text[:5] for query in ("Who leads the team?", "Is Priya a lead?")] == [
        "Marco",
        "Priya",
    ]


def test_exact_texts_and_rare_identifiers_come_first_among_chatter(store):
    chatter = [f"Ann: I keep hitting an error when the deploy of my service fails, attempt {n}." for n in range(20)]
    say(store, "1", *chatter[:10], "Bob: ZX-4471?", *chatter[10:])
    store.put_many(
        {"agent_id": "a", "key": str(n), "value": {"ticket": f"OPS-{n}", "state": "open"}} for n in range(4400, 4480)
    )
    assert store.search("Why does the deploy of my service fail with the error ZX-4471?")[0].text == "ZX-4471?"
    assert store.search("what is the state of OPS-4471")[0].key == "4471"
    for memory in store.query()[::7]:
        assert [(hit.id, hit.score) for hit in store.search(memory.text, top_k=1)] == [(memory.id, 1)]


@pytest.mark.parametrize(
    ("stored", "others", "query"),
    [
        ("See https://tracker.example/browse/PROJ-4821 for it", "PROJ-482{} is open", "PROJ-4821"),
        ("The service listens on 10.0.3.7:5432", "10.0.3.{}", "10.0.3.7"),
        (
            "order_id=ORD-777 refunded",
            "The status of order ORD-77{} is shipped",
            "What is the status of order ORD-777?",
        ),
        (
            "We retired kube-prod-west",
            "The cluster kube-prod-west{} runs version 9",
            "Which version does the cluster kube-prod-west run?",
        ),
        ("QXZTRW", "The booking code for flight {} is lost", "Which flight has the booking code QXZTRW?"),
    ],
)
def test_an_identifier_is_found_wherever_it_stands(store, stored, others, query):
    for text in (*map(others.format, range(2, 7)), stored):
        store.remember(text)
    assert store.search(query)[0].text == stored


def test_a_short_fact_is_not_buried_under_long_messages(store):
    talk = "I was thinking about dinner and snacks again, as I love peanut sauces, and I wonder what our guests eat. "
    say(store, "1", *(f"Dana: {talk * 3} That makes {n} ideas." for n in range(30)))
    store.remember(FACTS[0])
    for query in ("What is Dana allergic to?", "Do I have any food allergies?"):
        assert store.search(query)[0].text == FACTS[0]


def test_four_wordings_of_a_fact_do_not_fill_the_top_five(store):
    wordings = [
        "Alice prefers dark mode",
        "Alice likes dark mode",
        "Alice prefers to use dark mode",
        "Dark mode is what Alice prefers",
    ]
    others = ["Alice prefers tabs to spaces", "Alice likes large fonts", "Alice prefers short answers"]
    for text in wordings + others + FACTS:
        store.remember(text)
    top = [hit.text for hit in store.search("What does Alice prefer?", top_k=5)]
    assert (len(set(top) & set(wordings)), set(others) <= set(top)) == (2, True)


def test_a_corrected_fact_outranks_the_message_that_it_came_from(store):
    (message,) = say(store, "1", "Ann: My office is in the Lisbon building.")
    fact = store.correct(store.remember("Ann works in Lisbon", derived_from=[message]), "Ann moved to Porto")
    assert [hit.id for hit in store.search("Which building is my office in?")] == [fact.id, message.id]


def test_the_cross_encoder_gives_its_makers_published_scores():
    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    logits = [shared_cross_encoder().logit("How many people live in Berlin?", passage) for passage in passages]
    assert logits == pytest.approx([8.607, -4.320], abs=0.01)


def test_rerank_prefers_the_answer_to_an_echo_of_the_question(store):
    store.remember("Dana left the old car with her father")
    answer = store.remember("Dana's father turned 71 this year")
    question = "How old is Dana's father?"
    assert store.search(question)[0].id != answer.id
    hits = store.search(question, rerank=True, explain=True)
    assert hits[0].id == answer.id
    assert sum(hits[0].explanation.values()) == pytest.approx(hits[0].score, abs=1e-5)
    assert hits[0].explanation["rerank"] > 0


@pytest.mark.parametrize("levels", [1, 3, 10**6])
def test_the_nth_best_of_many_is_exact(levels):
    scores = (np.random.default_rng(0).integers(0, levels, 50_000) / levels).astype(np.float32)
    assert nth_best(scores, 33) == np.sort(scores)[-33]


def test_a_memory_with_no_text_is_found_only_by_its_vector(store):
    messages = [{"role": "assistant", "content": text} for text in ("", " ", "I moved to Oslo")]
    store.add_messages(messages, session_id="s", mode="append")
    store.put("a", "picture", 1, text="", vector=[1, 0])
    assert [hit.text for hit in store.search("Oslo")] == ["I moved to Oslo"]
    assert [hit.key for hit in store.search(vector=[1, 0])] == ["picture"]
