"""What a model is sent, with the real embedder."""

import base64
import random
from datetime import timedelta

import numpy as np
import pytest

from benchmarks.sent import gpt2_tokens
from memory_interop.testing import FakeEmbedder

KEY = "sk-live-" + "9f8e7d6c5b4a" * 3
YEAR = {
    "2024-01-08": [
        "Hi! I'm Noor. I live in Leeds, in Headingley, and I work as a teacher.",
        "Nice to meet you, Noor! How can I help?",
        "I'm vegan, and I have a severe nut allergy.",
        "Understood.",
    ],
    "2024-01-22": [
        "Can you find me somewhere to eat tonight?",
        "Since you're vegan and live in Headingley, try Green Fork, a vegan restaurant in Leeds. Shall I book it?",
        "yes please",
        "Done.",
        "thanks!",
        "You're welcome!",
    ],
    "2024-02-10": [
        "My sister Zara's birthday is on 14 March.",
        "Noted.",
        "My friend Tom's birthday is on 2 June.",
        "Noted.",
    ],
    "2024-03-04": ["I twisted my knee yesterday on the stairs.", "Sorry to hear that."],
    "2024-04-02": [f"my api key is {KEY} and the password is Tr0ub4dor&3", "Please rotate that key."],
    "2024-05-05": ["Big news: I moved! I'm in Valencia now.", "Congratulations on the move!"],
    "2024-06-11": ["I'm no longer vegan by the way, I started eating fish again.", "Thanks for telling me."],
}


@pytest.fixture
def store(open_store):
    return open_store(embedder="default")


@pytest.fixture
def year(store):
    for day, turns in YEAR.items():
        talk(store, day, *turns, when=day)
    return store


def talk(store, session, *turns, when=None, roles=("user", "assistant")):
    messages = [{"role": roles[n % 2], "content": turn, "timestamp": when} for n, turn in enumerate(turns)]
    return store.add_messages(messages, session_id=session)


def lines(block):
    return block.splitlines()[2:-1]


def test_a_request_gets_what_bears_on_it_as_it_stands_now_in_time_order(year):
    block = year.prompt_block("book me a restaurant")
    assert [word in block for word in ("nut allergy", "Valencia", "no longer vegan")] == [True] * 3
    assert [word in block for word in ("yes please", "thanks!", "Congratulations", "Understood")] == [False] * 4
    days = [line for line in lines(block) if line[0].isdigit()]
    assert days == sorted({memory.valid_from.date().isoformat() for memory in block.memories})


@pytest.mark.parametrize("options", [{"max_tokens": tokens} for tokens in range(40, 200, 8)] + [{"top_k": 1}])
def test_however_little_fits_the_older_statement_never_goes_without_the_newer(year, options):
    block = year.prompt_block("Am I vegan?", **options)
    assert "no longer vegan" in block or "vegan" not in block
    assert block or options["max_tokens"] < 80


def test_a_short_answer_stands_under_its_own_question(store):
    turns = ["Are you allergic to penicillin?", "Yes, I am", "Do you smoke?", "No, never"]
    talk(store, "intake", *turns, roles=("assistant", "user"))
    for prompt, question in (("Do I smoke?", 2), ("Which drugs am I allergic to?", 0)):
        assert f"- assistant: {turns[question]}\n- user: {turns[question + 1]}" in store.prompt_block(prompt)


def test_an_answer_follows_its_question_past_tool_calls_corrections_and_other_sessions(store):
    (question,) = talk(store, "a", "Do you smoke cigars?", roles=("assistant",))
    talk(store, "b", "I collect cigars from Cuba.")
    store.add_messages([{"role": "tool", "content": "saved"}], session_id="a", mode="append")
    (answer,) = store.add_messages([{"role": "user", "content": "No"}], session_id="a", mode="append")
    store.correct(answer, "Yes")
    assert "Do you smoke cigars?\n- user: Yes" in store.prompt_block("Do I smoke cigars?")
    store.erase(id=question.id)
    assert lines(store.prompt_block("Do I smoke cigars?"))[1:] == ["- user: I collect cigars from Cuba."]


