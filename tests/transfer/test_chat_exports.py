"""The exports of chat products. Every file here is made up."""

import json
import tracemalloc
from datetime import UTC, datetime

import pytest

from memory_interop import InvalidInput
from memory_interop.transfer import import_file
from tests.transfer.files import save

START = 1_710_000_000
KEY = "sk-" + "a1B2c3D4" * 4


def moment(seconds=0):
    return datetime.fromtimestamp(START + seconds, UTC)


def iso(seconds=0):
    return moment(seconds).isoformat()


@pytest.fixture
def load(store, tmp_path):
    return lambda value, name="chats.json", **more: import_file(store, save(tmp_path / name, json.dumps(value)), **more)


def said(store):
    return [(memory.context["role"], memory.text) for memory in store.query(kinds=["episodic"])]


def facts(store, kind="semantic"):
    return [memory.value for memory in store.query(kinds=[kind])]


def gpt(role, *parts, type="text", content=None, **fields):
    return {"author": {"role": role}, "content": {"content_type": type, **(content or {"parts": parts})}, **fields}


def chatgpt(id, *messages, **fields):
    mapping, parent = {"root": {"parent": None, "message": None}}, "root"
    for number, message in enumerate(messages):
        message = {"id": f"{id}-{number}", "create_time": START + number} | message
        mapping[message["id"]], parent = {"parent": parent, "message": message}, message["id"]
    return {"id": id, "title": "Boats", "create_time": START, "mapping": mapping, "current_node": parent} | fields


def listed(text, **fields):
    return gpt("assistant", type="model_editable_context", content={"model_set_context": text}, **fields)


def claude(id, *texts):
    messages = [
        {"uuid": f"{id}-{n}", "sender": ("human", "assistant")[n % 2], "text": text, "created_at": iso(n)}
        for n, text in enumerate(texts)
    ]
    return {"uuid": id, "name": "Boats", "created_at": iso(), "chat_messages": messages}


def letta(*messages, name="sam", blocks=(), **fields):
    messages = [{"id": f"message-{n}", "created_at": iso(n)} | each for n, each in enumerate(messages)]
    blocks = [{"id": f"block-{n}", "label": label, "value": value} for n, (label, value) in enumerate(blocks)]
    agent = {"id": "agent-0", "name": name, "messages": messages, "block_ids": [each["id"] for each in blocks]}
    return {"agents": [agent | fields], "blocks": blocks, "created_at": iso(100)}


def texts_as(role, texts):
    return [{"role": role, "content": [{"type": "text", "text": text}]} for text in texts]


WRITERS = {
    "chatgpt": lambda texts: [chatgpt("c", *(gpt("user", text) for text in texts))],
    "claude.ai": lambda texts: [claude("c", *texts)],
    "letta": lambda texts: letta(*texts_as("user", texts)),
    "sharegpt": lambda texts: [{"id": 0, "conversations": [{"from": "human", "value": text} for text in texts]}],
    "anthropic": lambda texts: {"system": "", "messages": texts_as("user", texts)},
}


@pytest.mark.parametrize("framework", WRITERS)
def test_a_later_export_adds_what_is_new_with_secrets_masked(store, load, framework):
    texts = [f"My key is {KEY}", "I row on Sundays", "I sold the dinghy"]
    assert [load(WRITERS[framework](texts[:count])).added for count in (2, 2, 3, 3)] == [2, 0, 1, 0]
    assert [(m.text, m.source_framework) for m in store.query()] == [
        (text, framework) for text in ("My key is [secret]", *texts[1:])
    ]


@pytest.mark.parametrize("framework", WRITERS)
def test_an_erased_message_stays_out(store, load, framework):
    texts = ["I row on Sundays", "I owe the bank", "I sold the dinghy"]
    load(WRITERS[framework](texts[:2]))
    store.erase_where({"text": "I owe the bank"})
    has_ids = framework not in ("sharegpt", "anthropic")
    report = load(WRITERS[framework](texts))
    assert [text for _, text in said(store)] == [texts[0], texts[2]][: 1 + has_ids]
    assert (len(report.withheld), report.withheld_new) == (2 - has_ids, not has_ids)


