import csv
import io
import json

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from memory_interop import InvalidInput, MemoryStore, SchemaViolation
from memory_interop.transfer import export_csv, export_markdown, import_file
from memory_interop.transfer.edits import is_same
from tests.server.live import remote_opener
from tests.transfer.files import SAMPLES, SAVED, contents, sample, save, values

WRITERS = {"out.md": export_markdown, "out.csv": export_csv}


def export(store, file):
    WRITERS[file.name](store, out := io.StringIO(newline=""))
    file.write_bytes(out.getvalue().encode())
    return file


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    return save(file, text.replace(old, new))


@pytest.fixture(params=WRITERS)
def file(request, store, tmp_path):
    store.register_schema("plan", {"properties": {"days": {"type": "integer"}}})
    store.put("planner", "city", "Lisbon", {"sure": True}, ttl=600, valid_from="2024-01-01")
    store.put("planner", "plan", {"days": 333}, schema="plan", kind="working")
    store.space("bo").remember("Keeps bees")
    return export(store, tmp_path / request.param)


@pytest.mark.parametrize(("encoding", "ending"), SAVED)
def test_an_unedited_file_changes_nothing_and_undoes_nothing(store, file, encoding, ending):
    save(file, file.read_text(encoding="utf-8-sig"), encoding, ending)
    store.put("planner", "city", "Porto")
    store.delete("planner", "plan")
    report = import_file(store, file)
    assert (report.added, report.skipped, report.conflicts, values(store)) == (0, 3, (), ["Porto"])


def test_an_edit_is_a_new_version_and_so_is_the_next(store, file):
    before = store.get("planner", "city")
    assert (
        import_file(
            store,
            edit(
                edit(file, "Lisbon", "Faro"),
                ("333}" if file.suffix == ".csv" else "333\n"),
                ("4}" if file.suffix == ".csv" else "4\n"),
            ),
        ).added
        == 2
    )
    assert import_file(store, file).added == 0
    report, city = import_file(store, edit(file, "Faro", "Braga")), store.get("planner", "city")
    assert (report.conflicts, city.value, city.version, store.get("planner", "plan").value) == (
        (),
        "Braga",
        3,
        {"days": 4},
    )
    assert (city.id, city.context, city.expires_at) == (before.id, before.context, before.expires_at)


def test_an_edit_must_fit_the_schema(store, file):
    edit(edit(file, "Lisbon", "Faro"), *(("333}", "0.5}") if file.suffix == ".csv" else ("333\n", "0.5\n")))
    with pytest.raises(SchemaViolation, match=r"line \d+"):
        import_file(store, file)
    assert store.get("planner", "city").value == "Lisbon"


def test_a_change_on_both_sides_is_reported_and_both_are_kept(store, file, cli):
    city = store.put("planner", "city", "Porto")
    edit(file, "Lisbon", "Faro")
    for _ in range(2):
        code, _, notes = cli("import", file)
        assert (code, "'city' was edited in the file and changed in the store" in notes) == (3, True)
        assert values(store) == ["Porto", {"days": 333}, "Faro"]
    assert store.erase(id=city.id).count == 2
    assert import_file(store, file).added == 0


def test_two_copies_edited_apart_conflict(store, file, tmp_path):
    other = save(tmp_path / "other" / file.name, file.read_text(encoding="utf-8").replace("Lisbon", "Braga"))
    import_file(store, edit(file, "Lisbon", "Faro"))
    assert (len(import_file(store, other).conflicts), store.get("planner", "city").value) == (1, "Faro")


def test_a_copied_note_does_not_overwrite_its_original(store, file):
    with pytest.raises(InvalidInput, match="id belongs to the key 'city'"):
        import_file(store, edit(edit(file, '"city"', '"town"'), "Lisbon", "Faro"))


def test_edits_and_dry_runs_work_through_a_server(tmp_path, clock):
    with remote_opener(str(tmp_path / "served.db"), clock) as open_store:
        store = open_store()
        store.put("planner", "city", "Lisbon")
        file = export(store, tmp_path / "out.md")
        for old, new in (("Lisbon", "Faro"), ("Faro", "Braga")):
            dry = import_file(store, edit(file, old, new), dry_run=True)
            assert (dry.added, values(store)) == (1, [old])
            assert (import_file(store, file), values(store)) == (dry, [new])
        store.erase("planner", "city")
        assert import_file(store, file).added == 0


def test_an_edit_does_not_undo_a_delete(store, file):
    store.delete("planner", "city")
    assert "removed in the store" in import_file(store, edit(file, "Lisbon", "Faro")).conflicts[0]
    assert (store.get("planner", "city"), values(store)[-1]) == (None, "Faro")


@pytest.mark.parametrize("text", ["Lisbon", "Faro"])
def test_an_erased_note_does_not_return(store, file, text):
    store.erase("planner", "city")
    store.space("bo").erase_space()
    assert import_file(store, edit(file, "Lisbon", text)).added == 0
    assert (values(store), store.space("bo").count()) == ([{"days": 333}], 0)


def test_an_erased_note_returns_in_no_other_space_and_from_no_listing(store, tmp_path):
    listed = json.dumps(store.put("a", "k", "Lisbon").to_dict())
    file = export(store, tmp_path / "out.md")
    assert import_file(store, file, space="before").added == 1
    store.erase("a", "k")
    assert [import_file(store, file, space="after", dry_run=dry).added for dry in (True, False)] == [0, 0]
    assert import_file(store, save(tmp_path / "list.json", listed)).added == 0


