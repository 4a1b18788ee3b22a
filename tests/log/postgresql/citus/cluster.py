"""A real Citus cluster, for `pytest --group=citus`.

MEMORY_INTEROP_TEST_CITUS_URL is a superuser's URL for the coordinator of a running cluster with two workers or more.
Each test makes a schema there, and drops it. Tests that stop a node start a cluster of their own, from
MEMORY_INTEROP_TEST_CITUS_BIN: the folder of the programs of a PostgreSQL that has Citus installed. With no URL, all do.
"""

import itertools
import os
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from memory_interop.log.postgresql import schema
from memory_interop.log.postgresql.address import parse_address
from memory_interop.log.postgresql.connection import Connection
from tests.log.postgresql.server import PASSWORD, PostgresServer

URL_VARIABLE = "MEMORY_INTEROP_TEST_CITUS_URL"
BIN_VARIABLE = "MEMORY_INTEROP_TEST_CITUS_BIN"
_SETTINGS = {
    "shared_preload_libraries": "citus",
    "wal_level": "logical",
    "fsync": "off",
    "autovacuum": "off",
    "citus.node_conninfo": "sslmode=disable",
    "citus.local_hostname": "127.0.0.1",
}


class Cluster:
    """`coordinator` and `workers`, by port, are there only if the tests started them."""

    def __init__(self, url, coordinator=None, workers=()):
        self.url, self.coordinator, self.workers = url, coordinator, {worker.port: worker for worker in workers}

    def sql(self, statement, parameters=None, *, within=None):
        """With `within`, a location, the statement sees that store's tables."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            if within:
                connection.execute(f"SET search_path = {schema_of(within)}")
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def new_store(self, shards=2):
        """The location of a new store. With no shards, it is not even created."""
        location = f"{self.url}{'&' if '?' in self.url else '?'}schema=test_{os.urandom(6).hex()}"
        try:
            if shards:
                schema.distribute(parse_address(location), shards)
            yield location
        finally:
            self.sql(f"DROP SCHEMA IF EXISTS {schema_of(location)} CASCADE")

    def place_of(self, location, space):
        """The space's shard, and the port of its worker."""
        sql = "SELECT shardid, nodeport FROM pg_dist_shard_placement WHERE shardid = {}('spaces', %s::text)"
        return self.sql(sql.format("get_shard_id_for_distribution_column"), [space], within=location)[0]

    def space_on(self, location, port):
        names = (f"user{number}" for number in itertools.count())
        return next(name for name in names if self.place_of(location, name)[1] == port)

    def move(self, location, space, mode="auto"):
        """Moves the space's shard to another worker, by default with logical replication."""
        shard, port = self.place_of(location, space)
        self.sql(
            "SELECT citus_move_shard_placement(%s, a.nodeid, b.nodeid, %s) FROM pg_dist_node a, pg_dist_node b "
            "WHERE a.nodeport = %s AND b.nodeid <> a.nodeid AND b.shouldhaveshards LIMIT 1",
            [shard, mode, port],
        )

    @contextmanager
    def without(self, port):
        """Kills a worker, and starts it again."""
        self.workers[port].stop(crash=True)
        try:
            yield
        finally:
            self.workers[port].start()


def schema_of(location):
    return parse_address(location).schema


def new_node():
    if not os.environ.get(BIN_VARIABLE):
        pytest.skip(f"Set {BIN_VARIABLE} to the folder of the programs of a PostgreSQL with Citus.")
    return PostgresServer(programs=os.environ[BIN_VARIABLE], **_SETTINGS)


@contextmanager
def own_cluster():
    with ExitStack() as stack:
        coordinator, *workers = nodes = [stack.enter_context(new_node()) for _ in range(3)]
        for node in nodes:
            node.sql("CREATE EXTENSION citus")
            node.sql("INSERT INTO pg_dist_authinfo VALUES (0, 'postgres', %s)", [f"password={PASSWORD}"])
        coordinator.sql("SELECT citus_set_coordinator_host('127.0.0.1', %s)", [coordinator.port])
        for worker in workers:
            coordinator.sql("SELECT citus_add_node('127.0.0.1', %s)", [worker.port])
        yield Cluster(coordinator.url(), coordinator, workers)


def refuse_several_shards(monkeypatch):
    """Has Citus fail any statement of this process that needs more than one shard, but for the listing of spaces."""
    setting, run = "citus.multi_task_query_log_level", Connection.run

    def run_or_list(self, statements, wanted=1):
        is_listing = statements[0][0].startswith("SELECT space FROM spaces WHERE position > 0")
        return run(self, [(f"SET LOCAL {setting} = off", ()), *statements] if is_listing else statements, wanted)

    monkeypatch.setitem(schema._ON_CITUS, setting, "error")
    monkeypatch.setattr(Connection, "run", run_or_list)
