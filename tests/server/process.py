"""`memory-interop serve` as a process of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.server.live import wait_until


class ServerProcess:
    def __init__(self, location, *arguments, port=0, env=None, program=(sys.executable, "-m", "memory_interop")):
        self._command = [*program, "serve", "--location", location, "--embedder", "none", *arguments]
        self._env = os.environ | (env or {})
        self.port = port

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._folder.name, "out"), Path(self._folder.name, "err")
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def start(self):
        """Returns when it answers. It keeps its port across restarts."""
        with self._out.open("w") as out, self._err.open("w") as err:
            command = [*self._command, "--port", str(self.port)]
            self.process = subprocess.Popen(command, stdout=out, stderr=err, env=self._env)
        wait_until(lambda: "Serving" in self.stderr or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.stderr
        self.url = next(line for line in self.stderr.splitlines() if line.startswith("Serving")).split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        httpx.get(f"{self.url}/healthz", timeout=120, verify=False, trust_env=False).raise_for_status()

    def kill(self):
        self.process.kill()
        self.process.wait()
