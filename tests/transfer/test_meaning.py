"""What a file says is what the store says, whatever the format."""

import json

import pytest

from memory_interop import InvalidInput
from memory_interop.learning import add_document
from memory_interop.transfer import import_file
from tests.transfer.files import contents, save, values


def lines(*objects):
    return "".join(f"{json.dumps(each)}\n" for each in objects)


def said(content, role="user", **fields):
    return {"role": role, "content": content, **fields}


def texts(store):
    return [memory.text for memory in store.query()]


def days(store):
    return [str(memory.valid_from.date()) for memory in store.query()]


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("**Never:**\n- a\n- b\n\n**Always:**\n- c", ["Never: a", "Never: b", "Always: c"]),
        ("**Never:**\n- a\n**Always**:\n- c", ["Never: a", "Always: c"]),
        ("Never:\n- a\nAlways:\n- c", ["Never: a", "Always: c"]),
        ("**Never**\n\n1. a\n\n<!-- x -->\n* b\n\nA remark.\n\n- c", ["Never: a", "Never: b", "A remark.", "c"]),
        ("Never do these:\n\n**Git:**\n- a\n\n**SQL:**\n- b", ["Never do these: Git: a", "Never do these: SQL: b"]),
        ("A remark.\n**Never:**\n- a\n# H\n- b", ["A remark.", "Never: a", "b"]),
        ("**Never:**\n\nPush.\n\nPull.\n\n---\n\nRest.", ["Never: Push.", "Never: Pull.", "Rest."]),
        ("Never:\n\nPush.\n\nRest.", ["Never: Push.", "Rest."]),
        ("Never:\n- a\n```\nx\n```\n- b\n\nRun:\n\n    y", ["Never: a", "Never: ```\nx\n```", "Never: b", "Run:\n\ny"]),
        ("1. **Never:**\n- a\n- b", ["Never: a", "Never: b"]),
        ("- Never:\n  - a\n- b", ["Never:\n- a", "b"]),
        ("\u7981\u6b62\uff1a\n- a", ["\u7981\u6b62: a"]),
        ("To do:\n# H\n![[photo.png]]\n\nlast:", ["To do:", "last:"]),
        ("Long. " * 60 + "Never do this:\n- a", ["Long. " * 60 + "Never do this:", "Never do this: a"]),
    ],
)
def test_a_lead_in_goes_into_each_note_that_it_governs(store, tmp_path, written, stored):
    file = save(tmp_path / "MEMORY.md", written)
    assert (import_file(store, file).added, import_file(store, file).added) == (len(stored), 0)
    assert values(store) == stored


def test_a_documents_list_keeps_its_lead_in_across_chunks(store):
    text = "Never:\n\n" + "".join(f"- rule number {n} of the list\n" for n in range(9)) + "\n" + "A remark. " * 9
    add_document(store, text=text, source="a.md", max_chars=100)
    *listed, remark = texts(store)
    assert (len(listed) > 2, all("Never:" in each for each in listed), "Never" in remark) == (True, True, False)


def test_a_note_is_read_and_known_with_its_headings(store, tmp_path):
    file = save(tmp_path / "MEMORY.md", "# Ana\n## Food\n- Vegan\n# Bo\n## Food\n- Vegan\n")
    import_file(store, file)
    assert texts(store) == ["Ana > Food: Vegan", "Bo > Food: Vegan"]
    import_file(store, save(file, "# Bob\n## Food\n- Vegan\n# Ana\n## Food\n- Vegan\n"))
    assert texts(store) == ["Ana > Food: Vegan", "Bob > Food: Vegan"]


def test_a_rule_that_changes_sides_and_back_is_one_memory(store, tmp_path):
    for side in ("Never", "Always", "Never"):
        import_file(store, save(tmp_path / "MEMORY.md", f"**{side}:**\n- Squash"))
        assert values(store) == [f"{side}: Squash"]


def test_each_projects_rules_name_it(store, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("shop", "blog/.claude", "clones/shop", ".claude"):
        import_file(store, save(tmp_path / folder / "CLAUDE.md", "# Stack\n- MySQL"))
    found = {space.removeprefix(f"default{tmp_path}"): texts(store.space(space)) for space in store.spaces()}
    shop, blog = ["shop > Stack: MySQL"], ["blog > Stack: MySQL"]
    assert found == {"default": ["Stack: MySQL"], "/shop": shop, "/blog": blog, "/clones/shop": shop}


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("a.md", "# March 14, 2024\n- x"),
        ("a.md", "# Session 2024-03-14\n## Work\n- x"),
        ("a.md", "# 14.03.2024\n- x"),
        ("a.md", "**14th March 2024:**\n- x"),
        ("log_2024-03-14.md", "# Due 2020-01-01\n- x"),
        ("a.md", "--- \ncreated: 2024-03-14 \ntags:\n  - bees\nempty:\n--- \nx"),
        ("a.md", "---\ndescription: not: quite YAML\ndate: '2024-03-14T10:00'\n---\nx"),
    ],
)
def test_a_note_keeps_its_date(store, tmp_path, name, written):
    import_file(store, save(tmp_path / name, written), format="notes")
    assert days(store) == ["2024-03-14"]


