"""Each importer and exporter at ten times a usual size: the counts are right, and the cost grows about in proportion.

Quadratic growth would be a hundredfold.
"""

import json
import tempfile
import tracemalloc
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import pytest

from memory_interop import MemoryStore
from memory_interop.engine import worker
from memory_interop.learning import add_document
from memory_interop.transfer import (
    export_csv,
    export_log,
    export_markdown,
    import_events,
    import_file,
    imports,
    publish_events,
)
from tests.stress.capped import LEAST_MIB, LEAST_SECONDS, MIB, MOST_GROWTH, capped, measured
from tests.stress.effort import effort
from tests.stress.import_samples import json_lines, write_langgraph

SIZE = effort(50, 1000)


def _said(texts, **fields):
    return [{"role": ("user", "assistant")[i % 2], "content": text, **fields} for i, text in enumerate(texts)]


def _entity(name, texts):
    return {"type": "entity", "name": name, "entityType": "thing", "observations": texts}


# Each gives a memory for each text.
FILES = {
    "chat.jsonl": lambda texts: json_lines(
        each | {"id": i, "session_id": f"s{i // 20}"} for i, each in enumerate(_said(texts))
    ),
    "transcript.json": lambda texts: json.dumps(_said(texts)),
    "two agents.jsonl": lambda texts: json_lines(each | {"agent_id": each["role"]} for each in _said(texts)),
    "training.jsonl": lambda texts: json_lines(
        {"messages": _said(texts[i : i + 10])} for i in range(0, len(texts), 10)
    ),
    "keyed.json": lambda texts: json.dumps([{"key": f"k{i}", "value": text} for i, text in enumerate(texts)]),
    "versions.jsonl": lambda texts: json_lines({"key": f"k{i // 10}", "value": text} for i, text in enumerate(texts)),
    "keyless.jsonl": lambda texts: json_lines({"text": text} for text in texts),
    "keyless.csv": lambda texts: "text,date\n" + "".join(f"{text},25/03/2024\n" for text in texts),
    "users.csv": lambda texts: "user_id,key,text\n" + "".join(f"u{i % 7},k{i},{t}\n" for i, t in enumerate(texts)),
    "MEMORY.md": lambda texts: "".join(f"- {text}\n" for text in texts),
    "entities.jsonl": lambda texts: json_lines(_entity(f"e{i}", texts[i : i + 2]) for i in range(0, len(texts), 2)),
    "one entity.jsonl": lambda texts: json_lines([_entity("e", texts)]),
    "mem0.json": lambda texts: json.dumps({"results": [{"id": i, "memory": text} for i, text in enumerate(texts)]}),
    "deerflow.json": lambda texts: json.dumps({"facts": [{"id": f"f{i}", "content": t} for i, t in enumerate(texts)]}),
    "guide.md": lambda texts: "".join(f"## Part {i}\n\n{text}\n\n" for i, text in enumerate(texts)),
    "guide.html": lambda texts: "".join(f"<h2>Part {i}</h2><div><p>{text}" for i, text in enumerate(texts)),
}
EXPORTS = {"all.jsonl": export_log, "all.csv": export_csv, "all.md": export_markdown}
NAMES = [*FILES, *EXPORTS, "langgraph.db", "events.jsonl"]
STREAMED = ["chat.jsonl", "training.jsonl", "keyed.json", "keyless.csv", "entities.jsonl", "langgraph.db", *EXPORTS]


def texts_of(count, stem="fact", padding=""):
    return [f"{stem} {sha256(f'{stem}{i}'.encode()).hexdigest()[:24]}{padding}" for i in range(count)]


@contextmanager
def workplace():
    with tempfile.TemporaryDirectory() as folder, MemoryStore(Path(folder, "m.db"), embedder="none") as store:
        yield Path(folder), store


def steps(name, count, padding=""):
    """Yields each step's name and then runs it, so that the caller can measure up to the next `yield`."""
    with workplace() as (folder, store), workplace() as (_, origin):
        file, texts = folder / name, texts_of(count, padding=padding)
        if name in FILES:
            file.write_text(FILES[name](texts))
        elif name == "langgraph.db":
            rows = ([f"u{i % 7}", f"k{i}", json.dumps({"a": t}), "2024-01-01", None, None] for i, t in enumerate(texts))
            write_langgraph(file, rows)
        else:
            origin.put_many({"agent_id": "a", "key": f"k{i}", "value": text} for i, text in enumerate(texts))
            yield "export"
            if name in EXPORTS:
                with file.open("w", encoding="utf-8", newline="") as out:
                    assert EXPORTS[name](origin, out) == count
            else:
                assert publish_events(origin, file).added == count
        run = import_events if name == "events.jsonl" else import_file
        yield "import"
        assert run(store, file).added == sum(store.space(space).head() for space in store.spaces()) == count
        yield "again"
        report = run(store, file)
        assert (report.added, report.skipped) == (0, count)
        yield None