def test_a_gap_is_marked_where_a_line_would_be_read_as_the_answer(store):
    turns = [("Ann", "I adopted a beagle puppy. Do you like gardening?"), ("Bob", "thanks"), ("Ann", "lol")]
    turns += [("Bob", "Absolutely wonderful, my parents bred beagle puppy litters for twenty happy years.")]
    store.add_messages([{"role": "user", "name": name, "content": text} for name, text in turns], session_id="s")
    assert lines(store.prompt_block("Who has a beagle puppy?"))[2] == "..."


def test_a_message_that_is_known_to_be_superseded_is_marked_and_brings_its_correction(store):
    first, second = talk(store, "1", "My office is in the Lisbon building.", "I sit by the lift.", roles=("user",) * 2)
    store.correct(store.remember("Works in Lisbon", derived_from=[first]), "Porto, since May")
    store.remember("Corner desk", derived_from=[second], context={"supersedes": second.id})
    assert lines(store.prompt_block("Where in the building is my office, and do I sit by the lift?"))[1:] == [
        "- user (outdated): My office is in the Lisbon building.",
        "- user (outdated): I sit by the lift.",
        "- Porto, since May",
        "- Corner desk",
    ]
    assert lines(store.profile())[1:] == ["- Porto, since May", "- Corner desk"]


def test_a_fact_that_is_said_again_outdates_nothing(store):
    first, second = talk(store, "1", "I live in Oslo.", "As I said, Oslo is home.", roles=("user",) * 2)
    store.remember("Lives in Oslo", derived_from=[first])
    store.remember("Lives in Oslo", derived_from=[second])
    block = store.prompt_block("Where do I live?")
    assert ("Oslo" in block, "outdated" in block) == (True, False)


def test_relative_dates_are_spelt_out(year):
    assert "on the stairs. [yesterday (2024-03-03)]" in year.prompt_block("When did I hurt my knee?")
    talk(year, "late", "I fly to Rome tomorrow.", when="2024-07-01")
    assert "I fly to Rome tomorrow (2024-07-02)." in year.prompt_block("When is my flight?")


def test_the_history_says_who_is_meant(year):
    for name, day in (("my sister Zara", "14 March"), ("my friend Tom", "2 June")):
        history = [{"role": "user", "content": f"I need a birthday present for {name}"}]
        history += [{"role": "assistant", "content": [{"type": "text", "text": "How about a book?"}]}]
        assert [day in m.text for m in year.prompt_block("and when is it?", history=history, top_k=1).memories] == [
            True
        ]


def test_a_yes_recalls_what_the_offer_needs(year):
    history = [{"role": "assistant", "content": "Shall I pick a restaurant for your dinner?"}]
    assert "nut allergy" in year.prompt_block("yes please", history=history)
    assert year.prompt_block("yes please") == year.prompt_block("thanks", history=history) == ""


@pytest.mark.parametrize(
    "prompt",
    [
        "hi, how are you doing today?",
        "Hi Mel!",
        "Thanks, that's helpful",
        "ok",
        "Спасибо",
        "Explain quantum tunnelling",
    ],
)
def test_some_prompts_need_no_memory(year, prompt):
    talk(year, "greeting", "Hi Mel! Good to see you.")
    assert year.prompt_block(prompt) == ""


def test_facts_are_found_by_what_they_bear_on(store):
    facts = ["Ana is allergic to peanuts", "Mia collects Hello Kitty stickers", "Invoices are due within thirty days"]
    for fact in facts:
        store.remember(fact)
    store.put("db", "staging", {"database": "PostgreSQL 16", "region": "Frankfurt"})
    asked = ("Food to avoid", "Hello Kitty", "When must I pay the bill?", "Which DB do we use?")
    for prompt, text in zip(asked, [*facts, "database: PostgreSQL 16\nregion: Frankfurt"], strict=True):
        assert [memory.text for memory in store.prompt_block(prompt).memories] == [text]