def test_a_heading_that_could_be_two_days_needs_the_order(store, tmp_path):
    file = save(tmp_path / "MEMORY.md", "# 01/02/2024\n- x")
    with pytest.raises(InvalidInput, match=r"line 2: .*--date-order"):
        import_file(store, file)
    import_file(store, file, date_order="dmy")
    assert days(store) == ["2024-02-01"]


@pytest.mark.parametrize(("opening", "closing"), [("---", "---"), ("--- ", "---"), ("---", "---\t "), ("---", "...")])
def test_documents_and_notes_recognise_the_same_front_matter(store, tmp_path, opening, closing):
    text = f"{opening}\ndate: 2023-01-02\n{closing}\nAna keeps bees.\n"
    import_file(store, save(tmp_path / "guide.md", text))
    import_file(store, save(tmp_path / "MEMORY.md", text))
    chunk, note = store.query()
    assert (chunk.value, chunk.context["section"]) == ("date: 2023-01-02\n\nAna keeps bees.", "")
    assert (note.value, note.context["front_matter"]) == ("Ana keeps bees.", {"date": "2023-01-02"})
    assert days(store) == ["2023-01-02", "2023-01-02"]


def test_a_memory_folder_gives_notes_and_says_what_else_became_documents(store, cli, tmp_path):
    folder = save(tmp_path / "agent" / "MEMORY.md", "- [Hobby](user_hobby.md)").parent
    save(folder / "user_hobby.md", "---\ntype: user\n---\nAna keeps bees.")
    save(folder / "memory" / "2024-03-14.md", "- Met Bo")
    save(folder / "guide.md", "---\ndate: 2023-01-02\n---\nA guide")
    assert "1 file went into the knowledge base" in cli("import", folder)[1]
    assert (import_file(store, folder).added, store.search("keeps bees")[0].context["front_matter"]) == (
        0,
        {"type": "user"},
    )
    found = {memory.value[-6:]: (memory.kind, str(memory.valid_from.date())) for memory in store.query()}
    assert (found["Met Bo"], found[" guide"]) == (("semantic", "2024-03-14"), ("document", "2023-01-02"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.csv",
            "user_id,conversation_id,id,role,content,created_at\n,c1,0,system,Be kind,2024-03-01\n"
            "ana,c1,1,user,A cat,\nbo,c2,1,user,A dog,2024-04-01\n,c1,2,assistant,Nice,2024-03-01",
        ),
        (
            "a.jsonl",
            lines(
                said("Be kind", "system", conversationId="c1", id=0, sent_at="2024-03-01"),
                said("A cat", userId="ana", conversationId="c1", id=1.0),
                said("A dog", user_id="bo", thread_id="c2", id=1, date="1 April 2024", time="9:30"),
                said("Nice", "assistant", conversationId="c1", id=2, ts=1709290000, time=1.5),
            ),
        ),
        (
            "a.json",
            lines(
                {"id": "c1", "user_id": "ana", "created_at": "2024-03-01", "messages": [
                    said("Be kind", "system"), said("A cat"), said("Nice", "assistant")]},
                {"conversationId": "c2", "messages": [said("A dog", user_id="bo", create_time=1711970000)]},
            ),
        ),
    ],
)  # fmt: skip
def test_a_message_keeps_its_user_conversation_and_time(store, tmp_path, name, text):
    file = save(tmp_path / name, text)
    assert [import_file(store, file).added for _ in range(2)] == [4, 0]
    assert [(each[0], each[6]["session_id"], each[3], str(each[7].date())) for each in contents(store)] == [
        ("ana", "c1", "Be kind", "2024-03-01"),
        ("ana", "c1", "A cat", "2024-03-01"),
        ("ana", "c1", "Nice", "2024-03-01"),
        ("bo", "c2", "A dog", "2024-04-01"),
    ]


def test_only_one_users_messages_go_into_a_chosen_space(store, tmp_path):
    ana, bo = said("A cat", user_id="u1"), said("A dog", user_id="u2")
    with pytest.raises(InvalidInput, match=r"line 2: .*'u1' and of 'u2'"):
        import_file(store, save(tmp_path / "a.jsonl", lines(ana, bo)), space="ana")
    assert import_file(store, save(tmp_path / "a.jsonl", lines(ana)), space="ana").spaces == ("ana",)


def test_other_content_under_a_messages_id_is_kept_and_named(store, tmp_path):
    file = save(tmp_path / "a.jsonl", lines(*(said(text, id="m") for text in ("one", "two", "one"))))
    assert import_file(store, file).notes == (
        "a.jsonl, line 2 has other content under the id 'm', and is kept as 'm/2'.",
    )
    store.correct(store.query()[0], "corrected")
    report = import_file(store, save(file, lines(*(said(text, id="m") for text in ("three", "two", "one")))))
    assert (report.added, len(report.notes), report.withheld) == (1, 1, ())
    assert [(m.context["message_id"], m.value) for m in store.query()][-2:] == [("m/2", "two"), ("m/3", "three")]