def test_chatgpt_gives_what_was_said_on_the_live_branch(store, load):
    spoken = {"content_type": "audio_transcription", "text": "Where can I row?"}
    place = '\ue200entity\ue202["city","Ghent",0]\ue201'
    conversation = chatgpt(
        "c",
        gpt("system", "Be helpful"),
        gpt("user", "Hidden", metadata={"is_visually_hidden_from_conversation": True}),
        gpt("user", {"content_type": "image_asset_pointer"}, None, spoken, type="multimodal_text"),
        gpt("assistant", type="thoughts", content={"thoughts": [{"content": "Hmm"}]}),
        gpt("assistant", "rowing clubs", recipient="web"),
        gpt("tool", "Ten clubs"),
        gpt("assistant", ""),
        gpt("assistant", type="hologram"),
        gpt("assistant", f"Try {place} \ue200cite\ue202turn0search1\ue201.\u30103\u2020source\u3011", create_time=None),
    )
    conversation["mapping"]["draft"] = {"parent": "c-1", "message": gpt("user", "A draft", create_time=START)}
    report = load([conversation, chatgpt("d", gpt("user", "Private"), is_do_not_remember=True), chatgpt("e")])
    assert said(store) == [("user", "Where can I row?"), ("assistant", "Try Ghent.")]
    assert [(m.valid_from, m.context["session_id"]) for m in store.query()] == [(moment(2), "c"), (moment(7), "c")]
    assert ("'hologram'" in report.notes[0], "conversation 2 is marked" in report.notes[1]) == (True, True)
    assert load([conversation | {"current_node": None}]).added == 0


def test_chatgpts_saved_memories_are_dated_facts(store, load):
    about = {"user_profile": "The user provided the following:\n```I am a nurse```", "user_instructions": ""}
    first = chatgpt(
        "c",
        gpt("user", type="user_editable_context", content=about),
        listed("1. [2024-01-05]. Has a cat."),
        gpt("assistant", "Rows on Sundays.", recipient="bio"),
        gpt("assistant", "Forget that the user has a cat.", recipient="bio"),
    )
    newer = listed("1. [2024-01-06]. Is vegan.\n\n2. [2024-03-09]. Rows on Sundays.", create_time=START + 50)
    second = chatgpt("d", gpt("user", type="user_editable_context", content=about, create_time=START + 40), newer)
    assert "message 4 has ChatGPT forget" in load([second, first]).notes[0]
    assert [(m.value, m.valid_from) for m in store.query()] == [
        ("Rows on Sundays.", moment(2)),
        ("Is vegan.", datetime(2024, 1, 6, tzinfo=UTC)),
        ("The user, in their own words: I am a nurse", moment(40)),
    ]
    assert {"- Is vegan.", "- Rows on Sundays."} <= set(store.profile().text.splitlines())
    assert store.erase_where(session_id="c").count == 1
    about_again = gpt("user", type="user_editable_context", content=about, create_time=START + 60)
    report = load([second, first, chatgpt("e", about_again, gpt("assistant", "Has a boat.", recipient="bio"))])
    assert (report.added, report.withheld_new, facts(store)[-1]) == (1, False, "Has a boat.")


@pytest.mark.parametrize("order", [1, -1])
def test_a_memory_in_two_files_of_an_export_is_one_fact_and_stays_erased(store, load, order):
    files = [
        ([chatgpt("c", gpt("user", "Hello"), listed("1. [2024-01-06]. Is vegan."))], "conversations-000.json"),
        ([chatgpt("d", gpt("assistant", "Is vegan.", recipient="bio"))], "conversations-001.json"),
    ][::order]
    assert (sum(load(*file).added for file in files * 2), facts(store)) == (2, ["Is vegan."])
    store.erase_where({"text": "Is vegan."})
    assert ([load(*file).added for file in files], facts(store)) == ([0, 0], [])


