"""Files that were cut short or changed. A read raises or is right."""

import json
import os
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import apsw
import pytest

from memory_interop import IncompatibleStore, StoreUnavailable
from memory_interop.testing import FakeClock
from memory_interop.transfer import copy_store, verify_store
from memory_interop.transfer.recovery import recover_store
from tests.stress.children import say, started
from tests.stress.effort import SEED, effort
from tests.stress.stores import check_sound, notes, opened, rankings

PAGE = 4096
MESSAGES = [{"role": "user", "content": f"message {n} word3", "id": str(n)} for n in range(10)]
READS = {
    "get": lambda store: [store.get("a", f"k{n}") for n in range(0, 200, 3)],
    "past": lambda store: [store.get("a", f"k{n}", as_of=150) for n in range(0, 200, 7)],
    "query": lambda store: store.query(),
    "by key": lambda store: store.query({"key_prefix": "k1"}, order_by="key"),
    "session": lambda store: store.query({"context.session_id": "s"}),
    "count": lambda store: store.count(),
    "history": lambda store: [store.history("a", f"k{n}") for n in range(0, 200, 11)],
    "replay": lambda store: list(store.replay()),
    "diff": lambda store: store.diff(250),
    "spaces": lambda store: [store.space(name).query(limit=3) for name in store.spaces()],
    "search": rankings,
    "past search": lambda store: rankings(store, as_of=280),
}
WRITES = (
    lambda store: store.add_messages(MESSAGES, session_id="s"),
    lambda store: store.put("a", "k1", "new", on_conflict="append"),
    lambda store: store.erase("a", "k2"),
    lambda store: store.sweep(),
    lambda store: store.health(),
)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A closed store's bytes, and what each read gives."""
    location = tmp_path_factory.mktemp("sound") / "memory.db"
    with opened(location, clock=FakeClock()) as store:
        store.put_many(notes(300, keys=200))
        store.add_messages(MESSAGES, session_id="s")
        store.put("a", "k0", "a long walrus. " * 800)
        store.touch("a", "k3", 3600)
        store.delete("a", "k6")
        store.erase("a", "k9")
        store.space("team").put_many(notes(5))
        store.acting_as("reader").search("word3")
        answers = {name: read(store) for name, read in READS.items()}
    return location.read_bytes(), answers


def outcome_of(location, answers):
    """Any error but these two fails the test."""
    try:
        store = opened(location, clock=FakeClock())
    except (StoreUnavailable, IncompatibleStore) as error:
        assert re.search("backup|Upgrade", str(error))  # noqa: PT017
        return "refused"
    with store:
        report, wrong, errors = verify_store(store), [], []
        for name, read in READS.items():
            try:
                wrong += [name] if read(store) != answers[name] else []
            except StoreUnavailable as error:
                errors.append(str(error))
        assert wrong == []
        assert not (report.ok and errors), "verify missed it"
        for write in WRITES:
            try:
                write(store)
            except StoreUnavailable as error:
                errors.append(str(error))
        assert [error for error in errors if "backup" not in error] == []
    return "raised" if errors else "harmless" if report.ok else "only verify saw it"


def flip_a_bit(data, chance):
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)


def change_twenty_bytes(data, chance):
    for _ in range(20):
        data[chance.randrange(len(data))] = chance.randrange(256)


def change_a_page_header(data, chance):
    data[chance.randrange(0, len(data), PAGE) + chance.randrange(24)] = chance.randrange(256)


def change_the_first_page(data, chance):
    data[chance.choice([chance.randrange(108), chance.randrange(PAGE)])] ^= 1 << chance.randrange(8)


def lose_a_sector(data, chance):
    start = chance.randrange(0, len(data), 512)
    data[start : start + 512] = chance.choice([bytes(512), chance.randbytes(512)])


def misplace_a_page(data, chance):
    source, target = chance.sample(range(0, len(data), PAGE), 2)
    data[target : target + PAGE] = data[source : source + PAGE]


def cut_short(data, chance):
    del data[chance.choice([chance.randrange(1, len(data)), max(1, len(data) - chance.randint(1, PAGE))]) :]


@pytest.mark.parametrize(
    "harm",
    [
        flip_a_bit,
        change_twenty_bytes,
        change_a_page_header,
        change_the_first_page,
        lose_a_sector,
        misplace_a_page,
        cut_short,
    ],
)
def test_damage_gives_the_right_answer_or_an_error(sound, tmp_path, harm, record_property):
    outcomes = Counter()
    for number in range(effort(4, 100)):
        print("Damage number", number)
        harm(data := bytearray(sound[0]), random.Random(f"{SEED} {harm.__name__} {number}"))
        (location := tmp_path / "memory.db").write_bytes(data)
        outcomes[outcome_of(location, sound[1])] += 1
        for path in tmp_path.iterdir():
            path.unlink()
    for name, count in sorted(outcomes.items()):
        record_property(name, count)
    assert set(outcomes) != {"harmless"} or outcomes.total() < 20