def test_a_rows_repeated_id_is_named(store, cli, tmp_path):
    assert "line 3 repeats the id" in cli("import", save(tmp_path / "a.csv", "id,text\n1,one\n1,two\n"))[2]


def test_a_key_that_returns_to_an_earlier_value(store, tmp_path):
    def imported(*cities):
        return import_file(store, save(tmp_path / "a.jsonl", lines(*({"key": "city", "value": c} for c in cities))))

    assert [imported("Rome", "Oslo", "Rome").added for _ in range(2)] == [3, 0]
    assert (values(store), imported("Rome", "Oslo", "Rome").notes) == (["Rome"], ())
    assert "line 1 has an earlier value of 'city'" in imported("Oslo").notes[0]
    store.erase("default", "city")
    assert (imported("Rome", "Oslo", "Rome", "Oslo").added, values(store)) == (0, [])


@pytest.mark.parametrize("empty", [None, "", " ", [], {}])
def test_an_empty_value_replaces_no_good_one(store, tmp_path, empty):
    store.put("default", "a", "good")
    rows = [("a", empty), ("b", 0), ("b", empty), ("c", empty)]
    report = import_file(store, save(tmp_path / "a.jsonl", lines(*({"key": k, "value": v} for k, v in rows))))
    assert (values(store), [note[:24] for note in report.notes]) == (
        ["good", 0, empty],
        ["a.jsonl, line 1 is empty", "a.jsonl, line 3 is empty"],
    )


def test_conversations_without_ids_stay_apart_when_they_move(store, tmp_path):
    def imported(*topics, more=()):
        talks = ([said("Hi"), said(f"About {topic}"), said(f"On {topic}", "assistant"), *more] for topic in topics)
        return import_file(store, save(tmp_path / "a.jsonl", lines(*({"messages": talk} for talk in talks)))).added

    assert [imported(*"ab", "b"), imported(*"cbab"), imported(*"cbab"), imported("a", more=[said("Bye")])] == [
        9,
        3,
        0,
        1,
    ]
    assert [(m.context["session_id"], m.value) for m in store.query() if m.value[:2] in ("On", "By")] == [
        ("a", "On a"),
        ("a-2", "On b"),
        ("a-3", "On b"),
        ("a-4", "On c"),
        ("a", "Bye"),
    ]


def _loose(path, *texts):
    return save(path, json.dumps([said(text) for text in texts]))


def _sessions(store):
    return [(memory.context["session_id"], memory.value) for memory in store.query()]


@pytest.mark.parametrize(
    ("folder", "texts"),
    [
        ("b", ["Hi", "Help me", "With Rust"]),
        ("b", ["Unrelated"]),
        ("b", ["Hi", "Help me"]),
        ("b", ["Hi", "Help me", "With tax", "In Peru"]),
        ("a", ["Hi", "Help me", "With Rust"]),
    ],
)
def test_another_conversation_under_a_files_name_needs_a_session(store, tmp_path, folder, texts):
    first = ["Hi", "Help me", "With tax"]
    import_file(store, _loose(tmp_path / "a/chat.json", *first))
    other = _loose(tmp_path / folder / "chat.json", *texts)
    for dry_run in (True, False):
        with pytest.raises(InvalidInput, match=r"no ids or session.*'chat'.*--session"):
            import_file(store, other, dry_run=dry_run)
    assert store.head() == 3
    assert [import_file(store, other, session_id="other").added for _ in range(2)] == [len(texts), 0]
    assert _sessions(store) == [*(("chat", text) for text in first), *(("other", text) for text in texts)]


def test_loose_messages_are_known_again_when_their_file_grows_or_moves(store, tmp_path):
    def added(folder, *texts, **options):
        return import_file(store, _loose(tmp_path / folder / "chat.json", *texts), **options).added

    texts = ["Hi", "yes", "Call Ann Lee", "yes", "More", "Bye"]
    assert [added("a", *texts[:3]), added("a", *texts[:3]), added("copy", *texts[:3])] == [3, 0, 0]
    hi, yes, _ = store.query()
    store.correct(hi, "Hello")
    store.delete(id=yes.id)
    assert [added("a", *texts[:4]), added("b", *texts[:5], session_id="chat"), added("b", *texts)] == [1, 1, 1]
    store.redact("Ann Lee")
    assert added("b", *texts) == 0
    assert sorted(values(store)) == ["Bye", "Call [redacted]", "Hello", "More", "yes"]


def test_two_conversations_that_open_and_close_alike_stay_apart(store, tmp_path):
    for folder, question in (("a", "Help with tax"), ("b", "Help with Rust")):
        conversation = {"messages": [said(text) for text in ("Hi", question, "Bye")]}
        assert import_file(store, save(tmp_path / folder / "chat.json", json.dumps(conversation))).added == 3
    assert [session for session, _ in _sessions(store)] == ["chat"] * 3 + ["chat-2"] * 3
