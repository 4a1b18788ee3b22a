"""What every test folder shares: no telemetry, no user settings, and a store to work on.

Every environment loads this file, so a fixture imports what only some of them have.
"""

import os

import pytest

from memory_interop import MemoryStore
from memory_interop.testing import FakeClock, FakeEmbedder

# Set before any third party is imported.
os.environ.update(
    ANONYMIZED_TELEMETRY="False",
    AWS_EC2_METADATA_DISABLED="true",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    MEM0_TELEMETRY="False",
    NO_GCE_CHECK="True",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    ORT_DISABLE_TELEMETRY="1",
    OTEL_SDK_DISABLED="true",
)

_MODELS = os.environ.get("HF_HOME") or os.path.expanduser(f"{os.environ.get('XDG_CACHE_HOME', '~/.cache')}/huggingface")


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("It needs POSIX.")


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("MEMORY_INTEROP_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, which is a failure here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.fixture(autouse=True)
def _own_settings(tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith("MEMORY_INTEROP_") and not name.startswith("MEMORY_INTEROP_TEST_"):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("settings")
    (home / "config.toml").touch()
    # No test may see this machine's coding agents. Models stay in their cache.
    monkeypatch.setenv("HF_HOME", _MODELS)
    monkeypatch.setenv("HOME", str(home))
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "CODEWHALE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MEMORY_INTEROP_CONFIG", str(home / "config.toml"))
    monkeypatch.setenv("MEMORY_INTEROP_LOCATION", str(home / "memory.db"))


@pytest.fixture(autouse=True)
def _no_races(monkeypatch):
    """What a test sees must not depend on the machine's speed. tests/recall/test_background.py undoes this."""
    monkeypatch.setattr("memory_interop.engine.worker.QUIET_SECONDS", 3600)
    monkeypatch.setattr("memory_interop.engine.worker._LONGEST_DELAY", 3600)
    monkeypatch.setattr("memory_interop.recall.index.vectors.PATIENCE", 3600)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture(autouse=True)
def store_kind(request):
    """What `location` and `open_store` give: a kind that groups.SUITES names."""
    return getattr(request, "param", "sqlite")


@pytest.fixture
def location(store_kind, request, tmp_path):
    """A new, empty store. For http, it is the one behind the server."""
    fixture = request.getfixturevalue
    match store_kind:
        case "sqlite" | "http":
            return str(tmp_path / "memory.db")
        case "postgresql":
            return fixture("postgres").new_location()
        case "pgbouncer":
            return fixture("pooled")(fixture("postgres").new_location())
        case "citus":
            return fixture("citus_location")
        case "kurrentdb":  # each handle has its own replica, so that two meet only in the streams
            return f"{fixture('url')}store=test_{os.urandom(8).hex()}&replica=:memory:"
    raise ValueError(f"Unknown kind of store: {store_kind}")


@pytest.fixture
def open_store(store_kind, location, clock):
    """Opens one more handle on the test's store."""
    if store_kind == "http":
        from tests.server.live import remote_opener

        with remote_opener(location, clock) as connect:
            yield connect
        return

    stores = []

    def open_store(**settings):
        stores.append(MemoryStore(location, **{"embedder": FakeEmbedder(), "clock": clock} | settings))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def cli(location, monkeypatch, capsys):
    """Runs the command on the test's store, and returns its exit code, output and notes."""
    from memory_interop.cli import main

    def run(*arguments):
        monkeypatch.setattr(
            "sys.argv", ["memory-interop", "--location", location, "--embedder", "none", *map(str, arguments)]
        )
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def server(store):
    """A live server on the test's `store`."""
    from tests.server.live import serving

    with serving(store) as live:
        yield live


@pytest.fixture(scope="session")
def postgres():
    from tests.log.postgresql.server import PostgresServer

    # The tests stop the server but never the machine, so its writes need not reach the disk.
    with PostgresServer(fsync="off", autovacuum="off") as server:
        yield server


@pytest.fixture(scope="module")
def pooled(postgres):
    """Turns a location on `postgres` into one through PgBouncer."""
    from tests.log.postgresql.pooler import pooler

    with pooler(postgres, sessions=3) as through:
        yield through


@pytest.fixture(scope="session")
def own_citus():
    """A cluster whose nodes a test may stop."""
    from tests.log.postgresql.citus.cluster import own_cluster

    with own_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def citus(request):
    """The cluster at MEMORY_INTEROP_TEST_CITUS_URL, or else the tests' own."""
    from tests.log.postgresql.citus.cluster import URL_VARIABLE, Cluster

    return Cluster(url) if (url := os.environ.get(URL_VARIABLE)) else request.getfixturevalue("own_citus")


@pytest.fixture
def citus_location(citus, monkeypatch):
    from tests.log.postgresql.citus.cluster import refuse_several_shards

    with citus.new_store() as location:
        refuse_several_shards(monkeypatch)
        yield location


@pytest.fixture
def stand_in():
    """A stand-in for a KurrentDB server."""
    from tests.log.kurrentdb.stand_in import StandIn

    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def url(request):
    """KurrentDB's address, ready for an option to follow: MEMORY_INTEROP_TEST_KURRENTDB_URL, or the stand-in's."""
    given = os.environ.get("MEMORY_INTEROP_TEST_KURRENTDB_URL") or request.getfixturevalue("stand_in").url
    return given + ("&" if "?" in given else "?")