def test_claude_ai_gives_the_text_of_the_newest_branch(store, load):
    conversation = claude("c", "A draft", "To the draft", "Where can I row?", "Hmm. In Ghent", "Thanks", "Hmm")
    messages = conversation["chat_messages"]
    for message, parent in zip(messages, (None, "c-0", None, "c-2", "c-3", "c-4"), strict=True):
        message["parent_message_uuid"] = parent or "00000000-0000-4000-8000-000000000000"
    thought = {"type": "thinking", "thinking": "Hmm"}
    messages[3]["content"] = [thought, {"type": "tool_result", "text": "Ten"}, {"type": "text", "text": "In Ghent"}]
    messages[4]["content"] = [{"type": "voice_note"}]
    messages[5]["content"] = [thought]
    load([conversation, claude("empty")])
    assert said(store) == [("user", "Where can I row?"), ("assistant", "In Ghent"), ("user", "Thanks")]
    assert [memory.valid_from for memory in store.query()] == [moment(2), moment(3), moment(4)]


def test_claude_ais_memories_are_facts_under_their_headings(store, load):
    memory = {
        "conversations_memory": "**Work**\nIs a nurse.\n\n**History**\n\n*Recent months*\n\nTook up rowing.",
        "project_memories": {"p1": f"- Uses {KEY}"},
        "memory_files": [{"path": "/people/bo.md", "content": "---\nname: bo\n---\n- Is six", "updated_at": iso()}],
    }
    assert [load([memory]).added, load(memory).added] == [4, 0]
    assert facts(store) == [
        "Work: Is a nurse.",
        "History > Recent months: Took up rowing.",
        "Project p1: Uses [secret]",
        "people > bo: Is six",
    ]
    assert (store.query()[-1].valid_from, "Took up rowing" in store.prompt_block("rowing").text) == (moment(), True)


@pytest.mark.parametrize("encode", [dict, json.dumps])
def test_letta_gives_blocks_and_replies_but_no_secret(store, load, encode):
    def call(name, text):
        calls = [{"function": {"name": name, "arguments": json.dumps({"message": text})}}]
        return {"role": "assistant", "content": [{"type": "text", "text": "Hmm"}], "tool_calls": calls}

    packed = [{"type": "login"}, {"type": "user_message", "message": "Use marmalade-toast"}]
    file = letta(
        *texts_as("system", ["Be Sam"]),
        *texts_as("user", [*map(json.dumps, packed), "<system-reminder>Skills</system-reminder>"]),
        call("search", "rowing"),
        *texts_as("tool", ["OK"]),
        call("send_message", "Done"),
        blocks=[("human", "Name: Ana\nAge: ?\nTone: [not yet known]\nRows at\ndawn"), ("persona", "I am a pirate")],
        secrets={"DOOR": "marmalade-toast"},
    )
    load(encode(file), "sam.af")
    assert said(store) == [("user", "Use [secret]"), ("assistant", "Done")]
    assert facts(store) == ["The user: Name: Ana", "The user: Rows at\ndawn"]
    assert "pirate" not in store.profile().text
    assert "The agent sam: I am a pirate" in store.prompt_block("Are you a pirate?").text


def test_two_letta_files_do_not_collide_and_a_renamed_one_is_known(store, load):
    ana = letta(*texts_as("user", ["I row"]), blocks=[("human", "Is Ana")])
    bo = letta(*texts_as("user", ["I sail"]), blocks=[("human", "Is Bo")])
    bo["agents"][0]["messages"][0]["created_at"] = iso(9)
    older = {"agent_type": "memgpt_agent", "name": "kim", "core_memory": [{"label": "human", "value": "Is Cy"}]}
    files = [(ana, "a.af"), (bo, "a.af"), (ana, "b.af"), (older | {"messages": []}, "c.af")]
    assert [load(*file).added for file in files] == [2, 2, 0, 1]
    assert facts(store) == ["The user: Is Ana", "The user: Is Bo", "The user: Is Cy"]
    assert len({memory.context["session_id"] for memory in store.query(kinds=["episodic"])}) == 2