@pytest.mark.parametrize("harm", [flip_a_bit, change_a_page_header, lose_a_sector])
def test_damage_that_leaves_no_trace_on_the_file_is_met_by_the_page_checksums(sound, tmp_path, harm, record_property):
    """A changed or copied file is checked whole on opening. What the disk itself changes is not."""
    outcomes = Counter()
    for number in range(effort(2, 50)):
        (location := tmp_path / f"{number}.db").write_bytes(sound[0])
        with opened(location) as store:
            store.engine.log.drop_derived("default", "nothing")  # a write, after which the file is known
        data, times = bytearray(location.read_bytes()), location.stat()
        harm(data, random.Random(f"{SEED} unseen {harm.__name__} {number}"))
        location.write_bytes(data)
        os.utime(location, ns=(times.st_atime_ns, times.st_mtime_ns))
        outcomes[outcome_of(location, sound[1])] += 1
    for name, count in sorted(outcomes.items()):
        record_property(name, count)


def test_a_missing_event_fails_the_reads_that_need_it(sound, tmp_path):
    (location := tmp_path / "memory.db").write_bytes(sound[0])
    best = sound[1]["search"][0][0][0]
    apsw.Connection(str(location)).execute("DELETE FROM events WHERE position = ?", (best,))
    with opened(location, clock=FakeClock()) as store:
        for read in (rankings, READS["replay"], lambda store: store.count(as_of=best)):
            with pytest.raises(StoreUnavailable, match="backup"):
                read(store)


def write_and_wait(location):
    store = opened(location)
    for number in range(20):
        store.put_many(notes(10, 10 * number))
    say("written")
    input()


def test_a_damaged_write_ahead_log_is_noticed_and_the_commits_before_the_damage_recovered(tmp_path, record_property):
    with started(write_and_wait, crashed := tmp_path / "crashed.db") as process:
        assert json.loads(process.stdout.readline()) == ["written"]
    chance, losses = random.Random(SEED), []
    for number in range(effort(6, 90)):
        shutil.copyfile(crashed, location := tmp_path / f"{number}.db")
        shutil.copyfile(f"{crashed}-ack", f"{location}-ack")
        [cut_short, flip_a_bit, lose_a_sector][number % 3](
            data := bytearray(Path(f"{crashed}-wal").read_bytes()), chance
        )
        Path(f"{location}-wal").write_bytes(data)
        try:
            opened(location).close()
            losses.append(0)
        except StoreUnavailable:
            losses.append(recover_store(location).lost_events)
            assert losses[-1] in range(10, 201, 10)
        with opened(location) as store:
            assert [event.value for event in store.replay()] == [note["value"] for note in notes(200 - losses[-1])]
            check_sound(store)
    record_property("whole", losses.count(0))
    record_property("refused, then recovered", len(losses) - losses.count(0))
    assert len(set(losses)) > 2


def test_a_file_that_was_emptied_beside_its_write_ahead_log_is_not_taken_for_a_new_store(tmp_path):
    with started(write_and_wait, location := tmp_path / "memory.db") as process:
        process.stdout.readline()
    location.write_bytes(b"")
    before = Path(f"{location}-wal").read_bytes()
    with pytest.raises(StoreUnavailable, match="backup"):
        opened(location)
    assert Path(f"{location}-wal").read_bytes() == before


def negate_a_byte(data, chance):
    place = chance.randrange(len(data))
    data[place] = -data[place] % 256


def zero_it(data, chance):
    data[:] = bytes(len(data))


@pytest.mark.parametrize("harm", [flip_a_bit, negate_a_byte, zero_it, cut_short, "swap", "delete", "retype"])
def test_a_damaged_index_is_rebuilt_with_the_same_results(sound, tmp_path, harm):
    for number in range(effort(1, 10)):
        (location := tmp_path / f"{number}.db").write_bytes(sound[0])
        chance, connection = random.Random(f"{SEED} {number}"), apsw.Connection(str(location))
        entries = connection.execute("SELECT rowid, data FROM derived").fetchall()
        with connection:
            for row, stored in entries:
                if callable(harm):
                    harm(data := bytearray(stored), chance)
                else:
                    data = {"swap": chance.choice(entries)[1], "delete": b"", "retype": "text"}[harm]
                connection.execute("UPDATE derived SET data = ? WHERE rowid = ?", (data, row))
            connection.execute("DELETE FROM derived WHERE data = x''")
        connection.close()
        with opened(location, clock=FakeClock()) as store:
            assert [READS[name](store) == sound[1][name] for name in ("search", "past search")] == [True, True]
            check_sound(store)


def test_a_store_whose_index_pages_are_broken_is_searched_and_can_be_copied_to_a_sound_one(sound, tmp_path):
    (location := tmp_path / "memory.db").write_bytes(sound[0])
    connection = apsw.Connection(str(location))
    roots = connection.execute("SELECT rootpage FROM sqlite_schema WHERE tbl_name = 'derived'").get
    connection.close()
    data = bytearray(sound[0])
    for root in roots:
        data[(root - 1) * PAGE : root * PAGE] = bytes(PAGE)
    location.write_bytes(data)
    with opened(location, clock=FakeClock()) as store, opened(":memory:", clock=FakeClock()) as copy:
        assert rankings(store) == sound[1]["search"]
        assert not verify_store(store).ok
        copy_store(store, copy)
        assert {name: read(copy) for name, read in READS.items()} == sound[1]
        check_sound(copy)