def after_an_erasure(name, count):
    with workplace() as (folder, store):
        (file := folder / name).write_text(FILES[name](texts_of(count)))
        import_file(store, file)
        store.erase_space()
        yield "again"
        report = import_file(store, file)
        assert (report.added, len(report.withheld)) == (0, count)
        yield None


def rewritten(name, count):
    """Each note has changed: half a little, and half wholly."""
    with workplace() as (folder, store):
        (file := folder / name).write_text(FILES[name](old := texts_of(count)))
        import_file(store, file)
        file.write_text(FILES[name]([f"{text}!" for text in old[: count // 2]] + texts_of(count // 2, "other")))
        yield "again"
        assert (import_file(store, file).added, store.count()) == (count, count + count // 2)
        yield None


def plain_document(name, count):
    with workplace() as (_, store):
        for step, stem, counts in (("add", "fact", (count, 0)), ("replace", "else", (0, count))):
            text = " ".join(f"{each}." for each in texts_of(count, stem, padding=" word" * 14))
            yield step
            report = add_document(store, text=text, source=name, format="text", max_chars=110)
            assert (report.added, report.changed) == counts
        yield None


def dry_run(name, count):
    with workplace() as (folder, store):
        (file := folder / name).write_text(FILES[name](texts_of(count // 2)))
        import_file(store, file)
        file.write_text(FILES[name](texts_of(count)))
        yield "dry run"
        assert (import_file(store, file, dry_run=True).added, store.head()) == (count // 2, count // 2)
        yield None


def costs(scenario, name, count):
    imports._KEPT_BYTES = 0  # or only the larger file would be read twice
    list(scenario(name, 10))  # loads what it needs
    found, running = {}, scenario(name, count)
    step = next(running)
    while step:
        with measured() as found[step]:
            step = next(running)
    running.close()
    return found


SCENARIOS = [
    *((steps, name) for name in NAMES),
    *((after_an_erasure, name) for name in ("keyless.csv", "MEMORY.md", "versions.jsonl", "transcript.json")),
    (rewritten, "MEMORY.md"),
    (plain_document, "plain.txt"),
    (dry_run, "keyless.csv"),
]


@pytest.mark.parametrize(("scenario", "name"), SCENARIOS)
def test_ten_times_the_size_costs_about_ten_times_as_much(scenario, name, record_property):
    usual, large = (capped(costs, scenario, name, count) for count in (SIZE, 10 * SIZE))
    record_property("items", f"{SIZE:,} and {10 * SIZE:,}")
    for step, cost in large.items():
        record_property(step, f"{usual[step].seconds} and {cost.seconds} s, {usual[step].mib} and {cost.mib} MiB")
    for step, cost in large.items():
        assert cost.seconds <= MOST_GROWTH * max(usual[step].seconds, LEAST_SECONDS), step
        assert cost.mib <= MOST_GROWTH * max(usual[step].mib, LEAST_MIB), step


def peaks(name, count):
    """The most that Python held during each step, in MiB. SQLite's caches have their own bounds."""
    # Or the background's page of events would count in the longer run alone.
    worker.QUIET_SECONDS = worker._LONGEST_DELAY = 3600
    found, running = {}, steps(name, count, padding=" " + "w" * 4000)
    step = next(running)
    while step:
        tracemalloc.start()
        following = next(running)
        found[step], step = tracemalloc.get_traced_memory()[1] / MIB, following
        tracemalloc.stop()
    running.close()
    return found


@pytest.mark.parametrize("name", effort(["chat.jsonl", "keyless.csv", "all.jsonl"], STREAMED))
def test_a_streamed_format_takes_no_more_memory_as_it_grows(name, record_property):
    counts = 1000, effort(3000, 10_000)  # of 4 kB each
    usual, large = (capped(peaks, name, count) for count in counts)
    record_property("items", " and ".join(f"{count:,}" for count in counts))
    for step, peak in large.items():
        record_property(step, f"{usual[step]:.1f} and {peak:.1f} MiB")
    added_mib = (counts[1] - counts[0]) * 4000 / MIB
    assert max(peak - usual[step] for step, peak in large.items()) < added_mib / 4
