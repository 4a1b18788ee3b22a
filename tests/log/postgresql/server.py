"""A real PostgreSQL server on a free loopback port, for tests and benchmarks.

with PostgresServer() as server:
    location = server.new_location()
    server.restart(crash=True)

MEMORY_INTEROP_TEST_POSTGRES_BIN names the folder that has `initdb` and `pg_ctl`.
"""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

BIN_VARIABLE = "MEMORY_INTEROP_TEST_POSTGRES_BIN"
PASSWORD = "only-for-tests"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresServer:
    """`settings` are the server's, such as `fsync="off"`. It keeps its port across restarts.

    With `copy_of` it is a standby that has what that server has now, and lags from then on.
    """

    def __init__(self, copy_of=None, programs=None, **settings):
        if not (programs := programs or os.environ.get(BIN_VARIABLE)):
            import pytest

            pytest.skip(f"Set {BIN_VARIABLE} to the folder of PostgreSQL's programs.")
        self.bin = Path(programs)
        self.port = free_port()
        self._copy_of = copy_of
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        self._numbers = itertools.count(1)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="postgresql-"))
        self.data = self._folder / "data"

    def __enter__(self):
        try:
            (self._folder / "password").write_text(PASSWORD)
            if self._user:
                shutil.chown(self._folder, self._user)
            options = "-U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
            if self._copy_of:
                self._run("pg_basebackup", "-D", self.data, "-d", self._copy_of.url(), "-c", "fast", "--no-sync")
                (self.data / "standby.signal").touch()
            else:
                self._run("initdb", "-D", self.data, *options.split())
            with (self.data / "postgresql.conf").open("a") as file:
                file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def start(self):
        """Returns when it accepts connections."""
        self._run("pg_ctl", "start", "-D", self.data, "-l", "log", "-w", "-t", "120", "-o", f"-p {self.port}")

    def stop(self, *, crash=False):
        """With `crash` it stops without a checkpoint, and recovers from its write-ahead log at the next start."""
        if (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-D", self.data, "-w", "-t", "120", "-m", "immediate" if crash else "fast")

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def promote(self):
        self._run("pg_ctl", "promote", "-D", self.data, "-w", "-t", "120")

    def url(self, database="postgres"):
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_location(self):
        """A new, empty store, in a schema of its own. Add options with `&`."""
        return f"{self.url()}?schema=store_{next(self._numbers)}"

    def new_database(self, options=""):
        """The URL of a new database, which any client can open."""
        name = f"database_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def sql(self, statement, parameters=None, *, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def dump(self, url):
        return self._run("pg_dump", "--no-owner", url)

    def load(self, url, dump):
        self._run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url, given=dump)

    def _run(self, program, *arguments, given=None):
        command = [self.bin / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, input=given, capture_output=True, text=True)
        if done.returncode:
            log = self._folder / "log"
            raise RuntimeError(f"{program} failed: {done.stderr}{log.read_text()[-2000:] if log.exists() else ''}")
        return done.stdout
