"""A real PgBouncer in transaction mode, on a free loopback port. MEMORY_INTEROP_TEST_PGBOUNCER names its program."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.log.postgresql.server import PASSWORD, free_port

PROGRAM = os.environ.get("MEMORY_INTEROP_TEST_PGBOUNCER") or shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin")


@contextmanager
def pooler(server, sessions):
    """Gives a function that turns a location on the server into one through the pooler."""
    if not PROGRAM:
        pytest.skip("Install PgBouncer, or set MEMORY_INTEROP_TEST_PGBOUNCER.")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "users").write_text(f'"postgres" "{PASSWORD}"\n')
        Path(folder, "settings").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\n"
            f"default_pool_size = {sessions}\nserver_round_robin = 1\nserver_login_retry = 1\nmax_client_conn = 500\n"
        )
        with subprocess.Popen([PROGRAM, "-q", "settings"], cwd=folder, user=user) as process:
            try:
                while not _listens(port):
                    assert process.poll() is None, "PgBouncer did not start."
                    time.sleep(0.02)
                yield lambda location: location.replace(f":{server.port}/", f":{port}/")
            finally:
                process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
