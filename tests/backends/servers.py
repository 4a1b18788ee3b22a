"""Real servers on free loopback ports, which a test can kill and start again on the same data."""

import os
import shutil
import socket
import subprocess
import sysconfig
import time

import pytest


def program(name):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("MEMORY_INTEROP_TEST_PROGRAMS", "")])
    return shutil.which(name, path=path) or pytest.skip(f"Put the folder of {name} in MEMORY_INTEROP_TEST_PROGRAMS.")


class Server:
    """In `arguments`, `{port}` and `{data}` are filled in."""

    def __init__(self, folder, name, arguments, env=None):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]
        self._folder, self._env = folder, os.environ | (env or {})
        self._command = [program(name), *(word.format(port=self.port, data=folder) for word in arguments.split())]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        log = self._folder / "server.log"
        with log.open("a") as output:
            self._process = subprocess.Popen(
                self._command, stdout=output, stderr=output, env=self._env, cwd=self._folder
            )
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"{self._command[0]} did not start: {log.read_text()[-2000:]}")

    def stop(self, crash=True):
        self._process.kill()
        self._process.wait()
