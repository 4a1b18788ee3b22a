"""Locations, migrations and rights."""

import shutil
import subprocess
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from memory_interop import IncompatibleStore, InvalidInput, MemoryInteropError, MemoryStore, StoreUnavailable
from memory_interop.cli import app
from memory_interop.log import open_log, sql
from tests.log.postgresql.server import PASSWORD, PostgresServer


@pytest.fixture
def schema(location):
    return location.partition("schema=")[2]


def relations(server, schema):
    return server.sql("SELECT relname FROM pg_class WHERE relnamespace::regnamespace::text = %s ORDER BY 1", [schema])


def test_many_open_a_new_store_at_once(location):
    with ThreadPoolExecutor(8) as pool:
        logs = list(pool.map(open_log, [location] * 8))
    assert len({log.identity for log in logs}) == 1
    for log in logs:
        log.close()


def test_a_plain_url_works_beside_an_applications_own_tables(server):
    url = server.new_database()
    database = url.rpartition("/")[2]
    server.sql("CREATE TABLE events (theirs int)", database=database)
    with MemoryStore(url.replace("postgresql:", "postgres:"), embedder="none") as store:
        store.put("a", "k", 1)
    counts = "SELECT (SELECT count(*) FROM memory_interop.events), (SELECT count(*) FROM public.events)"
    assert server.sql(counts, database=database) == [(1, 0)]
    assert server.sql("SELECT extname FROM pg_extension", database=database) == [("plpgsql",)]