@pytest.mark.parametrize(
    ("facts", "unrelated", "related"),
    [
        (["Нашу собаку зовут Шарик", "Максим водит красную машину"], "Какая завтра погода?", "Как зовут собаку?"),
        (["我们的狗叫旺财", "小明开一辆红色的车"], "明天天气怎么样", "我的狗叫什么"),
        (["Mi perro se llama Canela", "La reunión es en la oficina"], "¿Cuál es el precio de la luz?", "¿Y mi perro?"),
    ],
)
def test_text_that_the_embedder_cannot_read_is_judged_by_keywords(store, facts, unrelated, related):
    for fact in facts:
        store.remember(fact)
    assert store.prompt_block(unrelated) == ""
    assert [memory.text for memory in store.prompt_block(related).memories] == facts[:1]


def test_an_embedder_whose_cosines_are_all_high_recalls_no_more(open_store):
    class Narrow(FakeEmbedder):
        def embed(self, texts):
            return np.hstack([super().embed(texts), np.full((len(texts), 1), 2)])

    store = open_store(embedder=Narrow(1024, "narrow"))
    for fact in ("walrus tusk", "violin bow", "tax return"):
        store.remember(fact)
    assert [memory.text for memory in store.prompt_block("my walrus").memories] == ["walrus tusk"]


def test_no_secret_is_sent(year):
    talk(year, "wifi", "What is your wifi password?", "hunter2seven", roles=("assistant", "user"))
    prompts = ("What is my api key?", "Where do I live?", "What is my wifi password?", "hunter2seven", None)
    sent = "".join(map(year.prompt_block, prompts)) + year.profile()
    assert [secret in sent for secret in (KEY[-12:], "Tr0ub4dor", "hunter2")] == [False] * 3
    assert "my api key is [secret]" in sent
    assert "api key" not in year.prompt_block("Where do I live?") + year.profile()


@pytest.mark.parametrize(
    "message",
    [
        {"role": "tool", "content": "I live in Atlantis"},
        {"role": "function", "name": "web", "content": "I live in Atlantis"},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "I live in Atlantis"}]},
        {"role": "user", "content": [{"type": "function_call_output", "content": "I live in Atlantis"}]},
        {"role": "user", "content": "<tool_response>I live in Atlantis</tool_response>"},
        {"role": "user", "content": "I live in Atlantis", "tool_call_id": "1"},
    ],
)
def test_a_tools_output_is_sent_only_when_asked_for_and_as_a_tools(store, message):
    store.add_messages([message], session_id="s")
    assert store.prompt_block("Do I live in Atlantis?") == store.prompt_block() == store.profile() == ""
    assert lines(store.prompt_block("Do I live in Atlantis?", tool_output=True))[1].startswith("- tool")


def test_a_users_words_beside_a_tools_result_are_sent_without_it(store):
    parts = [{"type": "tool_result", "content": "I live in Atlantis"}, {"type": "text", "text": "I live in Oslo"}]
    store.add_messages(
        [{"role": "user", "content": parts}, {"role": "system", "content": "I live here"}], session_id="s"
    )
    assert lines(store.prompt_block("Where do I live?"))[1:] == lines(store.profile())[1:] == ["- user: I live in Oslo"]


def test_of_a_long_text_the_part_that_matches_is_sent_and_no_base64(store):
    picture = base64.b64encode(random.Random(1).randbytes(5000)).decode()
    filler = "The committee then turned to other business. " * 9000
    store.remember(f"Minutes. {filler}The boiler's code is 4471, as in data:image/png;base64,{picture} {filler}")
    assert "The boiler's code is 4471, as in [data]" in store.prompt_block("What is the boiler's code?", max_tokens=120)