@pytest.mark.parametrize("wrap", [lambda turns: [{"conversations": turns, "tools": "[]"}], list, lambda turns: [turns]])
def test_sharegpt_gives_only_what_was_said(store, load, wrap):
    turns = {"system": "Be brief", "human": "When?", "function_call": "{}", "observation": "3"}
    load(wrap([{"from": who, "value": text} for who, text in (turns | {"gpt": "<think>Hmm</think>March"}).items()]))
    assert (said(store), store.count()) == ([("user", "When?"), ("assistant", "March")], 2)


ANTHROPIC = [
    {"role": "user", "content": "When?"},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hmm"}, {"type": "tool_use", "id": "t"}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "The third month"}]},
    {"role": "assistant", "content": [{"type": "redacted_thinking"}, {"type": "text", "text": "March"}]},
]


def test_anthropics_messages_keep_the_system_prompt_and_lose_tools_and_thoughts(store, load):
    request = {"system": [{"type": "text", "text": "Be brief"}], "messages": ANTHROPIC}
    assert [load(request).added, load(request).added] == [3, 0]
    assert said(store) == [("system", "Be brief"), ("user", "When?"), ("assistant", "March")]
    assert store.query()[-1].value == [{"type": "text", "text": "March"}]


@pytest.mark.parametrize("wrap", [list, lambda messages: {"messages": messages}])
@pytest.mark.parametrize("has_ids", [False, True])
def test_anthropics_messages_that_were_stored_whole_are_not_doubled(store, load, wrap, has_ids):
    messages = [message | {"id": f"m{n}"} if has_ids else message for n, message in enumerate(ANTHROPIC)]
    store.add_messages(messages, session_id="chats", agent_id="default")
    assert (load(wrap(messages)).added, store.count()) == (0, 4)


def test_anthropics_messages_that_were_stored_unmasked_are_not_doubled(store, load):
    messages = [{"role": "user", "content": f"Use {KEY}"}, *ANTHROPIC[1:]]
    store.add_messages(messages, session_id="chats", agent_id="default")
    assert (load({"messages": messages}).added, store.count()) == (0, 4)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ([chatgpt("c", gpt("user", "a")), chatgpt("d", {"content": {}})], "conversation 2: message 1: .*no 'author'"),
        ([chatgpt("c", gpt("user", content={"pieces": ["a"]}))], "no 'parts'"),
        ([chatgpt("c", gpt("person", "a"))], "speaker is 'person'"),
        ([chatgpt("c", gpt("user", "a", type="rich_text"))], "chatgpt, but nothing that was said"),
        ([chatgpt("c", mapping=[])], "mapping is"),
        ([chatgpt("c", mapping={"a": {"message": None}, "b": {"message": None}})], "has a 'parent'"),
        ([{"uuid": "c", "chat_messages": [{"author": "human", "text": "a"}]}], "no 'sender'"),
        ([{"uuid": "c", "chat_messages": [{"sender": "human", "body": "a"}]}], "neither 'content' nor 'text'"),
        ([claude("c", "", "")], "claude.ai, but nothing"),
        ([{"conversations_memory": "", "notes": "a"}], "claude.ai, but nothing"),
        (letta({"role": "user", "words": "a"}), "agent 1: message 1: .*no 'content'"),
        (letta() | {"blocks": [{"label": "human", "text": "a"}]}, "block 1: .*no 'value'"),
        (letta(), "letta, but nothing"),
        ([{"conversations": [{"speaker": "human", "value": "a"}]}], "no 'from'"),
        ({"messages": ANTHROPIC[1:3]}, "anthropic, but nothing"),
    ],
)
def test_a_format_that_has_drifted_is_an_error(store, load, file, cause):
    with pytest.raises(InvalidInput, match=f"{cause}.*upgrade memory-interop"):
        load(file)
    assert store.spaces() == []


def test_an_export_on_one_line_is_read_a_conversation_at_a_time(store, tmp_path):
    export = [chatgpt(f"c{n}", gpt("user", "Look"), gpt("tool", "word " * 30_000)) for n in range(50)]
    import_file(store, save(tmp_path / "first.json", json.dumps(export[:1])))  # loads the code
    file = save(tmp_path / "conversations.json", json.dumps(export))
    tracemalloc.start()
    added, peak = import_file(store, file).added, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (added, peak < file.stat().st_size / 3) == (49, True)
