import subprocess
import sys

import psycopg
import pytest

from tests.release.freeze import thaw
from tests.release.frozen import OPEN, FrozenStore, check_whole
from tests.server.live import wait_until


class TestFrozenDatabase(FrozenStore):
    log = "postgresql"

    @pytest.fixture
    def location(self, format, server):
        server.load(url := server.new_database(), thaw(format, "postgresql.sql").decode())
        return url


def test_a_killed_upgrade_changes_nothing_and_the_next_opening_finishes_it(server):
    server.load(url := server.new_database(), thaw("1", "postgresql.sql").decode())
    formats = "SELECT max(version) FROM memory_interop.memory_interop_format"
    with psycopg.connect(url) as other:
        # The upgrade runs its step, and then waits here to record it.
        other.execute("LOCK memory_interop.memory_interop_format IN SHARE MODE")
        with subprocess.Popen([sys.executable, "-c", OPEN, url]) as opener:
            try:
                wait_until(lambda: server.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), 120)
            finally:
                opener.kill()
        other.rollback()
        other.execute("LOCK memory_interop.memory_interop_format")  # until the killed one's transaction has ended
        assert other.execute(formats).fetchone() == (1,)
        other.rollback()

        check_whole(url, "postgresql")
        assert other.execute(formats).fetchone() == (2,)