def test_another_store_takes_the_file_and_keeps_its_own_erasures(store, file, clock):
    other = MemoryStore(":memory:", embedder="none", clock=clock)
    assert (import_file(other, file).added, contents(other)) == (3, contents(store))
    other.erase("planner", "city")
    assert import_file(other, file).added == 0
    with pytest.raises(InvalidInput, match="several spaces"):
        import_file(other, file, space="one")


PIECES = [
    "# a",
    "## b",
    "\\",
    "```",
    "<!-- memory-interop {} -->",
    "-->",
    "\n",
    "\r",
    " ",
    "=1",
    "'",
    '"',
    ",",
    "\ufeff",
    "x",
]


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=6).map("".join), max_size=4))
@example(["```\nopen", "", "\ufeff# a", "\n\ufeff", "last"])
def test_no_stored_text_can_pose_as_structure(tmp_path, name, texts):
    store, other = MemoryStore(":memory:", embedder="none"), MemoryStore(":memory:", embedder="none")
    written = [*texts, texts]
    for number, value in enumerate(written):
        store.put("a", f"{number}{value}".replace("\0", ""), value, {"c": value})
    file = export(store, tmp_path / name)
    assert (import_file(store, file).added, import_file(other, file).added) == (0, len(written))
    assert all(map(is_same, values(other), written))


def test_a_note_can_be_added_by_hand(store, tmp_path):
    store.space("bo").put("a", "k", "one")
    file = export(store, tmp_path / "out.md")
    save(file, file.read_text() + "\n## Pets\nA cat\n```\n# a comment\n```\n")
    assert import_file(store, file, format="markdown").added == 1
    assert import_file(store, edit(file, "A cat", "Two cats")).conflicts == ()
    assert values(store.space("bo")) == ["one", "Two cats\n```\n# a comment\n```"]
    store.space("bo").erase("default", "Pets")
    assert import_file(store, file).added == 0
    with pytest.raises(InvalidInput, match="damaged"):
        import_file(store, edit(file, '"agent_id"', '\n"agent_id"'))


@pytest.mark.parametrize(
    "text", ["=1+1", "+49 30", "-x", "@a", "\t=1", " =1", "007", "1e5", "3/4", "1 Mar", "TRUE", "'a"]
)
def test_cells_stay_text_in_a_spreadsheet(store, tmp_path, text):
    store.put("plain words", text, text)
    with export(store, tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["agent_id"], row["key"], row["value"]) == ("plain words", f"'{text}", f"'{text}")
    import_file(other := MemoryStore(":memory:", embedder="none"), tmp_path / "out.csv")
    assert other.get("plain words", text).value == text


def test_the_export_command_follows_the_suffix(store, cli, tmp_path):
    store.put("a", "k", "Lisbon")
    store.put("a", "checkpoint", "hidden", kind="state")
    assert "Exported 1 memory" in cli("export", tmp_path / "all.MD")[1]
    assert "\n\nLisbon\n" in (tmp_path / "all.MD").read_text()
    assert len(cli("export", "--format", "csv")[1].splitlines()) == 2
    assert cli("export", "--format", "pdf")[0] == 2


def test_notes_are_memories_and_other_markdown_is_a_document(store, tmp_path):
    import_file(store, SAMPLES / "MEMORY.md")
    build, deploys, *_ = store.query(kinds=["semantic"])
    assert build.value == "Build it with:\n\n```sh\n# not a heading\nmake build\n```"
    assert (deploys.value, deploys.context["section"]) == (
        "Deploys go out on Tuesdays\n- never before 10:00",
        "Project > 2024-03-25",
    )
    assert str(deploys.valid_from.date()) == "2024-03-25"
    for name, format, kind in [
        ("agents.md", None, "semantic"),
        ("a.md", None, "document"),
        ("a.md", "notes", "semantic"),
        ("MEMORY.md", "markdown", "document"),
    ]:
        import_file(store, save(tmp_path / name, "- one"), format=format, space=f"{name}{format}")
        assert [memory.kind for memory in store.space(f"{name}{format}").query()] == [kind]


def test_kept_notes_can_be_edited_moved_and_erased(store, tmp_path):
    file = save(tmp_path / "MEMORY.md", sample("MEMORY.md"))
    import_file(store, file)
    for text in ("Zoë reviews the schema changes", "The staging password is in the vault"):
        store.erase_where({"value": text})
    edit(edit(edit(file, "Tuesdays", "Fridays"), "# Project\n", "# Renamed\n- First\n\n"), "vault\n", "vault\n- Last\n")
    report = import_file(store, file)
    assert (report.added, len(report.withheld), import_file(store, file).added) == (0, 6, 0)
    edit(file, "- Zoë reviews the schema changes\n- The staging password is in the vault\n", "")
    assert import_file(store, file, include_withheld=True).added == 4
    assert sorted((m.value[:25], m.version) for m in store.query())[1:] == [
        ("Deploys go out on Fridays", 2),
        ("First", 1),
        ("Last", 1),
    ]


def test_a_kept_note_changed_on_both_sides(store, tmp_path):
    file = save(tmp_path / "MEMORY.md", "- Deploys go out on Tuesdays\n")
    import_file(store, file)
    store.correct(store.query()[0], "Deploys are paused")
    assert import_file(store, file).added == 0
    assert len(import_file(store, edit(file, "Tuesdays", "Fridays")).conflicts) == 1
    assert values(store) == ["Deploys are paused", "Deploys go out on Fridays"]


def test_another_projects_notes_replace_none(store, tmp_path):
    for tool in ("make", "npm"):
        import_file(store, save(tmp_path / tool / "AGENTS.md", f"Run the tests with {tool} test"), space="default")
    assert len(values(store)) == 2
