"""SIGKILL at random moments. Only a kill that lands inside a step counts, and each is followed by the checks."""

import json
import random
import signal
import time
from collections import Counter, defaultdict

import apsw
import pytest

from memory_interop.log import sql
from memory_interop.transfer import backup_store, verify_store
from tests.stress import killed
from tests.stress.children import started
from tests.stress.effort import SEED, effort
from tests.stress.stores import all_bytes, check_sound, notes, opened, rankings

ROUNDS_PER_STORE = 3  # later kills meet what earlier ones left, and the checks stay quick


class Killer:
    def __init__(self, seed, folder, record):
        self.chance = random.Random(seed)
        self.folder = folder
        self.record = record
        self.counts = Counter()

    def rounds(self, wanted):
        """Each round's number and store, until that many kills have landed inside a step."""
        while self.counts["inside a step"] < wanted:
            number = self.counts["kills"]
            assert number < 10 + 5 * wanted, "The kills keep missing the work."
            yield number, self.folder / f"store{number // ROUNDS_PER_STORE}.db"
        for name, count in self.counts.items():
            self.record(name, int(count))

    def new_folder(self):
        (folder := self.folder / f"round{self.counts['kills']}").mkdir()
        return folder

    def kill(self, work, *arguments, steps=3):
        """The names of the steps that returned, and that of the one that was cut off, if any."""
        said, seconds = [], []
        with started(work, *arguments) as process:
            for _ in range(2 * self.chance.randint(1, steps) + 1):
                said.append(json.loads(process.stdout.readline()))
                seconds += [said[-1][2]] if said[-1][0] == "done" else []
            time.sleep(self.chance.uniform(0, seconds[-1]))
            process.kill()
            said += map(json.loads, process.stdout)
            assert process.wait() == -signal.SIGKILL
        cut_off = said[-1][1] if said[-1][0] == "begun" else None
        self.counts.update({"kills": 1, "inside a step": cut_off is not None})
        return [name for state, name, _ in said if state == "done"], cut_off


@pytest.fixture
def killer(request, tmp_path, record_property):
    return Killer(f"{SEED} {request.node.name}", tmp_path, record_property)


@pytest.fixture
def source(tmp_path):
    """A closed store with two spaces, an index and an erasure."""
    with opened(tmp_path / "live.db") as store:
        store.put_many(notes(700))
        store.space("team").put_many(notes(30))
        store.search("word3")
        store.erase("a", "k5")
        backup_store(store, tmp_path / "source.db")
    return tmp_path / "source.db"


def events(location, is_whole=True):
    with opened(location) as store:
        assert [p for p in verify_store(store).problems if is_whole or "run it again" not in p.text] == []
        return {space: list(store.space(space).replay()) for space in store.spaces()}


def test_a_killed_writer_loses_no_acknowledged_write_and_leaves_no_part_of_one(killer):
    acknowledged = defaultdict(set)
    for number, location in killer.rounds(effort(2, 60)):
        # In every other round a second handle stays open, so that nobody recovers the file from scratch.
        with opened(location if number % 2 else ":memory:"):
            done, cut_off = killer.kill(killed.write, location, number, steps=20)
            acknowledged[location].update(done)
            with opened(location) as store:
                stored = defaultdict(list)
                for event in store.replay():
                    stored[event.agent_id].append(event.value)
                assert stored.keys() >= acknowledged[location]
                assert stored == {name: killed.planned_write(name)[1] for name in stored}
                check_sound(store)
        killer.counts.update({"acknowledged commits": len(done), "cut off after the commit": cut_off in stored})


@pytest.mark.parametrize("has_backend", [False, True], ids=["native", "backend"])
def test_a_killed_indexer_leaves_an_index_that_ranks_as_a_rebuilt_one(killer, has_backend):
    for _, location in killer.rounds(effort(1, 15) if has_backend else effort(2, 30)):
        done, cut_off = killer.kill(killed.index, location, has_backend)
        with killed.with_backend(location) if has_backend else opened(location) as store:
            assert store.head() >= (cut_off or done[-1])
            newest = store.query(order_by="-updated", limit=1)[0]
            assert store.search(newest.text)[0].id == newest.id
            check_sound(store)


def test_a_killed_erasure_is_all_or_nothing_and_can_be_finished(killer):
    for number, location in killer.rounds(effort(2, 50)):
        done, cut_off = killer.kill(killed.erase, location, number)
        left = all_bytes(location)  # before anything opens the file
        assert not [name for name in done if f"secret{name}".encode() in left or f"key{name}".encode() in left]
        with opened(location) as store:
            assert all(event.erased for name in done for event in store.replay(agent_id=name))
            if cut_off:
                (was_committed,) = {event.erased for event in store.replay(agent_id=cut_off)}
                receipt = store.erase(cut_off, f"secretkey{cut_off}")
                assert (receipt.count, receipt.complete) == (0 if was_committed else 11, True)
                killer.counts["cut off after the commit"] += was_committed
            check_sound(store)
        if cut_off:
            assert not [word for word in ("secret", "key") if f"{word}{cut_off}".encode() in all_bytes(location)]


def test_a_store_whose_creation_was_killed_opens(killer):
    for _ in killer.rounds(effort(1, 20)):
        killer.kill(killed.create, folder := killer.new_folder())
        for location in folder.glob("*.db"):
            with opened(location) as store:
                assert store.put("a", "k", "word3").position == 1
                check_sound(store)


def test_a_killed_migration_is_all_or_nothing_and_the_next_opening_finishes_it(killer, source, monkeypatch):
    expected, released = events(source), sql.MIGRATIONS
    monkeypatch.setattr(sql, "MIGRATIONS", (*released, killed.NEXT_FORMAT))
    for _ in killer.rounds(effort(2, 25)):
        done, cut_off = killer.kill(killed.migrate, folder := killer.new_folder(), source)
        location = folder / f"{cut_off or done[-1]}.db"
        connection = apsw.Connection(str(location), apsw.SQLITE_OPEN_READONLY)
        state = connection.execute(
            "PRAGMA user_version; SELECT count(*) FROM sqlite_schema WHERE name LIKE 'added%'"
        ).get
        assert state in ([len(released), 0], [len(released) + 1, 2])
        connection.close()
        killer.counts["cut off after the commit"] += state[1] > 0 and cut_off is not None
        assert events(location) == expected
        with opened(location) as store:
            assert store.engine.log.rows("SELECT count(*) FROM added", ()) == [(4 * 731,)]
            check_sound(store)


@pytest.mark.parametrize("verb", ["backup", "restore", "copy"])
def test_a_killed_transfer_harms_nothing_and_a_second_run_finishes_it(killer, source, verb):
    expected = events(source)
    with opened(source) as store:
        ranked = rankings(store)
    for _ in killer.rounds(effort(1, 8)):
        done, cut_off = killer.kill(killed.keep_transferring, folder := killer.new_folder(), verb, source, steps=1)
        target = folder / f"{cut_off or done[-1]}.db"
        if verb != "backup":
            assert all(part == expected[space][: len(part)] for space, part in events(target, is_whole=False).items())
        if verb != "backup" or not target.exists():
            killed.transfer(verb, source, target)
        assert events(target) == events(source) == expected
        with opened(target) as store:
            assert rankings(store) == ranked
        if verb == "backup":  # a part that stayed behind would hold copies that nobody knows of
            killed.transfer(verb, source, folder / "next.db")
            assert [path for path in folder.rglob("*") if path.is_file() and path not in folder.glob("*.db")] == []