def test_order_is_by_code_point_whatever_the_databases_collation(server):
    url = server.new_database("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    with MemoryStore(url, embedder="none") as store:
        store.put_many({"agent_id": "a", "key": key, "value": 1} for key in ("b", "\xe9", "a", "Z"))
        assert [memory.key for memory in store.query(order_by="key")] == ["Z", "a", "b", "\xe9"]


def test_another_encoding_is_refused(server):
    with pytest.raises(IncompatibleStore, match="UTF8"):
        open_log(server.new_database("TEMPLATE template0 ENCODING 'LATIN1'"))


def test_a_foreign_schema_is_refused_untouched(server, location, schema):
    server.sql(f"CREATE SCHEMA {schema} CREATE TABLE events (theirs int)")
    with pytest.raises(IncompatibleStore, match="not a memory-interop store"):
        open_log(location)
    assert relations(server, schema) == [("events",)]


def test_a_migration_is_whole_or_absent_and_an_older_release_then_refuses(server, location, schema, monkeypatch):
    open_log(location).close()
    before, released = relations(server, schema), sql.MIGRATIONS
    monkeypatch.setattr(sql, "MIGRATIONS", (*released, "CREATE TABLE later (x {int}); SELECT 1 / 0"))
    with pytest.raises(StoreUnavailable, match="division by zero"):
        open_log(location)
    assert relations(server, schema) == before
    monkeypatch.setattr(sql, "MIGRATIONS", (*released, "CREATE TABLE later (x {int})"))
    open_log(location).close()
    monkeypatch.setattr(sql, "MIGRATIONS", released)
    with pytest.raises(IncompatibleStore, match="Upgrade"):
        open_log(location)
    assert relations(server, schema) == sorted([*before, ("later",)])


def test_a_role_needs_only_a_schema_and_one_that_may_only_read_can_search(server, location, schema):
    owner, reader = f"{schema}_owner", f"{schema}_reader"
    server.sql(f"CREATE USER {owner} PASSWORD 'p@ss/w%rd'; CREATE USER {reader} PASSWORD 'p@ss/w%rd'")
    as_owner, as_reader = (location.replace(f"postgres:{PASSWORD}", f"{r}:p%40ss%2Fw%25rd") for r in (owner, reader))
    with pytest.raises(StoreUnavailable, match=r"permission denied.*Grant"):
        open_log(as_owner)
    server.sql(f"CREATE SCHEMA {schema} AUTHORIZATION {owner}")
    with MemoryStore(as_owner, embedder="none") as store:
        store.put_many({"agent_id": "a", "key": str(n), "value": f"note {n}"} for n in range(300))
    server.sql(f"GRANT USAGE ON SCHEMA {schema} TO {reader}; GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {reader}")
    with MemoryStore(as_reader, embedder="none") as store:
        assert store.search("note 7")[0].key == "7"
        with pytest.raises(StoreUnavailable, match="permission denied"):
            store.put("a", "k", 1)


def test_a_lax_servers_defaults_do_not_weaken_a_commit(location):
    log = open_log(f"{location}&options=-csynchronous_commit%3Doff%20-cdefault_transaction_isolation%3Dserializable")
    settings = "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')"
    assert log.rows(settings, ()) == [("on", "read committed")]
    log.close()


def test_a_server_that_logs_statements_logs_no_memory(server, location):
    with MemoryStore(f"{location}&options=-clog_statement%3Dall", embedder="none") as store:
        store.put("a", "KEYMARK", 1)
    logged = (server.data.parent / "log").read_text()
    assert ("INSERT INTO events" in logged, "KEYMARK" in logged) == (True, False)


@pytest.mark.parametrize(
    "form",
    [
        "postgres:hunter2@{host}/postgres",
        "postgres@{host}/postgres?password=hunter2",
        "postgres:x@hunter2@{host}/postgres",
        "{host}?password=x@hunter2",
        "postgres:1/hunter2@{host}/postgres",
        "postgres:hunter2/x@{host}/postgres",
        "postgres:x?hunter2@{host}/postgres",
        "postgres:%zzhunter2@{host}/postgres",
        "postgres:%ffhunter2@{host}/postgres",
        "postgres:hunter2@[{host}/postgres",
        "postgres:hunter2@{host}/postgres?nonsense=1",
        "postgres@{host}/postgres?password=x&hunter2",
    ],
)
def test_no_error_shows_the_password(server, form):
    location = "postgresql://" + form.format(host=f"127.0.0.1:{server.port}")
    with pytest.raises(MemoryInteropError) as raised:
        open_log(location)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


def test_no_report_shows_the_password(store):
    store.put("a", "k", 1)
    assert PASSWORD not in repr([store.health(), store.erase("a", "k"), vars(store.engine.log)])


@pytest.mark.parametrize("option", ["pool_size=0", "pool_size=x", "reconnect_timeout=-1", "schema=a%22b", "schema="])
def test_a_bad_option_is_named(server, option):
    with pytest.raises(InvalidInput, match=option.partition("=")[0]):
        open_log(f"{server.url()}?{option}")


def test_a_mistyped_schema_is_not_backed_up_as_an_empty_store(location, tmp_path):
    result = CliRunner().invoke(app, ["backup", str(tmp_path / "monday.db"), "--location", location])
    assert (result.exit_code, "no events at" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_only_a_database_with_citus_is_distributed(server, location, schema, cli, tmp_path):
    code, _, notes = cli("distribute")
    assert (code, "CREATE EXTENSION citus" in notes, relations(server, schema)) == (2, True, [])
    code, _, notes = cli("distribute", "--location", tmp_path / "memory.db")
    assert (code, "Only a PostgreSQL store" in notes, list(tmp_path.iterdir())) == (2, True, [])


def test_values_of_every_size_cross_tls():
    with PostgresServer(fsync="off") as server:
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout server.key -out server.crt"
        subprocess.run(["openssl", *request.split()], cwd=server.data, check=True, capture_output=True)
        shutil.chown(server.data / "server.key", server.data.owner())
        server.sql("ALTER SYSTEM SET ssl = on")
        server.restart()
        with MemoryStore(f"{server.url()}?sslmode=verify-full&sslrootcert={server.data}/server.crt") as store:
            for size in (*range(0, 70_000, 1999), 5_000_000):
                assert store.put("a", "k", "x" * size) == store.get("a", "k")
