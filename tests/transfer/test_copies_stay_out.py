"""An erased text does not return from a document, a copy or a file of format 1 unless the user says so."""

import io
import json

import pytest

from memory_interop import InvalidInput
from memory_interop.learning import add_document
from memory_interop.server.access import Grant
from memory_interop.transfer import export_csv, export_log, export_markdown, import_file, publish_events
from memory_interop.transfer.identities import import_id
from tests.server.live import remote_opener, serving
from tests.transfer.files import contents, save, values
from tests.transfer.test_meaning import lines, said

SECRET = "Dana lives at 12 Harbour Row"
TEXTS = ["Deploys go out on Tuesdays", SECRET, "Reviews are done in pairs"]
WRITERS = {
    "MEMORY.md": lambda texts: "".join(f"- {text}\n" for text in texts),
    "guide.md": lambda texts: "".join(f"# Part {len(text)}\n{text}\n" for text in texts),
    "rows.csv": lambda texts: "\n".join(["text", *texts]),
    "ids.jsonl": lambda texts: lines(*({"id": len(text), "text": text} for text in texts)),
    "chat.json": lambda texts: json.dumps([said(text) for text in texts]),
    "numbered.jsonl": lambda texts: lines(*(said(text, id=len(text)) for text in texts)),
    "training.jsonl": lambda texts: lines(*({"messages": [said(text, id=1)]} for text in texts)),
}


def everything(store):
    export_log(store, out := io.StringIO())
    return out.getvalue()


def erase_secret(store):
    assert store.erase_where({"text": {"$contains": "Harbour"}}).count


@pytest.fixture(params=WRITERS)
def imported(request, store, tmp_path):
    def imported(texts, prefix="", **options):
        return import_file(store, save(tmp_path / f"{prefix}{request.param}", WRITERS[request.param](texts)), **options)

    imported(TEXTS)
    return imported


@pytest.mark.parametrize("prefix", ["", "copy of "])
@pytest.mark.parametrize("texts", [TEXTS, [TEXTS[2], "A new one", TEXTS[0], SECRET]], ids=["same", "moved"])
def test_an_erased_text_returns_from_no_file(store, imported, prefix, texts):
    erase_secret(store)
    dry, report = imported(texts, prefix, dry_run=True), imported(texts, prefix)
    assert ("Harbour" in everything(store), bool(report.withheld), report) == (False, True, dry)
    assert report.withheld_new or "A new one" in str(values(store)) or (texts, prefix) == (TEXTS, "")


@pytest.mark.parametrize("prefix", ["", "copy of "])
def test_nor_when_all_of_it_was_erased(store, imported, prefix):
    store.erase_space()
    report = imported(TEXTS, prefix)
    assert (values(store), bool(report.withheld), report.withheld_new) == ([], True, bool(prefix))


def test_another_file_is_not_held_up(store, imported):
    erase_secret(store)
    report = imported(["Bees swarm in May", "Honey keeps"], "other ")
    assert (report.added > 0, report.withheld) == (True, ())


def test_the_user_chooses_among_the_doubted(store, imported):
    erase_secret(store)
    imported([SECRET, TEXTS[0], "A new one"], include_withheld=lambda _, text: "new" in text)
    assert ("A new one" in str(values(store)), "Harbour" in everything(store)) == (True, False)


def test_a_terminal_asks_about_each(store, cli, tmp_path, monkeypatch):
    import_file(store, file := save(tmp_path / "MEMORY.md", f"- {SECRET}"))
    erase_secret(store)
    monkeypatch.setattr("sys.stdin", answers := io.StringIO("\ny\ns\n"))
    monkeypatch.setattr(answers, "isatty", lambda: True)
    code, _, notes = cli("import", save(file, f"- {SECRET}\n- one\n- two\n- three"))
    assert (code, SECRET in notes, notes.count("Store it?"), values(store)) == (0, True, 3, ["one"])


