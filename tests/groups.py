"""Which tests run where. `pytest` runs the default group, and `pytest --group=NAME` another.

A group is the tests that need the same environment and servers. Its step in .ci/steps provides those. Files of other
groups are not imported. In both tables, the longest entry that matches a test decides.

The group `citus` has no step, since conda-forge and Debian have no Citus: see tests/log/postgresql/citus/cluster.py.
"""

import pytest

DEFAULT = "default"

# The group of a folder, file or test. What is not listed is in the default group.
GROUPS = {
    "tests/adapters": "frameworks",
    "tests/adapters/agentstack": "agentstack",
    "tests/adapters/common/test_forget_tool.py": DEFAULT,
    "tests/adapters/crewai": "crewai",
    "tests/adapters/deerflow_checkout.py": DEFAULT,  # collected only when named
    "tests/adapters/test_docs.py::test_page[crewai]": "crewai",
    "tests/backends": "backends",
    "tests/coding/clients": "coding",
    "tests/deploy": "deploy",
    "tests/journey": "journey",
    "tests/learning/test_litellm.py": "learning",
    "tests/log/kurrentdb": "kurrentdb",
    "tests/log/postgresql": "postgresql",
    "tests/log/postgresql/citus": "citus",
    "tests/recall/embedders/test_models.py": "embedders",
    "tests/recall/test_recall.py": "recall",
    "tests/server/kagent/test_client.py": "kagent",
    "tests/server/kagent/test_proxy.py": "kagent",
    "tests/server/mcp/inspector": "mcp",
    "tests/server/mcp/test_schemas.py": "frameworks",
    "tests/server/sign_in/issuer": "sign-in",
    "tests/server/test_failover.py": "service",
    "tests/server/test_schemathesis.py": "service-tools",
    "tests/server/test_span_export.py": "service-tools",
    "tests/stress": "stress",
    "tests/transfer/importers": "importers",
    "tests/transfer/kurrentdb": "kurrentdb",
    "tests/typescript": "typescript",
}

# Tests that run on several kinds of store: each value of the `store_kind` fixture, and the group that runs it.
_LOGS = {"sqlite": DEFAULT, "postgresql": "postgresql", "citus": "citus", "kurrentdb": "kurrentdb"}
_DIRECT = {"sqlite": DEFAULT, "postgresql": "postgresql", "citus": "citus"}
_POOLED = _DIRECT | {"pgbouncer": "postgresql"}
_PROCESSES = "tests/engine/test_processes.py"
SUITES = {
    "tests/adapters/common/test_transcript.py": {"sqlite": "frameworks", "http": DEFAULT},
    "tests/server/console/browser": {"sqlite": "console", "postgresql": "console-postgresql"},
    f"{_PROCESSES}::test_acknowledged_writes_survive_sigkill_and_batches_stay_whole": _DIRECT,
    f"{_PROCESSES}::test_another_process_is_followed_and_searched_while_it_holds_the_store": _POOLED,
    f"{_PROCESSES}::test_eight_processes_on_a_new_file_lose_no_increment": _POOLED,
    "tests/server/test_quotas.py": _DIRECT,
    "tests/store": _LOGS | {"http": DEFAULT},
    "tests/store/test_large_erasures.py": _LOGS,
    "tests/store/test_selecting.py": _LOGS | {"http": "service"},
    "tests/store/test_state_machine.py": _LOGS | {"http": "service"},  # slow over HTTP
    "tests/transfer/test_compaction.py": _LOGS,
    "tests/transfer/test_copy.py": _LOGS,
    "tests/transfer/test_publishing.py": {"sqlite": DEFAULT, "kurrentdb": "kurrentdb"},
}

_ENTRIES = {entry: {group} for entry, group in GROUPS.items()} | {
    entry: set(kinds.values()) for entry, kinds in SUITES.items()
}


def _within(node, entry):
    return node == entry or node.startswith((f"{entry}/", f"{entry}::", f"{entry}["))


def _look_up(table, node, default):
    matches = [entry for entry in table if _within(node, entry)]
    return table[max(matches, key=len)] if matches else default


def _groups_of(node):
    """The groups that run anything in this folder, file or test."""
    inner = (groups for entry, groups in _ENTRIES.items() if _within(entry, node))
    return _look_up(_ENTRIES, node, {DEFAULT}).union(*inner)


def _node(path, config):
    return path.relative_to(config.rootpath).as_posix() if path.is_relative_to(config.rootpath / "tests") else None


def pytest_addoption(parser):
    groups = sorted(set().union(*_ENTRIES.values()))
    parser.addoption("--group", default=DEFAULT, choices=groups, help="the group to run: see tests/groups.py")
    parser.addoption("--browser", default="chromium", choices=["chromium", "firefox"], help="for the console's groups")


def pytest_configure(config):
    for entry in _ENTRIES:
        file, _, test = entry.partition("::")
        path = config.rootpath / file
        if not path.exists() or (test and f"def {test.partition('[')[0]}(" not in path.read_text()):
            raise pytest.UsageError(f"{entry} does not exist. Correct its entry in tests/groups.py.")
    for argument in config.args:
        node = _node((config.invocation_params.dir / argument).resolve(), config)
        if node and config.option.group not in (groups := _groups_of(node)):
            options = " or ".join(f"--group={group}" for group in sorted(groups))
            raise pytest.UsageError(f"{argument} needs {options}. Its step in .ci/steps sets up what that needs.")


def pytest_ignore_collect(collection_path, config):
    node = _node(collection_path, config)
    return True if node and config.option.group not in _groups_of(node) else None


def pytest_generate_tests(metafunc):
    kinds = _look_up(SUITES, metafunc.definition.nodeid, {})
    if chosen := [kind for kind, group in kinds.items() if group == metafunc.config.option.group]:
        metafunc.parametrize("store_kind", chosen, indirect=True)


def pytest_collection_modifyitems(config, items):
    """A file may hold tests of several groups."""
    kept, left = [], []
    for item in items:
        (kept if config.option.group in _groups_of(item.nodeid) else left).append(item)
    config.hook.pytest_deselected(items=left)
    items[:] = kept
