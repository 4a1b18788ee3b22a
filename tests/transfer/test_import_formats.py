import json
import shlex
import tracemalloc
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from string import ascii_lowercase

import apsw
import pytest

from memory_interop import InvalidInput, MemoryStore
from memory_interop.transfer import import_file
from memory_interop.transfer.dates import Dates
from memory_interop.transfer.formats import json_values
from tests.docs.manuals import each_version
from tests.transfer.files import SAMPLES, SAVED, contents, sample, save, values

COUNTS = {"facts.csv": 3, "chat.json": 4, "deerflow.json": 3, "graph.jsonl": 5, "MEMORY.md": 4}
CSV = sample("facts.csv")


@pytest.fixture
def imported(clock):
    def imported(file, **options):
        with MemoryStore(":memory:", embedder="none", clock=clock) as store:
            import_file(store, file, **options)
            return contents(store)

    return imported


@pytest.mark.parametrize(("encoding", "ending"), SAVED)
@pytest.mark.parametrize("name", COUNTS)
def test_how_a_file_was_saved_changes_nothing(imported, tmp_path, name, encoding, ending):
    found = imported(save(tmp_path / name, f"{sample(name)}\n\n", encoding, ending))
    assert (len(found), found) == (COUNTS[name], imported(SAMPLES / name))


@pytest.mark.parametrize("name", COUNTS)
def test_a_legacy_encoding_is_refused(store, tmp_path, name):
    with pytest.raises(InvalidInput, match=r"line \d+: .*UTF-8"):
        import_file(store, save(tmp_path / name, sample(name), "cp1252"))


@pytest.mark.parametrize("verb", ["delete", "erase"])
@pytest.mark.parametrize("name", COUNTS)
def test_a_dry_run_foretells_the_import_and_a_repeat_adds_nothing(store, name, verb):
    for added in (COUNTS[name], 0):
        before = contents(store)
        dry = import_file(store, SAMPLES / name, dry_run=True)
        assert contents(store) == before
        assert (dry, dry.added) == (import_file(store, SAMPLES / name), added)
    for view in map(store.space, store.spaces()):
        for memory in view.query():
            getattr(view, verb)(id=memory.id)
            assert import_file(store, SAMPLES / name).added == 0
    assert contents(store) == []


def test_a_table_gives_spaces_keys_times_and_context(store):
    report = import_file(store, SAMPLES / "facts.csv")
    assert report.by_space == {"ana": {"added": 2, "skipped": 0}, "bo": {"added": 1, "skipped": 0}}
    city = store.space("ana").get("default", "city")
    assert (city.value, city.context) == ("Lives in Porto, near the river", {"topic": "home"})
    assert city.valid_from == datetime(2024, 3, 25, 9, 30, tzinfo=UTC)


def _dates(*spellings):
    text = CSV
    for iso, spelling in zip(
        ("2024-03-25 09:30:00", "2024-04-02 14:00:00", "2024-11-05 08:15:00"), spellings, strict=True
    ):
        text = text.replace(iso, f'"{spelling}"')
    return text


def _delimited(delimiter):
    return CSV.replace(", near", "\0").replace(",", delimiter).replace("\0", ", near")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", _delimited(";")),
        ("a.csv", "sep=;\n" + _delimited(";")),
        ("a.txt", _delimited("\t")),
        ("a.csv", _delimited(", ")),
        ("a.csv", CSV.replace("user_id,key,text,created_at,topic", "User ID,KEY, Text ,Created At,Topic")),
        ("a.csv", "Notes\nExported in May, by hand\n,,,,\n\n" + CSV.replace("\n", "\n\n,,,,\n")),
        ("a.csv", CSV.replace("\n", ",,\n")),
        ("a.csv", f"```csv\n{CSV}```\n"),
        ("a.csv", CSV.replace("\nbo,", "\nuser_id,key,text,created_at,topic\nbo,")),
        ("a.csv", _dates("25/03/2024 09:30", "02/04/2024 14:00", "05/11/2024 08:15")),
        ("a.csv", _dates("3/25/24 9:30 AM", "4/2/24 2:00 PM", "11/5/24 8:15 am")),
        ("a.csv", _dates("25.03.2024 09:30", "2024/04/02 14:00", "5 Nov 2024 08:15")),
        ("a.csv", _dates("Mon, 25 Mar 2024 10:30:00 +0100", "April 2nd, 2024 at 2 pm", "05-Nov-2024 08:15 UTC")),
        ("a.csv", _dates("1711359000", "1712066400000", "45601.34375")),
    ],
)
def test_an_untidy_table_gives_the_same(imported, tmp_path, name, text):
    assert imported(save(tmp_path / name, text)) == imported(SAMPLES / "facts.csv")


