import json
import re
from pathlib import Path

import pytest

from memory_interop import InvalidInput
from memory_interop.projects import OPT_OUT, project_at
from memory_interop.transfer import import_file
from memory_interop.transfer.lines import zstd

TIME = "2024-03-14T09:30:00Z"
KEY = "ghp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "my.shop").mkdir()
    return tmp_path / "my.shop"


@pytest.fixture
def project(store, shop):
    return store.space(project_at(shop).space("default"))


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def claude(folder, *lines, session="s"):
    """Each line is an id, its parent, its type, its content and perhaps further fields."""
    return [
        {"uuid": id, "parentUuid": parent, "type": kind, "sessionId": session, "cwd": str(folder), "timestamp": TIME}
        | ({"message": {"role": kind, "content": content, "id": f"m{parent}"}} if content else {})
        | dict(*more)
        for id, parent, kind, content, *more in lines
    ]


def codex(folder, *events, **meta):
    first = {"timestamp": TIME, "type": "session_meta", "payload": {"id": "s", "cwd": str(folder)} | meta}
    return [first, *({"timestamp": TIME, "type": "event_msg", "payload": event} for event in events)]


def item(turn, kind, text, **more):
    return {
        "type": "item_completed",
        "turn_id": turn,
        "item": {"type": kind, "content": [{"type": "Text", "text": text}], **more},
    }


def gemini(id, kind, text):
    return {"id": id, "type": kind, "content": [{"text": text}], "timestamp": TIME}


def texts(store):
    return [memory.text for memory in store.query()]


def test_claude_codes_live_branch_is_followed_across_a_compaction(store, project, shop, tmp_path):
    queued = {"attachment": {"type": "queued_command", "prompt": "And the docs"}}
    lines = claude(
        shop,
        ("a", None, "user", f"Use the key {KEY} <private>for Lisbon</private>"),
        ("b", "a", "assistant", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "I will look."}]),
        ("c", "b", "user", [{"type": "tool_result", "content": "a.py"}]),
        ("d", "c", "assistant", "It works."),
        ("e", "d", "user", "A prompt that was taken back"),
        ("f", "d", "user", "<command-name>/model</command-name>"),
        ("g", None, "system", None, {"subtype": "compact_boundary", "logicalParentUuid": "f"}),
        ("h", "g", "user", "What happened so far", {"isCompactSummary": True}),
        ("i", "h", "attachment", None, queued),
        ("j", "i", "assistant", "The docs are done."),
        ("k", "j", "user", "A subagent's task", {"isSidechain": True}),
    )
    file = write(tmp_path / "s.jsonl", lines)
    file.write_bytes(file.read_bytes() + '{"type": "user", "é'.encode()[:-1])
    report = import_file(store, file)
    assert texts(project) == ["Use the key [secret]", "It works.", "And the docs", "The docs are done."]
    assert {(m.agent_id, str(m.valid_from.date())) for m in project.query()} == {("claude-code", "2024-03-14")}
    assert report.notes == ("s.jsonl, line 12 is not whole, and was passed over.",)
    assert (report.messages, report.sessions, import_file(store, file).added) == (4, 1, 0)


def test_codex_is_read_compressed_and_goes_by_its_remote_if_the_folder_is_gone(store, tmp_path):
    events = [
        *(item("1", "UserMessage", "Add a cart"), item("1", "AgentMessage", "Added.", phase="final_answer")),
        *(item("2", "UserMessage", "Drop it"), item("2", "AgentMessage", "Dropped.")),
        {"type": "thread_rolled_back", "num_turns": 1},
        *(item("3", "UserMessage", "Test it"), item("3", "AgentMessage", "Looking.", phase="commentary")),
    ]
    plain = write(
        tmp_path / "sessions/rollout-1-s.jsonl", codex("/gone", *events, git={"repository_url": "git@a.org:b/c.git"})
    )
    plain.with_suffix(".jsonl.zst").write_bytes(zstd.compress(plain.read_bytes()))
    write(
        tmp_path / "sessions/rollout-2-t.jsonl",
        codex("/gone", item("4", "UserMessage", "A task"), source={"subagent": "x"}),
    )
    assert import_file(store, plain.with_suffix(".jsonl.zst")).added == 3
    assert import_file(store, tmp_path / "sessions").added == 0
    assert texts(store.space("default/a.org/b/c")) == ["Add a cart", "Added.", "Test it"]
    history = write(
        tmp_path / "history.jsonl", [{"session_id": id, "ts": 1710408600, "text": "Add a cart"} for id in "su"]
    )
    assert import_file(store, history).added == 1