def test_an_erasure_leaves_the_same_marks_whatever_the_words_were(store, tmp_path):
    store.remember("This gives the space its key")
    export = save(tmp_path / "all.jsonl", everything(store))
    marks = []
    for space, pin in (("a", 1234), ("b", 9876)):
        import_file(store, export, space=space)
        import_file(store, save(tmp_path / "MEMORY.md", f"- The PIN is {pin}"), space=space)
        store.space(space).erase_space()
        export_log(store, out := io.StringIO(), spaces=[space])
        marks.append([json.loads(line).get("marks") for line in out.getvalue().splitlines()])
    assert (marks[0], any(marks[0])) == (marks[1], True)


@pytest.mark.parametrize("through_a_server", [False, True])
def test_a_changed_document_with_an_erasure_raises(store, tmp_path, clock, through_a_server):
    text = WRITERS["guide.md"](TEXTS)
    with remote_opener(str(tmp_path / "served.db"), clock) as open_remote:
        store = open_remote() if through_a_server else store
        add_document(store, text=text, source="guide")
        erase_secret(store)
        report = add_document(store, text=text, source="guide")
        assert (report.unchanged, report.withheld) == (2, 1)
        for source in ("guide", "renamed"):
            with pytest.raises(InvalidInput, match="include_withheld"):
                add_document(store, text=f"{text}# More\nnew", source=source)
        assert "Harbour" not in everything(store)
        assert add_document(store, text="# More\nnew", source="guide", include_withheld=True).added == 1


def store_notes_of_format_1(store, notes):
    store.put_many(
        {
            "agent_id": "default", "key": (key := f"MEMORY.md/{number}"), "value": note, "text": f"Releases: {note}",
            "context": {"source": "MEMORY.md", "section": "Shop > Releases"},
            "import_id": import_id("key", "default", key),
        }
        for number, note in enumerate(notes, 1)
    )  # fmt: skip


def test_notes_of_format_1_gain_their_meaning_and_are_not_doubled(store, tmp_path):
    store_notes_of_format_1(store, ["**Never:**", "Deploy on a Friday", SECRET])
    erase_secret(store)
    file = save(tmp_path / "MEMORY.md", f"# Shop\n## Releases\n**Never:**\n- Deploy on a Friday\n- {SECRET}")
    assert [import_file(store, file).added for _ in range(2)] == [1, 0]
    assert [m.text for m in store.query()] == ["Releases: **Never:**", "Shop > Releases: Never: Deploy on a Friday"]


def test_a_copy_of_notes_of_format_1_is_told(store, tmp_path):
    store_notes_of_format_1(store, TEXTS)
    erase_secret(store)
    assert import_file(store, save(tmp_path / "old.md", WRITERS["MEMORY.md"](TEXTS))).added == 0


@pytest.mark.parametrize("erased", [{"value": SECRET}, {"context.source": "guide"}])
def test_a_document_of_format_1_is_told(store, tmp_path, erased):
    file = save(tmp_path / "guide.md", WRITERS["guide.md"](TEXTS))
    import_file(store, file, source="guide", space="model")
    names = "agent_id", "key", "value", "text", "kind", "context"
    store.put_many({name: getattr(chunk, name) for name in names} for chunk in store.space("model").query())
    store.erase_where(erased)
    assert import_file(store, file, source="guide").added == 0


@pytest.mark.parametrize("verb", [None, "delete", "erase", "erase_space"])
@pytest.mark.parametrize("has_ids", [False, True])
def test_messages_of_format_1_stay_where_they_are(store, tmp_path, verb, has_ids):
    messages = [said(text, user_id="ana", conversation_id="c1", id=(has_ids and text) or None) for text in TEXTS]
    stored = store.add_messages(messages, session_id="chats")
    if verb:
        getattr(store, verb)(**({} if verb == "erase_space" else {"id": stored[1].id}))
    before = contents(store)
    report = import_file(store, save(tmp_path / "chats.jsonl", lines(*messages)))
    assert (contents(store), len(report.notes)) == (before, verb != "erase_space")
    file = save(tmp_path / "chats.jsonl", lines(*messages, messages[0] | {"id": "n", "content": "new"}))
    import_file(store, file, include_withheld=lambda _, text: text == "new")
    assert values(store.space("ana")) == ["new"]


