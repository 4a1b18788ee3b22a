"""The TypeScript client as a user gets it, from a packed tarball, against a real server.

Run `npm ci` in clients/typescript first.
"""

import json
import os
import queue
import re
import shutil
import signal
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from memory_interop import MemoryStore
from memory_interop.adapters import AutoGenAdapter, LangGraphAdapter
from memory_interop.schemas import Field, MemorySchema
from tests.docs.manuals import blocks, versions
from tests.served import served

TOP = Path(__file__).parents[2]
CLIENT = TOP / "clients" / "typescript"
QUIET_BROWSER = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(project, *packages):
    run("npm", "install", "--ignore-scripts", "--no-audit", "--prefer-offline", *packages, cwd=project)


def compile_and_test(project, live, *names):
    run(CLIENT / "node_modules" / ".bin" / "tsc", cwd=project)
    report = run("node", "--test", "--test-reporter=tap", *names, cwd=project, **live)
    written = sum((project / name).with_suffix(".ts").read_text().count("\ntest(") for name in names)
    assert f"# pass {written}\n" in report


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    shutil.rmtree(CLIENT / "dist", ignore_errors=True)
    run("npm", "pack", "--pack-destination", folder, cwd=CLIENT)
    return next(folder.iterdir())


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "package.json").write_text('{"type": "module"}')
    for name in ("tsconfig.json", "support.ts"):
        shutil.copy(CLIENT / "test" / name, folder)
    return folder


@pytest.fixture
def live(location):
    with served(location) as (url, token):
        yield {"MEMORY_URL": url, "MEMORY_TOKEN": token}


def locked(*names):
    packages = json.loads((CLIENT / "package-lock.json").read_text())["packages"]
    return [f"{name}@{packages[f'node_modules/{name}']['version']}" for name in names]


def test_the_types_are_those_of_the_server():
    run("node", "scripts/generate.js", "--check", cwd=CLIENT)


def test_the_package_and_the_docs_beside_python_agents(tarball, project, live, location):
    with MemoryStore(location, space="python", embedder="none") as store:
        fields = {"topic": Field(str, required=True), "confidence": Field(float, ge=0.0, le=1.0)}
        store.register_schema("finding", MemorySchema(name="finding", fields=fields))
        AutoGenAdapter(store).put(
            "researcher", "finding", {"topic": "databases 🐘", "confidence": 0.9, "sources": ["a", None]}
        )
        graph = LangGraphAdapter(store).base_store(("memories", "{space}"))
        namespace = ("memories", LangGraphAdapter.label("sso:ana@example.org"), "prefs")
        graph.put(namespace, "from-python", {"theme": "dark"})

        shutil.copytree(CLIENT / "test", project, dirs_exist_ok=True)
        examples = ["".join(blocks(page, "ts")) for page in versions("docs/typescript.md").values()]
        for number, example in enumerate(examples):  # each in a new space, since they print positions
            (project / f"example{number}.ts").write_text(example.replace('"alice"', f'"alice{number}"'))
        install(project, tarball, *locked("@types/node", "@langchain/core", "@langchain/langgraph", "ai", "zod"))
        compile_and_test(project, live, *(path.with_suffix(".js").name for path in project.glob("*.test.ts")))

        assert store.get("writer", "good").value == {"topic": "typescript 🦕", "confidence": 1}
        assert store.get("writer", "bad") is None
        assert graph.get(namespace, "from-typescript").value == {"font": "mono"}
    for number, example in enumerate(examples):
        printed = re.findall(r"^(?:\s*console\.log.*; )?// (.*)", example, re.MULTILINE)
        assert run("node", f"example{number}.js", cwd=project, **live).splitlines() == printed


def test_it_needs_no_other_package_and_works_with_the_next_ai_sdk(tarball, project, live):
    install(project, tarball)
    assert [path.name for path in (project / "node_modules").glob("[!.]*")] == ["memory-interop"]
    run("node", "--input-type=module", "--eval", "import { MemoryStore } from 'memory-interop'", cwd=project)
    shutil.copy(CLIENT / "test" / "ai.test.ts", project)
    install(project, "ai@7.1.5", *locked("@types/node", "zod"))
    compile_and_test(project, live, "ai.test.js")


def test_it_works_in_a_browser(tarball, project, location, tmp_path):
    seen = queue.Queue()

    class Page(SimpleHTTPRequestHandler):
        def do_POST(self):
            seen.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    run("tar", "xzf", tarball, cwd=project)
    shutil.copy(CLIENT / "test" / "browser.html", project)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Page, directory=project)) as pages:
        threading.Thread(target=pages.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{pages.server_port}"
        with served(location, allow_origins=[origin]) as (url, token):
            (project / "live.json").write_text(json.dumps({"MEMORY_URL": url, "MEMORY_TOKEN": token}))
            flags = [*QUIET_BROWSER, f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
            with subprocess.Popen(["chromium", *flags, f"{origin}/browser.html"], start_new_session=True) as browser:
                try:
                    assert seen.get(timeout=120) == ["Written in a browser", True, "put", "delete", "PermissionDenied"]
                finally:
                    os.killpg(browser.pid, signal.SIGKILL)
                    pages.shutdown()
