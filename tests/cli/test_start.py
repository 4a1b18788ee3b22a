"""What a new process loads, and how it ends."""

import json
import re
import subprocess
import sys

import pytest
from typer.main import get_command

from memory_interop import cli as command

UNNEEDED = r"asyncio|numpy\.ma|pydantic|rich|memory_interop\.(audit|learning|server|cli\.commands\.(?!reads)\w+)"


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()[-1].split()


def test_a_search_and_a_block_import_only_what_they_need(store, location):
    for text in ("I live in Porto. I row on Sundays.", "I moved to Lisbon"):
        store.add_messages([{"role": "user", "content": text}], session_id="s", mode="append")
    code = """
import atexit, sys, numpy
from memory_interop import MemoryStore
from memory_interop.cli import main
from memory_interop.testing.fakes import FakeEmbedder
theirs = {"numpy.ma"} & {*sys.modules}  # NumPy 1 always imports it
atexit.register(lambda: print(*sys.modules.keys() - theirs))
store = MemoryStore(sys.argv[2], embedder=FakeEmbedder())
assert "Lisbon" in store.prompt_block("Where do I live?") and "Lisbon" in store.profile()
main()
"""
    loaded = python(code, "--location", location, "--embedder=none", "--json", "search", "Lisbon")
    assert "memory_interop.cli.commands.reads" in loaded
    assert [name for name in loaded if re.fullmatch(UNNEEDED, name)] == []


def test_the_table_names_each_modules_commands():
    app = command.app
    found = {(each.callback.__module__, each.name) for each in get_command(app).commands.values() if each.callback}
    listed = {(f"{command.__name__}.commands.{m}", n) for m, names in command._MODULES.items() for n in names.split()}
    assert found <= listed
    assert {name for _, name in listed} == set(get_command(app).commands)


@pytest.mark.parametrize(
    ("arguments", "modules"),
    [
        (["--space", "erase", "--json", "list"], ["reads"]),
        (["--space=search", "erase", "--help"], ["writes"]),
        *((arguments, list(command._MODULES)) for arguments in ([], ["--help", "search"], ["serch", "list"])),
    ],
    ids=json.dumps,
)
def test_a_run_loads_the_module_of_its_command_or_else_all(arguments, modules):
    assert list(command._modules_for(arguments)) == modules


def test_every_parameter_takes_a_value_as_typer_would():
    def outcome(process, *arguments):
        try:
            return repr(process(*arguments))
        except Exception as error:
            return type(error)

    root = get_command(command.app)
    commands = [inner for each in root.commands.values() for inner in getattr(each, "commands", {"": each}).values()]
    for each in (root, *commands):
        context = each.context_class(each)
        for parameter in (parameter for parameter in each.params if not parameter.callback):
            for value in (None, parameter.default, "", " 7 ", "half \ud83d"):
                ours = outcome(parameter.process_value, context, value)
                assert ours == outcome(type(parameter).process_value, parameter, context, value), parameter.name


def test_every_lazy_pattern_compiles(store):
    names = [name for name in sys.modules if name.startswith("memory_interop.")]
    patterns = [item for name in names for item in vars(sys.modules[name]).values() if type(item).__name__ == "_Lazy"]
    assert len(patterns) > 50
    assert all(pattern.groups >= 0 for pattern in patterns)