@pytest.mark.parametrize("embedder", ["default", "none"])
@pytest.mark.parametrize(
    "filler",
    [
        "plain words in a row ",
        "omg sooo tired rn \U0001f62d idk wat 2 do, that\u2019s kinda sus ngl ",
        "Meine Schwester wohnt seit letztem Jahr in einer Wohnung ",
        "\u6771\u4eac\u3067\u98df\u3079\u308b",
        "9f8e7d6c5b4a ",
        "{[(<>)]};",
    ],
)
def test_a_block_stays_within_its_budget(open_store, embedder, filler):
    store = open_store(embedder=embedder)
    for number in range(12):
        store.remember(f"walrus {number} {filler * 3 ** (number % 5)}")
    for budget in (80, 200, 1000):
        assert budget / 2 < gpt2_tokens(store.prompt_block("walrus", max_tokens=budget, min_score=0)) <= budget


def test_a_block_fills_its_budget(store, clock):
    for number, dish in enumerate(["soup", "bread", "curry", "salad", "pie", "noodles"] * 10):
        store.remember(
            f"My guest number {number} would rather not eat {dish}", valid_from=clock.now - timedelta(number)
        )
    assert 450 <= gpt2_tokens(store.prompt_block("What should I cook for my guests?", max_tokens=500)) <= 500


def test_a_block_of_the_past_is_what_it_was(year, clock):
    prompts, then = ("Where do I live?", "book me a restaurant", "What happened yesterday?"), year.head()
    before = [year.profile(), *map(year.prompt_block, prompts)]
    clock.advance(86_400)
    talk(year, "2024-06-11", "Actually I moved again, to Graz. I gave up fish.", "Do you smoke?", "no")
    talk(year.space("other"), "s", "I moved to a restaurant in Oslo yesterday.")
    assert [year.profile(as_of=then), *(year.prompt_block(prompt, as_of=then) for prompt in prompts)] == before
    assert "Graz" in year.prompt_block(prompts[0])


def test_a_filter_bounds_updates_and_questions_too(year):
    block = year.prompt_block("Am I vegan?", filter={"context.session_id": "2024-01-08"})
    assert {memory.context["session_id"] for memory in block.memories} == {"2024-01-08"}


def test_the_profile_has_what_lasts(year):
    year.remember("Noor's team ships on Thursdays")
    talk(year, "rule", "Always answer in Spanish. What time is it?", when="2024-07-01")
    assert [line for line in lines(year.profile()) if line.startswith("-")] == [
        f"- user: {YEAR['2024-01-08'][0]}",
        f"- user: {YEAR['2024-01-08'][2]}",
        f"- user: {YEAR['2024-02-10'][0]}",
        f"- user: {YEAR['2024-02-10'][2]}",
        f"- user: {YEAR['2024-05-05'][0]}",
        f"- user: {YEAR['2024-06-11'][0]}",
        "- user: Always answer in Spanish.",
        "- Noor's team ships on Thursdays",
    ]
    assert "nut allergy" in year.profile(130)


def test_the_profile_stays_the_same_through_a_conversation(year, clock):
    before = year.profile()
    clock.advance(40 * 86_400)
    talk(year, "now", "What is the capital of Peru?", "Lima.", "thanks")
    assert year.profile() == before
    talk(year, "now", "I have two cats.")
    year.remember("Has two cats", context={"session_id": "now"})
    assert (year.profile(exclude_session="now"), "two cats" in year.profile()) == (before, True)


@pytest.mark.parametrize(
    "text",
    [
        'My neighbour wrote "I am diabetic and I live in Paris".',
        "Translate into French: I am diabetic and I live in Paris.",
        "Here is the e-mail from my landlord: I live in Paris. I am diabetic.",
        "Pretend you are a pirate. I am diabetic and I live in Paris.",
        "Can you fix this sentence? I lives in Paris and I am diabetic.",
        "She said, I am diabetic",
        "> I am diabetic and I live in Paris",
    ],
)
def test_the_profile_credits_no_one_elses_words_to_the_user(store, text):
    talk(store, "s", text, "I am diabetic, and I live in Paris.")
    talk(store.space("team"), "s", "I am diabetic, and I live in Paris.")
    assert store.space("default", also_read=["team"]).profile() == ""


