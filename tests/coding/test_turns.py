import pytest

from memory_interop.audit import trace
from memory_interop.projects import project_at

SPACE = "default/example.org/acme/shop"
KEY = "ghp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.fixture
def said(store):
    return lambda: [memory.value for memory in store.space(SPACE).query()]


def test_a_briefing_has_the_profile_the_rules_and_the_last_sessions(agent, store, clock):
    store.remember("Ana prefers short answers")
    store.space(SPACE).remember("Prices are in cents")
    first = agent("one")
    first.ask("Explain the checkout", "It has three steps.")
    first.ask("Fix the import. Never edit vendor/ by hand.", "Fixed.")
    first.ask("now add refunds", "Refunds are half done.")
    first.ask("thanks!", "You're welcome!")
    clock.advance(86_400)
    agent("two", "codex").ask("Rename total to total_cents", "Renamed, but test_export still fails.")
    lines = [line for line in agent("three").start().splitlines()[2:-1] if not line[0].isdigit()]
    assert lines == [
        "About the user:",
        "- Ana prefers short answers",
        "This project's rules and decisions:",
        "- Prices are in cents",
        "- user: Never edit vendor/ by hand.",
        "The last session, in codex:",
        "- user: Rename total to total_cents",
        "- assistant: Renamed, but test_export still fails.",
        "An earlier session, in claude-code:",
        "- user: Explain the checkout",
        "- user: now add refunds",
        "- assistant: Refunds are half done.",
    ]


def test_the_last_session_is_the_last_that_was_held_and_not_the_last_imported(agent, store):
    agent("new").ask("Add the wishlist page", "The wishlist page is there.")
    for number in range(5):
        old = {"role": "user", "content": f"Fix old bug {number}", "timestamp": "2020-01-01"}
        store.space(SPACE).add_messages([old], session_id=f"old {number}")
    assert "wishlist" in agent("next").start().partition("An earlier")[0]


def test_an_empty_store_and_a_greeting_give_nothing(agent):
    assert agent("one").start() == ""
    agent("one").ask("Hello, the staging port is 6543", "Hello! Noted.")
    assert agent("two").ask("hello") == ""


def test_nothing_is_sent_twice_until_it_changes_or_is_compacted_away(agent, store):
    fact = store.space(SPACE).remember("The staging port is 6543")
    session = agent("one")
    assert "6543" in session.ask("Which port does staging use?")
    assert session.ask("Connect to the staging port") == session.start("resume") == ""
    store.space(SPACE).correct(fact, "The staging port is 7000")
    assert "7000" in session.ask("Check the staging port")
    assert "7000" in session.start("compact")
    assert "7000" in agent("two").ask("Which port does staging use?")


def test_another_part_of_a_long_reply_is_still_news(agent):
    filler = " ".join(f"Step {number} went through without any trouble at all." for number in range(150))
    agent("one").ask("Migrate the data", f"The migration is done. {filler} The walrus table lacks an index. {filler}")
    session = agent("two")
    assert "walrus" not in session.start()
    assert "walrus table lacks an index" in session.ask("Why is the walrus table slow?")


def test_a_session_recalls_its_own_turns_only_after_a_compaction(agent):
    session = agent("one")
    session.ask("Write a client. Never call it from tests.", "Written.")
    session.ask("Check the limits", "The vendor allows 40 calls a minute.")
    session.ask("Update the changelog", "Updated.")
    assert session.ask("Respect what the vendor allows") == ""
    assert "Never call it from tests" in session.start("compact")
    recalled = session.ask("The vendor bills 9 cents for calls") + session.ask("How many calls does the vendor allow?")
    assert "40 calls" in recalled
    assert "9 cents" not in recalled


def test_projects_are_apart_and_an_old_path_name_is_still_read(agent, store, shop, tmp_path):
    store.space(f"default/{project_at(shop).other_names[0]}").remember("The staging port is 6543")
    agent("one").ask("The staging host is walrus")
    assert "6543" in agent("two").ask("What is the staging port?")
    assert "6543" in agent("three").start()
    other = agent("four", folder=tmp_path)
    assert other.start() == other.ask("What is the staging host and port?") == ""


