"""SIGKILL while a file of format 1 is rewritten with page checksums."""

from itertools import count
from pathlib import Path

from tests.release.freeze import thaw
from tests.release.frozen import check_whole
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
    for _ in killer.rounds(effort(2, 40)):
        done, cut_off = killer.kill(upgrade, folder := killer.new_folder())
        check_whole(file := folder / f"{cut_off or done[-1]}.db", "sqlite")
        with opened(file) as store:
            assert store.engine.log.rows("PRAGMA checksum_verification", ()) == [("1",)]