@pytest.mark.parametrize("is_one_object", [False, True])
def test_geminis_log_is_replayed(store, project, shop, tmp_path, is_one_object):
    head = {"sessionId": "s", "projectHash": "x"}
    kept = [gemini("a", "user", "<session_context>x</session_context>"), gemini("b", "user", "Add a cart")]
    changes = [
        *(gemini("c", "gemini", "Add"), {"$patch": {"updates": [{"id": "c", "content": "Added."}]}}),
        *(gemini("d", "user", "Drop it"), gemini("e", "gemini", "Dropped."), {"$rewindTo": "d"}),
        *(gemini("f", "user", "Cancelled"), {"$patch": {"removeIds": ["f"]}}),
        *(gemini("g", "user", "<state_snapshot>So far</state_snapshot>"), {"$patch": {"removeIds": ["b", "c"]}}),
    ]
    file = write(tmp_path / "tmp/shop/chats/session-1.json", [head, *kept, *changes])
    if is_one_object:
        file.write_text(json.dumps(head | {"messages": [*kept, gemini("c", "gemini", "Added.")]}, indent=2))
    (tmp_path / "tmp/shop/.project_root").write_text(str(shop))
    import_file(store, file)
    assert texts(project) == ["Add a cart", "Added."]


def test_what_a_hook_captured_is_known_by_its_id_or_its_text(store, project, shop, tmp_path):
    captured = [("user", "Add a cart", "unknown"), ("assistant", "Looking. Added.", "1/assistant")]
    project.add_messages([{"role": r, "content": c, "id": id} for r, c, id in captured], session_id="s")
    events = (
        item("1", "UserMessage", "Add a cart"),
        item("1", "AgentMessage", "Added."),
        item("2", "UserMessage", "Add a cart"),
    )
    file = write(tmp_path / "rollout.jsonl", codex(shop, *events))
    assert [import_file(store, file).added for _ in range(2)] == [1, 0]


def test_a_clients_folder_brings_its_notes_and_no_fork_twice_and_respects_an_opt_out(store, project, shop, tmp_path):
    projects, private = tmp_path / ".claude/projects", tmp_path / "private"
    private.mkdir()
    (private / OPT_OUT).touch()
    write(projects / "-private/p.jsonl", claude(private, ("z", None, "user", "Not to be kept"), session="p"))
    write(projects / "-shop/z.jsonl", claude(shop, ("a", None, "user", "Add a cart")))
    fork = claude(shop, ("a", None, "user", "Add a cart"), ("b", "a", "user", "Another way"), session="fork")
    write(projects / "-shop/fork.jsonl", [{"type": "queue-operation", "timestamp": "2025-04-01T00:00:00Z"}, *fork])
    (projects / "-shop/empty.jsonl").touch()
    for name in ("-private", re.sub(r"[^A-Za-z0-9]", "-", str(shop))):
        (projects / name / "memory").mkdir(parents=True)
        (projects / name / "memory/MEMORY.md").write_text("- Prices are in cents")
    (tmp_path / ".claude/plan.md").write_text("No document")
    assert import_file(store, tmp_path / ".claude", dry_run=True).added == 3
    import_file(store, tmp_path / ".claude")
    assert store.spaces() == [project.space_name]
    assert [(m.text, m.context.get("session_id")) for m in project.query()] == [
        *(("Add a cart", "s"), ("Another way", "fork"), ("Prices are in cents", None))
    ]


@pytest.mark.parametrize(
    "lines",
    [
        claude("/a", ("a", None, "human", "Hello")),
        claude("/a", ("a", None, "user", None, {"message": {"parts": ["Hello"]}})),
        claude("/a", ("a", None, "user", [{"type": "words", "words": "Hello"}])),
        codex("/a", item("1", "Prompt", "Hello"), item("1", "AgentMessage", "Hi")),
        codex("/a", {"type": "prompt", "text": "Hello"}),
        [{"sessionId": "s", "projectHash": "x"}, gemini("a", "human", "Hello")],
    ],
)
def test_a_format_that_has_drifted_is_an_error(store, tmp_path, lines):
    with pytest.raises(InvalidInput, match="newer memory-interop"):
        import_file(store, write(tmp_path / "s.jsonl", lines))
    assert store.spaces() == []


