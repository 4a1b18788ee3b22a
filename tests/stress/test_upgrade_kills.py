"""SIGKILL while a file of format 1 is rewritten with page checksums."""

import json
from itertools import count
from pathlib import Path

from memory_interop.transfer import verify_store
from tests.release import history
from tests.release.freeze import thaw
from tests.release.frozen import as_far_as
from tests.stress.effort import effort
from tests.stress.killed import step
from tests.stress.stores import opened
from tests.stress.test_kills import killer  # noqa: F401


def upgrade(folder):
    old = thaw("1", "sqlite.db")
    for number in count():
        Path(f"{folder}/{number}.db").write_bytes(old)
        with step(number):
            opened(f"{folder}/{number}.db").close()


def test_a_killed_upgrade_loses_nothing_and_the_next_opening_finishes_it(killer):  # noqa: F811
    known = json.loads(thaw("1", "sqlite.answers.json"))["answers"]
    for _ in killer.rounds(effort(2, 40)):
        done, cut_off = killer.kill(upgrade, folder := killer.new_folder())
        with history.opened(folder / f"{cut_off or done[-1]}.db", later=1000) as (store, _):
            assert store.engine.log.rows("PRAGMA checksum_verification", ()) == [("1",)]
            assert verify_store(store).problems == ()
            assert as_far_as(known, history.answers(store)) == known
