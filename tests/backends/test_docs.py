"""Keeps docs/backends.md and docs/plugins.md true. Run as a module, it writes the table of backends."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from memory_interop.backends import open_backend
from memory_interop.plugins import load_plugin, plugin_names
from tests.docs.manuals import blocks, each_version

from .services import EMBEDDED, MEMORY_SYSTEMS, REFERENCE_TOOLS, SERVERS, STAND_INS

ROOT = Path(__file__).parents[2]
BACKENDS, PLUGINS = ROOT / "docs/backends.md", ROOT / "docs/plugins.md"
TABLE = re.compile(r"(?<=test_docs` -->\n).*?(?=<!-- end of table)", re.DOTALL)


def table():
    rows = []
    for name in plugin_names("backends"):
        backend = load_plugin("backends", name)
        declared = backend.capabilities
        takes = "vectors" if declared.vectors else "text, causal records" if declared.causal else "text"
        deletes = "no" if not declared.removal else "yes, with residue" if getattr(backend, "residue", None) else "yes"
        options = ", ".join(f"`{option}`" for option in getattr(backend, "option_names", ()))
        cells = (takes, deletes) if declared.recall else ("nothing", "")
        rows.append(((not declared.recall, not declared.vectors), f"| `{name}` | {' | '.join(cells)} | {options} |\n"))
    return "| Backend | Takes | Deletes | Options |\n|---|---|---|---|\n" + "".join(row for _, row in sorted(rows))


def test_the_table_is_what_the_backends_declare():
    assert TABLE.search(BACKENDS.read_text())[0] == table()


def test_the_contract_runs_on_every_backend_that_recalls():
    tested = {way.split()[0] for way in EMBEDDED + SERVERS + STAND_INS + MEMORY_SYSTEMS}
    assert tested | {"off"} == set(plugin_names("backends"))


@each_version("docs/backends.md")
def test_the_example_runs(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    [example] = blocks(page, "python")
    exec(example, {})


@each_version("docs/backends.md")
def test_the_config_files_are_valid_and_the_mapping_is_the_tested_one(page):
    configs = [tomllib.loads(block) for block in blocks(page, "toml")]
    assert [open_backend(config["backend"], config["backend_options"]).kind for config in configs] == ["qdrant", "mcp"]
    assert configs[1]["backend_options"]["tools"] == REFERENCE_TOOLS


def test_the_plugin_is_the_example_package_and_the_pages_suites_pass(tmp_path):
    code = blocks(PLUGINS.read_text(), "python")
    assert code[0] == (ROOT / "examples/backend-plugin/shelf_backend.py").read_text()
    assert len(code[0].splitlines()) < 60
    (tmp_path / "test_page.py").write_text("\n".join(code))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


if __name__ == "__main__":
    BACKENDS.write_text(TABLE.sub(table(), BACKENDS.read_text()))