def test_a_fork_brings_no_turn_of_its_parent_but_keeps_its_private_words(store, project, shop, tmp_path):
    def prompt(turn):
        return {"promptId": "own", "turnPromptId": turn}

    command = "<command-name>/fix</command-name><command-args><private>Zorblax</private></command-args>"
    lines = claude(
        shop,
        ("a", None, "user", "Mallory owes us <private>91234</private>", prompt("parents")),
        ("b", "a", "assistant", "Noted."),
        ("c", "b", "user", "Try another way", prompt("own")),
        ("d", "c", "assistant", "Tried.\nThe debt is 91,234."),
        ("e", "d", "user", command),
        ("f", "e", "assistant", "Fixed the payslip of Zorblax."),
    )
    import_file(store, write(tmp_path / "fork.jsonl", lines))
    assert texts(project) == ["Try another way", "Tried."]


def test_a_transcript_of_no_known_kind_is_named(store, tmp_path):
    write(tmp_path / ".codex/sessions/rollout-1.jsonl", [{"kind": "turn", "content": "Hello"}])
    with pytest.raises(InvalidInput, match=r"rollout-1\.jsonl: Its format is not the known one"):
        import_file(store, tmp_path / ".codex")


def test_an_agents_notes_lose_their_secrets_and_their_index(store, project, shop, tmp_path):
    memory = tmp_path / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(shop)) / "memory"
    memory.mkdir(parents=True)
    (memory / "MEMORY.md").write_text("- [Deal](deal.md) - the deal\n- Mark it with `<private>` tags")
    (memory / "deal.md").write_text(f"The token is {KEY}<private>, the price 4M</private>.")
    import_file(store, memory)
    assert texts(project) == ["Mark it with `<private>` tags", "The token is [secret]."]


def test_two_clones_have_one_set_of_notes(store, tmp_path):
    for name in ("shop", "shop-2"):
        write(tmp_path / name / ".git/config", []).write_text('[remote "origin"]\nurl = git@a.org:shop')
        (tmp_path / name / "CLAUDE.md").write_text("- Prices are in cents")
        import_file(store, tmp_path / name / "CLAUDE.md")
    assert texts(store.space("default/a.org/shop")) == ["shop: Prices are in cents"]


def test_one_drifted_file_fails_a_folder_but_keeps_out_no_other(store, project, shop, tmp_path):
    write(tmp_path / "all/good.jsonl", claude(shop, ("a", None, "user", "Add a cart")))
    write(tmp_path / "all/odd.jsonl", claude(shop, ("a", None, "human", "Hello")))
    with pytest.raises(InvalidInput, match=r"odd\.jsonl.*Of 2 transcripts, 1 could not be read\. The others added 1"):
        import_file(store, tmp_path / "all")
    assert texts(project) == ["Add a cart"]


def test_a_projects_notes_go_to_that_project_and_the_output_says_where(cli, store, project, shop):
    (shop / "CLAUDE.md").write_text("- The database is MySQL\n")
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".claude/CLAUDE.md").write_text("- Answer briefly\n")
    assert (
        f"1 memory. Find them with `memory-interop search --space {project.space_name} --location "
        in cli("import", shop / "CLAUDE.md")[1]
    )
    cli("import", Path.home() / ".claude/CLAUDE.md")
    assert (texts(project), texts(store)) == (["my.shop: The database is MySQL"], ["Answer briefly"])


def test_notes_that_went_to_the_users_space_are_named_and_stay_erased(store, project, shop):
    (shop / "AGENTS.md").write_text("- The database is MySQL\n- Call Ana on 555 0100\n")
    import_file(store, shop / "AGENTS.md", space="default")
    assert "2 of AGENTS.md's notes are also in" in import_file(store, shop / "AGENTS.md", dry_run=True).notes[0]
    store.erase(id=store.query()[1].id)
    assert len(import_file(store, shop / "AGENTS.md").withheld) == 2
    assert texts(project) == []