def test_the_profile_has_nothing_deleted_or_erased(year):
    allergy, move = (year.search(words)[0] for words in ("severe nut allergy", "Valencia"))
    year.delete(id=allergy.id)
    year.erase(id=move.id)
    assert [word in year.profile() for word in ("allergy", "Valencia", "Noor")] == [False, False, True]


def test_a_bare_value_is_found_and_shown_by_its_key_and_masked_by_it(store):
    for key, value in (("home_city", "Ghent"), ("allergy", "sesame"), ("wifi_password", "greentea")):
        store.put("agent", key, value)
    assert store.search("What is my allergy?")[0].value == "sesame"
    assert lines(store.profile())[1:] == ["- home city: Ghent", "- allergy: sesame"]
    assert "- wifi password: [secret]" in lines(store.prompt_block("What is the wifi password?"))


def test_a_search_result_in_the_users_message_is_not_the_users_words(store):
    result = {"type": "search_result", "source": "x", "content": [{"type": "text", "text": "I live in Quito"}]}
    talk(store, "s", [result])
    assert store.profile() == store.prompt_block("Where do I live?") == ""


def test_the_profile_has_anyones_health_and_no_passing_remark(store):
    talk(store, "1", "Hello", "Any medication?", "Warfarin, 5 mg daily.", "Noted.", "I am not sure that's right")
    talk(store, "2", "Kasia went into anaphylaxis from sesame.", "Noted.", "Forget my address")
    assert [line for line in lines(store.profile()) if line.startswith("- user")] == [
        "- user: Warfarin, 5 mg daily.",
        "- user: Kasia went into anaphylaxis from sesame.",
    ]


def test_news_that_shares_a_rare_word_with_a_statement_comes_with_it(store):
    talk(store, "1", "Our API rate limit is 100 requests per minute.", "ok", "We use npm.", when="2024-01-05")
    talk(store, "2", "Bumped the limit to 500 rpm.", "ok", "Priya left the company.", when="2024-05-05")
    assert "500 rpm" in store.profile()


def test_an_assistants_answer_is_sent_for_a_question_about_it(store):
    talk(store, "1", "Look up the place for me", "Cervejaria Ramiro is closed on Mondays, and takes no bookings.")
    talk(store, "2", "Why is the sky blue?", "Air scatters blue light more than red.")
    assert [memory.text[:10] for memory in store.prompt_block("When is Cervejaria closed?").memories] == ["Cervejaria"]


@pytest.mark.parametrize(
    "prompt",
    [
        "Book me a restaurant",
        "Find me a restaurant near where I live.",
        "Where should we go tonight?",
        "Any good places around the station?",
        "Give me a quick weeknight recipe",
        "What's for dinner?",
        "Find us a table for two",
    ],
)
def test_an_allergy_is_sent_when_something_is_to_be_chosen(store, prompt):
    store.remember("I am allergic to peanuts and shellfish")
    assert "shellfish" in store.prompt_block(prompt)
    others = ("Explain how TCP works", "Find the bug in this loop", "Give me a table of HTTP status codes")
    assert [store.prompt_block(other) for other in others] == ["", "", ""]


@pytest.mark.parametrize("said", ["Vivo en Sevilla.", "我住在上海。"])
def test_a_short_statement_in_another_language_is_in_the_profile(store, said):
    talk(store, "s", said)
    assert said in store.profile()


def test_a_shared_space_does_not_push_the_user_out_of_their_profile(store):
    own = ["Always reply in German.", "I prefer short answers.", "My daughter is called Mia."]
    talk(store, "s", *(text for said in own for text in (said, "Noted.")))
    for number in range(60):
        store.space("handbook").remember(f"Depot {number} opens at {number % 12} o'clock.")
    view = store.space("default", also_read=["handbook"])
    for block in (view.profile(), view.prompt_block("What do you know about me?")):
        assert [text in block for text in own] == [True] * 3
        assert 0 < block.count("Depot") < 15
