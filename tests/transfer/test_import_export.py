import io
import json

import pytest

from memory_interop import InvalidInput, MemoryStore
from memory_interop.testing import FakeEmbedder
from memory_interop.transfer import export_log, import_file

LINES = [
    {"session_id": "s", "id": "m1", "role": "user", "name": "Zoë", "content": "I keep bees", "timestamp": "2023-05-08"},
    {"session_id": "t", "role": "user", "content": "yes"},
    {"agent_id": "a", "key": "city", "value": "Rome", "valid_from": "2020-01-01"},
    {"session_id": "t", "role": "assistant", "content": "noted", "agent_id": "bot"},
    {"agent_id": "a", "key": "city", "value": "Paris", "context": {"sure": True}},
    {"session_id": "t", "role": "user", "content": "yes"},
    {"text": "Honey keeps for years"},
]


@pytest.fixture
def write(tmp_path):
    def write(lines, encoding="utf-8", ending="\n"):
        texts = [line if isinstance(line, str) else json.dumps(line, ensure_ascii=False) for line in lines]
        (tmp_path / "input.jsonl").write_bytes(ending.join(texts).encode(encoding))
        return tmp_path / "input.jsonl"

    return write


def exported(store, **options):
    export_log(store, out := io.StringIO(), **options)
    return out.getvalue().splitlines()


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n\r\n"), ("utf-16-le", "\r")]
)
def test_an_import_is_repeatable(store, write, encoding, ending):
    file = write(LINES, encoding, ending)
    assert [(report.added, report.skipped) for report in (import_file(store, file), import_file(store, file))] == [
        (7, 0),
        (0, 7),
    ]
    assert (store.head(), store.get("a", "city").value, store.query()[0].context["name"]) == (7, "Paris", "Zoë")
    assert [(m.agent_id, m.value) for m in store.query({"context.session_id": "t"})] == [
        ("default", "yes"),
        ("bot", "noted"),
        ("default", "yes"),
    ]


@pytest.mark.parametrize("verb", ["delete", "erase"])
def test_a_repeat_brings_nothing_back(store, write, verb):
    import_file(store, write(LINES))
    for memory in store.query():
        getattr(store, verb)(id=memory.id)
    assert (import_file(store, write(LINES)).added, store.count()) == (0, 0)


def test_a_changed_file_adds_what_changed(store, write):
    import_file(store, write(LINES))
    assert (
        import_file(
            store, write([{"text": "A new first line"}, *LINES, {**LINES[2], "value": "Oslo", "valid_from": None}])
        ).added
        == 2
    )
    assert store.get("a", "city").value == "Oslo"


@pytest.mark.parametrize(
    "bad",
    [
        "{not json",
        "[1]",
        '{"key": "k", "value": NaN}',
        {"what": "is this"},
        {"role": "user"},
        {"role": "user", "content": "x", "timestamp": "01/02/2024"},
        {"role": "user", "content": "x", "timestamp": "2999-01-01"},
        {"key": "k", "value": 1, "tll": 5},
        {"key": "k", "value": 1, "schema": "unknown"},
        {"key": "k", "value": 1, "expected_version": 3},
        {"key": "k", "value": 1, "space": "$system"},
    ],
)
def test_a_bad_line_is_named_and_nothing_is_stored(store, write, bad):
    with pytest.raises(InvalidInput, match=r"input\.jsonl, line 9: "):
        import_file(store, write([*LINES, "", bad]))
    assert store.spaces() == []


def test_a_file_in_a_legacy_encoding_is_refused_not_misread(store, write):
    with pytest.raises(InvalidInput, match=r"line 1: .*UTF-8"):
        import_file(store, write(LINES, "cp1252"))


def test_an_interrupted_import_resumes(store, write):
    file = write([{"role": "user", "content": "same", "id": n} for n in range(600)])

    def interrupt(done, total):
        if done == 400:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_file(store, file, progress=interrupt)
    assert 0 < store.head() < 600
    import_file(store, file)
    assert [memory.context["message_id"] for memory in store.query()] == list(map(str, range(600)))


def test_a_listing_can_be_imported(store, write):
    store.put("a", "k", {"x": 1}, {"c": 2}, kind="working")
    copy = MemoryStore(":memory:")
    import_file(copy, write([memory.to_dict() for memory in store.query()]))
    assert [(m.key, m.value, m.context, m.kind) for m in copy.query()] == [("k", {"x": 1}, {"c": 2}, "working")]


@pytest.fixture
def full(store, write, clock):
    import_file(store, write(LINES))
    store.register_schema("text", {"type": "string"})
    first = store.put("a", "k", "bees \u2028 swarm", schema="text", vector=[0.1, 2], ttl=5, idempotency_key="once")
    store.remember("bees summary", derived_from=[first])
    store.touch("a", "k", 50)
    store.put("a", "short", "bees", ttl=1)
    store.delete("a", "city")
    store.erase(id=store.remember("SECRET").id)
    store.erase_where(session_id="s")
    clock.advance(2)
    store.sweep()
    store.space("other").remember("wasps")
    return store


def test_an_export_gives_an_empty_store_the_same_history_and_hits(full, write, clock):
    copy, lines = MemoryStore(":memory:", embedder=FakeEmbedder(), clock=clock), exported(full)
    assert "SECRET" not in "".join(lines)
    assert "$system" not in "".join(lines)
    assert [import_file(copy, write(lines)).added for _ in range(2)] == [len(lines) - 1, 0]
    assert exported(copy) == lines
    for position in range(full.head() + 1):
        assert copy.search("bees", as_of=position) == full.search("bees", as_of=position)
    assert import_file(copy, write(LINES)).added == 0
    assert (
        copy.put("a", "k", "bees \u2028 swarm", schema="text", vector=[0.1, 2], ttl=5, idempotency_key="once").version
        == 1
    )
    assert copy.erase("a", "k").count == 2


def test_a_later_export_carries_its_erasures_and_an_earlier_one_undoes_none(full, write):
    copy, earlier = MemoryStore(":memory:"), exported(full)
    import_file(copy, write(earlier))
    full.erase("a", "k")
    for lines in (exported(full), earlier):
        import_file(copy, write(lines))
        assert exported(copy) == exported(full)


def test_an_export_that_does_not_fit_is_refused_whole(full, write):
    lines, target = exported(full), MemoryStore(":memory:")
    for wrong, message in ((lines[:-1], "cut short"), (lines[:3] + lines[4:], "line 4: .*missing")):
        with pytest.raises(InvalidInput, match=message):
            import_file(target, write(wrong))
    target.space("other").remember("its own history")
    with pytest.raises(InvalidInput, match="does not continue"):
        import_file(target, write(lines))
    assert target.spaces() == ["other"]
    assert import_file(target, write(exported(full, spaces=["other"])), space="moved").spaces == ("moved",)