@pytest.mark.parametrize("prefix", ["", "copy of "])
@pytest.mark.parametrize(
    "texts", [TEXTS, [TEXTS[2], TEXTS[0], SECRET.replace("lives", "stays")]], ids=["same", "edited"]
)
def test_a_redacted_phrase_returns_from_no_file(store, imported, prefix, texts):
    store.redact("12 harbour row")
    report = imported(texts, prefix)
    assert ("Harbour" in everything(store), bool(report.withheld)) == (False, True)


@pytest.mark.parametrize(
    ("name", "write"), [("all.md", export_markdown), ("all.csv", export_csv), ("all.jsonl", export_log)]
)
def test_nor_from_an_earlier_export_though_a_later_one_can_be_edited(store, tmp_path, name, write):
    def exported(old="", new=""):
        write(store, out := io.StringIO(newline=""))
        return out.getvalue().replace(old, new)

    listed, earlier = lines(store.put("a", "home", SECRET).to_dict()), exported()
    store.redact("12 Harbour Row")
    assert import_file(store, save(tmp_path / "list.json", listed)).added == 0
    assert import_file(store, save(tmp_path / name, earlier)).added == 0
    if write is not export_log:
        assert import_file(store, save(tmp_path / name, earlier.replace("lives", "stays"))).added == 0
        assert import_file(store, save(tmp_path / name, exported("lives", "stays"))).added == 1
    assert "Harbour" not in everything(store)


def test_a_published_copy_is_rewritten_after_a_redaction(store, tmp_path):
    store.remember(SECRET)
    store.add_messages([said(SECRET)], session_id="s")
    for phrase in ("Harbour", "Dana"):
        publish_events(store, file := tmp_path / "events.jsonl")
        store.redact(phrase)
        assert (publish_events(store, file).withdrawn, phrase in file.read_text()) == (2, False)


def test_a_memory_folder_of_format_1_stays_documents(store, clock, tmp_path):
    folder = save(tmp_path / "memory" / "MEMORY.md", "- [Home](home.md)").parent
    save(folder / "home.md", SECRET)
    import_file(store, folder, format="markdown", space="model")
    for chunk in store.space("model").query():
        store.put(chunk.agent_id, chunk.key, chunk.value, chunk.context, kind="document", text=chunk.text)
        clock.advance(1)
    erase_secret(store)
    assert (import_file(store, folder).added, store.count()) == (0, 1)


@pytest.mark.parametrize("name", WRITERS)
def test_a_narrowed_token_brings_nothing_back(store, tmp_path, name):
    file, copy = (save(tmp_path / each, WRITERS[name](TEXTS)) for each in (name, f"copy of {name}"))
    with serving(store) as server:
        narrowed = server.connect(
            server.token(Grant("default", ["read", "write"], agent_ids=["default"]), subject="ana")
        )
        assert import_file(narrowed, file).added == len(TEXTS)
        erase_secret(store)
        assert [import_file(narrowed, each).added for each in (file, copy)] == [0, 0]


def test_a_token_that_can_only_read_can_rehearse(store, tmp_path):
    import_file(store, file := save(tmp_path / "rows.csv", WRITERS["rows.csv"](TEXTS)))
    erase_secret(store)
    with serving(store) as server:
        assert import_file(server.connect(server.token("default:read")), file, dry_run=True) == import_file(store, file)


@pytest.mark.parametrize("name", ["ids.jsonl", "chat.json", "numbered.jsonl"])
def test_nor_does_a_token_that_can_only_write(store, tmp_path, name):
    file, copy = (save(tmp_path / each, WRITERS[name](TEXTS)) for each in (name, f"copy of {name}"))
    with serving(store) as server:
        writer = server.connect(server.token("default:write", subject="ana"))
        assert [import_file(writer, file).added for _ in range(2)] == [len(TEXTS), 0]
        erase_secret(store)
        assert [import_file(writer, each).added for each in (file, copy)] == [0, 0]