@pytest.mark.parametrize(
    ("name", "clean", "untidy"),
    [("MEMORY.md", "- ", "-\xa0"), ("MEMORY.md", "## ", "##\xa0"), ("deerflow.json", "0.9", '"0.9"')],
)
def test_other_untidy_files_give_the_same(imported, tmp_path, name, clean, untidy):
    assert imported(save(tmp_path / name, sample(name).replace(clean, untidy))) == imported(SAMPLES / name)


def test_a_later_date_or_an_option_settles_an_ambiguous_one(imported, tmp_path):
    file = save(tmp_path / "a.csv", "text,date\none,01/02/2024\n")
    with pytest.raises(InvalidInput, match=r"line 2: .*'01/02/2024'.*--date-order"):
        imported(file)
    assert [imported(file, date_order=order)[0][-1].month for order in ("dmy", "mdy")] == [2, 1]
    assert imported(save(file, "text,date\none,01/02/2024\ntwo,13/02/2024\n"))[0][-1].month == 2


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Mon Mar 25 2024 10:30:00 GMT+0100", "2024-03-25T09:30Z"),
        ("25/03/70", "1970-03-25T00:00Z"),
        ("March 25,2024", "2024-03-25T00:00Z"),
        ("Thurs, 28 Mar 2024", "2024-03-28T00:00Z"),
    ],
)
def test_offsets_short_years_and_loose_spellings_are_read(written, read):
    assert Dates().read(written, "date") == datetime.fromisoformat(read)


@pytest.mark.parametrize("text", ['[{"text": "a"},\n{"text": "b"},\n]', '\ufeff{"text": "a"}\n\ufeff{"text": "b"}'])
def test_a_trailing_comma_and_concatenated_files_are_read(store, tmp_path, text):
    import_file(store, save(tmp_path / "a.json", text))
    assert values(store) == ["a", "b"]


@pytest.mark.parametrize(
    "written", ["March 2024", "10:30", "soon", "2024", "31/02/2024", "1 Ma 2024", "2024-03-01 10:00 EST", "7", True]
)
def test_what_is_not_a_time_is_refused(written):
    with pytest.raises(InvalidInput, match="not a time"):
        Dates().read(written, "date")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "a,b\n1,2\n", "no header row"),
        ("a.csv", "key,text\nk,one, two\n", "line 2: .*more cells"),
        ("a.csv", 'key,text\nk,fine\nj,"open\nl,more\n', "line 3: .*quoted cell"),
        ("a.csv", "key,text\nk,fine\nj,\n", "line 3: .*text is empty"),
        ("a.csv", "key,text,Text\nk,a,b\n", "Two columns"),
        ("a.csv", "text,date\na,13/01/2024\nb,01/13/2024\n", "line 3: .*order dmy"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2: .*cut short"),
        ("a.json", '[{"text": "a"}]\n[{"text": "b"}]', "line 2: More follows"),
        ("a.json", '{"messages": [{"role": "user", "content": "a"}, {"content": "b"}]}', "message 2: .*no role"),
        ("a.json", '{"facts": [{"content": "a"}, {"id": "b"}]}', "fact 2: "),
        ("a.jsonl", '{"type": "entity", "name": "A", "entityType": "t", "observations": "a"}', "must be a list"),
        ("a.html", "<p>a\n" + "</" * 2000, r"a.html: .*line 2 .*never closed"),
        ("a.json", '{"facts": [{"content": "a", "confidence": "n/a"}]}', "fact 1: .*confidence"),
        ("a.xlsx", "PK\3\4", "Save it as CSV"),
        ("mem0.yaml", "vector_store:\n  provider: qdrant\n", "no format that can be imported.*--from-mem0"),
        ("server.log", "Started at noon\n", "set the format to text"),
    ],
)
def test_a_fault_is_named_and_nothing_is_stored(store, tmp_path, name, text, message):
    with pytest.raises(InvalidInput, match=message):
        import_file(store, save(tmp_path / name, text))
    assert store.spaces() == []