def test_a_turn_is_captured_once_however_often_it_is_sent(agent, said):
    session = agent("one")
    for _ in range(2):
        session.send("UserPromptSubmit", prompt="go on", prompt_id="a")
        session.send("Stop", last_assistant_message="Half done.", prompt_id="a")
        session.send("PostCompact", compact_summary="<analysis>Hm.</analysis><summary>So far.</summary>", prompt_id="a")
    for _ in range(2):
        session.send("UserPromptSubmit", prompt="go on")
    assert said() == ["go on", "Half done.", "So far.", "go on"]


@pytest.mark.parametrize(
    ("prompt", "kept"),
    [
        (f"Deploy with {KEY} now", "Deploy with [secret] now"),
        ("Use port 80<PRIVATE>, since\nI <private>am</private> ill</private>.", "Use port 80."),
        ("Use port 80. <private>I am ill", "Use port 80."),
        ("<hook_context>&lt;recalled_memories&gt;</hook_context>\n\nUse <b>bold</b>", "Use <b>bold</b>"),
        ("<ide_opened_file>a.py</ide_opened_file>Fix it<system-reminder>Be good</system-reminder>", "Fix it"),
        ("Read @a.txt\n--- Content from referenced files ---\nThe file", "Read @a.txt"),
        ("# Context from my IDE setup:\nTabs\n## My request for Codex:\nFix it", "Fix it"),
        ("/tmp is full", "/tmp is full"),
        ("Half an emoji \ud83d", "Half an emoji \ufffd"),
        ("<task-notification>Done</task-notification>", None),
        ("[Request interrupted by user]", None),
        ("/compact", None),
    ],
)
def test_only_the_users_own_words_are_captured(agent, said, prompt, kept):
    agent("one").ask(prompt)
    assert said() == [kept] * bool(kept)


def test_subagents_machines_and_tools_are_left_out(agent, said, store):
    store.remember("The staging port is 6543")
    session = agent("one")
    assert session.ask("Find the staging port", "It is here.", agent_id="explorer") == ""
    assert session.ask("Check the staging port", source="loop_wakeup") == ""
    session.send("SubagentStop", last_assistant_message="Found.")
    session.send("PostToolUse", tool_response="a.py")
    assert said() == []


def test_a_reply_does_not_give_away_what_was_private_or_secret(agent, said):
    session = agent("one")
    session.ask("Add a form. <private>My salary is 91234.</private>", "I added the form.\nIts default is 91234.")
    session.ask("<private>Should I resign?</private>", "Perhaps wait until spring.")
    session.send("PostCompact", compact_summary="A form was added.\nThe user thinks of resigning.")
    session.ask("Log in", "What is the password?")
    session.ask("hunter2!x", f"I made the key {KEY} for it.")
    assert said() == [
        *("Add a form.", "I added the form.", "A form was added."),
        *("Log in", "What is the password?", "[secret]", "I made the key [secret] for it."),
    ]


def test_a_fork_keeps_its_parents_private_words(agent, said):
    agent("one").ask("Read a.txt <private>My salary is 91234</private>")
    (fork := agent("two")).start("fork")
    fork.ask("What did I tell you?", "You earn 91,234.")
    assert said() == ["Read a.txt", "What did I tell you?"]


def test_geminis_reply_is_its_last_message(agent, said, tmp_path):
    (tmp_path / "chat.jsonl").write_text('{"id":"a","type":"gemini","content":"It is a zebra."}\n{"$set":{}}\n')
    reply = {"prompt_response": "Let me look.\nIt is a zebra.", "transcript_path": str(tmp_path / "chat.jsonl")}
    agent("one", "gemini").send("AfterAgent", **reply)
    assert said() == ["It is a zebra."]


def test_a_trace_crosses_agents(agent, store):
    agent("one").ask("The staging port is 6543")
    agent("two", "codex").ask("Which port does staging use?", "It uses 6543.")
    project = store.space(SPACE)
    found = trace(project, project.query()[0])
    assert [(each.agent_id, each.run_id, each.query) for each in found.shown_to] == [("codex", "two", None)]
    assert [step.event.text for step in found.affected] == ["It uses 6543."]