@pytest.mark.parametrize(
    ("front", "message"),
    [
        (
            "a: &a [1, 1]\n" + "".join(f"{b}: &{b} [*{a}, *{a}, *{a}]\n" for a, b in pairwise(ascii_lowercase)),
            "aliases",
        ),
        (
            "a: &a {k: 1}\n" + "".join(f"{b}: &{b} {{<<: [*{a}, *{a}]}}\n" for a, b in pairwise(ascii_lowercase)),
            "aliases",
        ),
        ("a: &a [*a]", "not plain data"),
        ("a: " + "[" * 5000, "not YAML"),
        ("a: !!bool maybe", "not YAML"),
        ("a: " + "1:" * 40_000, "longer than"),
    ],
    ids=range(6),
)
def test_yaml_that_would_explode_is_refused(store, tmp_path, front, message):
    save(tmp_path / "agents/a/facts/9f/f.md", f"---\n{front}\n---\nA fact")
    with pytest.raises(InvalidInput, match=f"f.md: .*{message}"):
        import_file(store, save(tmp_path / "memory.json", '{"user": {}, "history": {}}'))


def test_a_long_title_hides_no_row_and_a_text_cannot_pose_as_an_export(store, tmp_path):
    import_file(store, save(tmp_path / "a.csv", f"{'Title ' * 20_000}\nkey,text\na,one\nb,two\n"))
    import_file(store, save(tmp_path / "a.jsonl", '{"text": "memory_interop_export"}'))
    assert values(store) == ["one", "two", "memory_interop_export"]


def test_prose_with_a_line_like_a_header_is_a_document(store, tmp_path):
    import_file(store, save(tmp_path / "form.txt", "Give your name, date, message\nand send it in.\n"))
    assert [memory.kind for memory in store.query()] == ["document"]


def test_a_table_of_one_column_or_of_messages(store, tmp_path):
    import_file(store, save(tmp_path / "a.csv", "Fact\nRed, and round\nText\n"))
    assert values(store) == ["Red, and round", "Text"]
    import_file(
        store, save(tmp_path / "b.csv", "Session,Role,Speaker,Message,Date,Time\ns,User,Zoë,Hi,2024-03-25,9:30")
    )
    [said] = store.query(kinds=["episodic"])
    assert (said.context["role"], said.context["name"], said.context["session_id"]) == ("user", "Zoë", "s")
    assert said.valid_from == datetime(2024, 3, 25, 9, 30, tzinfo=UTC)


def test_openai_messages_keep_their_times_and_tool_calls(store, imported, tmp_path):
    import_file(store, SAMPLES / "chat.json")
    _, asked, call, _ = store.query({"context.session_id": "chat"})
    assert (asked.text, asked.valid_from) == ("Will it rain in Porto?", datetime(2024, 3, 25, 9, 31, tzinfo=UTC))
    assert call.context["tool_calls"][0]["id"] == "c1"
    messages = json.loads(sample("chat.json"))
    for text in (
        json.dumps({"model": "any", "messages": messages}, indent=1),
        json.dumps({"object": "list", "data": messages[::-1]}),
        json.dumps([messages]),
        "\n".join(map(json.dumps, messages)),
        sample("chat.json").replace('"role"', '"Role"').replace('"content"', '"Content"'),
    ):
        assert imported(save(tmp_path / "chat.txt", text)) == contents(store)


def test_each_conversation_is_a_session(store, tmp_path):
    hello = {"role": "user", "content": "Hello"}
    steps = [{"type": "function_call", "name": "f", "call_id": "c"}, {"type": "function_call_output", "output": "42"}]
    lines = [{"messages": [hello]}, {"messages": [hello]}, {"id": "named", "messages": steps}]
    import_file(store, save(tmp_path / "train.jsonl", "\n".join(map(json.dumps, lines))))
    assert [(m.context["session_id"], m.context["role"], m.value) for m in store.query()] == [
        ("train", "user", "Hello"),
        ("train-2", "user", "Hello"),
        ("named", "assistant", None),
        ("named", "tool", "42"),
    ]


def test_agents_take_turns_in_a_growing_session_without_ids(store, tmp_path):
    lines = [{"role": "assistant", "content": f"turn {n % 5}", "agent_id": "abb"[n % 3]} for n in range(12)]
    for count, added in ((5, 5), (5, 0), (12, 7), (12, 0)):
        file = save(tmp_path / "chat.jsonl", "\n".join(map(json.dumps, lines[:count])))
        assert import_file(store, file).added == added
    assert [(m.agent_id, m.value) for m in store.query()] == [(line["agent_id"], line["content"]) for line in lines]


def test_json_is_read_alike_wherever_a_block_ends(monkeypatch):
    whole = list(json_values.json_values(SAMPLES / "chat.json"))
    assert whole == list(enumerate(json.loads(sample("chat.json")), 2))
    for size in range(1, 120):
        monkeypatch.setattr(json_values, "_BLOCK", size)
        assert list(json_values.json_values(SAMPLES / "chat.json")) == whole


@pytest.mark.parametrize("name", ["big.json", "big.csv"])
def test_a_large_file_is_not_held_in_memory(store, tmp_path, name):
    text = "word " * 2000
    rows = (
        json.dumps([{"text": text}] * 1000 + [{}]) if name == "big.json" else "key,text\n" + f"k,{text}\n" * 1000 + "k,"
    )
    file = save(tmp_path / name, rows)
    tracemalloc.start()
    with pytest.raises(InvalidInput, match=r"neither|empty"):
        import_file(store, file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.stat().st_size / 4


def test_an_erased_observation_is_named_by_its_entity(store, tmp_path):
    file = save(tmp_path / "memory.json", sample("graph.jsonl"))
    import_file(store, file)
    assert [m.text for m in store.query()][2:] == [
        "Zoë (person): Dislikes flying",
        "Hive/Co (company)",
        "Zoë works at Hive/Co",
    ]
    store.erase_where({"value": "Lives in Porto"})
    report = import_file(
        store, save(file, sample("graph.jsonl").replace('"Keeps bees",', "").replace('ing"', 'ing","Sings"'))
    )
    assert (report.added, values(store)[-1], "Lives in Porto" in values(store)) == (0, "Zoë works at Hive/Co", False)
    assert "line 1, observation 1 of 'Zoë' may be a memory that was erased" in report.withheld[0]


def test_deerflow_reads_back_its_document(store):
    from memory_interop.adapters.deerflow.document import Document

    import_file(store, SAMPLES / "deerflow.json")
    read, written = Document(store, None).read(), json.loads(sample("deerflow.json"))
    assert (read["facts"], read["user"]["workContext"]) == (written["facts"], written["user"]["workContext"])
    fact = store.get("deerflow", "fact/fact_1a")
    assert (fact.source_framework, fact.valid_from) == ("deerflow", datetime(2024, 1, 5, 12, tzinfo=UTC))


def test_a_deerflow_fact_with_no_id_is_given_one(store, tmp_path):
    import_file(store, save(tmp_path / "memory.json", '{"facts": [{"content": "Prefers rye"}]}'))
    assert store.get("deerflow", "fact/unnamed_1").context["deerflow"]["id"] == "unnamed_1"


def test_deerflows_folders_name_the_user_and_hold_the_facts(store, tmp_path):
    home, summaries = tmp_path / "users" / "ana", json.loads(sample("deerflow.json"))
    del summaries["facts"]
    front = "id: fact_2\ncategory: goal\ncreatedAt: '2024-01-06T00:00:00Z'\nuser_id: ana\nagent_name: coder"
    save(home / "agents/coder/facts/9f/fact_2.md", f"---\n{front}\n---\n\n# Learn Rust\n\nLearn Rust by June\n")
    assert import_file(store, save(home / "memory.json", json.dumps(summaries))).by_space["ana"]["added"] == 3
    fact = store.space("ana").get("deerflow/coder", "fact/fact_2")
    assert (fact.value, fact.context["deerflow"]["category"], fact.valid_from.day) == ("Learn Rust by June", "goal", 6)


def test_a_saved_mem0_listing(store, tmp_path):
    listed = {"id": "7", "memory": "Likes rye", "hash": "x", "metadata": {"a": 1}, "user_id": "ana", "run_id": "r"}
    import_file(
        store,
        save(tmp_path / "a.json", json.dumps({"results": [listed | {"created_at": "2024-01-01T00:00:00-08:00"}]})),
    )
    memory = store.space("ana").get("default", "7")
    assert (memory.value, memory.context["a"], memory.context["session_id"]) == ("Likes rye", 1, "r")
    assert (memory.valid_from, "hash" in memory.context) == (datetime(2024, 1, 1, 8, tzinfo=UTC), False)


def test_another_database_is_refused(store, tmp_path):
    view = "CREATE VIEW store AS SELECT 'a' prefix, 'k' key, '{}' value, '2024-01-01' updated_at"
    apsw.Connection(str(tmp_path / "other.db")).execute(f"CREATE TABLE checkpoints (id); {view}")
    with pytest.raises(InvalidInput, match="no LangGraph store"):
        import_file(store, tmp_path / "other.db")


def test_the_command_counts_by_space_and_rehearses(store, cli, tmp_path):
    code, shown, _ = cli("import", SAMPLES / "facts.csv", "--dry-run")
    assert (code, shown.splitlines()[1].split(), store.spaces()) == (0, ["ana", "2", "0"], [])
    assert "Would add 3; would skip 0" in shown
    assert "Would add 1" in cli("import", save(tmp_path / "guide.md", "# A\none"), "--dry-run")[1]
    assert "holds nothing" in cli("import", save(tmp_path / "empty.json", ""))[2]
    assert store.spaces() == []
    assert json.loads(cli("import", SAMPLES / "facts.csv", "--json")[1])["by_space"]["bo"]["added"] == 1
    cli("export", tmp_path / "all.jsonl")
    assert "Would add 0; would skip 3" in cli("import", tmp_path / "all.jsonl", "--dry-run")[1]
    assert [cli("import", *wrong)[0] for wrong in ([], ["a", "--from-mem0", "b"], ["a.md", "--format", "x"])] == [2] * 3


@each_version("docs/importing.md")
def test_the_manuals_commands_run(cli, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    for program, *arguments in (shlex.split(line[2:]) for line in page.splitlines() if line.startswith("$ ")):
        if program == "echo":
            with open(arguments[-1], "a") as file:
                print(arguments[0], file=file)
        else:
            assert cli(*arguments)[0] == 0
    with MemoryStore("copy.db", embedder="none") as copy:
        assert values(copy) == ["I keep bees", "Lisbon", "Honey keeps for years"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rows.csv", "text,customer,date\nPaid,ana,2024-03-25\nPaid,bob,2024-03-25\nPaid,ana,2024-04-25\n"),
        ("rows.csv", "text,session\nPaid,\nPaid,first\nPaid,second\nPaid,second\n"),
        ("rows.jsonl", '{"value": true, "text": "Tea"}\n{"value": true, "text": "A dog"}\n{"value": true}\n'),
    ],
)
def test_rows_with_one_value_are_told_apart_by_all_else_that_they_say(store, tmp_path, name, text):
    file = save(tmp_path / name, text)
    assert [import_file(store, file).added, import_file(store, file).added, store.count()] == [3, 0, 3]


def test_a_row_whose_time_was_clamped_is_known_again(store, clock, tmp_path):
    file = save(tmp_path / "rows.csv", f"text,date\nPaid,{(clock.now + timedelta(seconds=30)).isoformat()}\n")
    assert [import_file(store, file).added, import_file(store, file).added] == [1, 0]


def test_one_id_in_two_tables_names_two_memories(store, tmp_path):
    import_file(store, save(tmp_path / "users.csv", "id,text\n1,Ana keeps bees\n"))
    import_file(store, save(tmp_path / "orders.csv", "id,text\n1,Order shipped\n"))
    assert {m.key: m.value for m in store.query()} == {"users.csv#1": "Ana keeps bees", "orders.csv#1": "Order shipped"}
