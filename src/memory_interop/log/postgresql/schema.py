"""Setting up a connection: its session settings, the format check, migrations and distribution."""

import contextlib
import os
import zlib

from ...model.errors import IncompatibleStore, InvalidInput
from .. import sql
from ..protocol import check_format
from . import cluster
from .address import Address
from .connection import BEGIN, COMMIT, Connection

LOCK_WAIT_SECONDS = 60
AGENT_PREFIX = "left({}, 128)"
"""An index entry holds 2,704 bytes, which is less than a space, a key and an agent at their limits."""

_TYPES = {"text": 'text COLLATE "C"', "int": "bigint", "bytes": "bytea", "compact": ""}
# PostgreSQL's additions to each step of `sql.MIGRATIONS`. Never edit a released one.
_AFTER_STEP = {
    1: f"""
    CREATE TABLE memory_interop_format (version bigint PRIMARY KEY);
    DROP INDEX events_by_key;
    CREATE INDEX events_by_key ON events (space, key, {AGENT_PREFIX.format("agent_id")}, position)
        WHERE key IS NOT NULL;
    DROP INDEX events_by_memory;
    CREATE INDEX events_by_memory ON events (space, created, position) WHERE created > 0;
    DROP INDEX reads_by_agent;
    CREATE INDEX reads_by_agent ON reads (space, agent_id, id) WHERE agent_id > '';
    ALTER TABLE spaces SET (fillfactor = 50);
    ALTER TABLE derived ALTER data SET STORAGE EXTERNAL
    """
}
# For each server that runs the store's statements, which on Citus includes the workers.
_EVERYWHERE = {
    "lock_timeout": f"{LOCK_WAIT_SECONDS}s",
    "idle_in_transaction_session_timeout": "30s",  # a client that vanishes must not hold its space for ever
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    # These leave each statement in reader.py one plan, which is right at every size.
    **{f"enable_{way}": "off" for way in ("seqscan", "bitmapscan", "sort", "hashjoin", "mergejoin", "memoize")},
}
_SETTINGS = {
    "default_transaction_isolation": "read committed",
    "log_parameter_max_length_on_error": "0",
    "plan_cache_mode": "force_generic_plan",
}
_ON_CITUS = {
    "plan_cache_mode": "auto",  # it needs a statement's space to plan any but the simplest
    "citus.propagate_set_commands": "local",
    "citus.node_connection_timeout": "10s",
}
_DURABILITY = "replace(current_setting('synchronous_commit'), 'off', 'on')"
# Set if the role may. A server that logs statements would keep memories where no erasure reaches.
_UNLOGGED = {"log_parameter_max_length": "0"}
# Citus writes the values into the text of what it sends a worker.
_UNLOGGED_ON_CITUS = {"log_statement": "none", "log_min_duration_statement": "-1", "log_min_error_statement": "panic"}
_TABLES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname = ?"


def configure(connection: Connection, address: Address) -> dict[str, str]:
    """Returns the settings that Citus's workers need too, or none on a server without Citus."""
    # Whether it is loaded, not whether it is in use: that takes a restart, so it cannot change under a connection.
    ((encoding, durability, connection.has_citus, may_set),) = connection.rows(
        f"SELECT current_setting('server_encoding'), {_DURABILITY}, "
        "current_setting('citus.version', true) IS NOT NULL, "
        "ARRAY(SELECT name FROM unnest(CAST(? AS text[])) name WHERE has_parameter_privilege(name, 'SET'))",
        (list(_UNLOGGED | _UNLOGGED_ON_CITUS),),
    )
    unlogged = _UNLOGGED | _UNLOGGED_ON_CITUS if connection.has_citus else _UNLOGGED
    everywhere = _EVERYWHERE | {name: value for name, value in unlogged.items() if name in may_set}
    # Unless it is named last, pg_temp comes first, and may hold another client's tables.
    settings = everywhere | _SETTINGS | {"search_path": f'"{address.schema}", pg_temp'}
    if connection.has_citus:
        settings |= _ON_CITUS
    values = {name: f"'{value}'" for name, value in settings.items()}
    values["synchronous_commit"] = _DURABILITY
    connection.apply(
        f"SELECT {', '.join(f'set_config({name!r}, {value}, {{local}})' for name, value in values.items())}"
    )
    if encoding != "UTF8":
        raise IncompatibleStore(f"{address.name} is encoded in {encoding}. Create a database with ENCODING 'UTF8'.")
    return everywhere | {"synchronous_commit": durability} if connection.has_citus else {}


def migrate(connection: Connection, address: Address) -> None:
    """Runs all pending steps. A store that is distributed stays so, with any new table."""
    if _format(connection, address) < len(sql.MIGRATIONS):
        _change(connection, address, distributing=False)


def distribute(address: Address, shards: int | None) -> cluster.Layout:
    """Spreads the store over a Citus cluster, creating it if needed. Of a distributed one, it mends what is amiss."""
    with contextlib.closing(Connection(address)) as connection:
        configure(connection, address)
        if not cluster.is_installed(connection):
            raise InvalidInput(
                f"The database at {address.name} has no Citus. Run CREATE EXTENSION citus on the coordinator and on "
                "each worker, add the workers with citus_add_node, and point the location at the coordinator."
            )
        migrate(connection, address)  # by itself: Citus cannot copy rows in the transaction that made their schema
        _change(connection, address, distributing=True, shards=shards)
        return cluster.checked_layout(connection, address)


def _change(connection: Connection, address: Address, *, distributing: bool, shards: int | None = None) -> None:
    """One transaction, whose lock keeps other processes from doing the same."""
    lock = int.from_bytes(b"MemI") << 32 | zlib.crc32(address.schema.encode())
    with connection.patiently():
        connection.run([BEGIN, ("SELECT pg_advisory_xact_lock(?)", (lock,))])
        version = _format(connection, address)
        distributing = distributing or cluster.is_distributed(connection, address)
        # IF NOT EXISTS would still ask for the right to create schemas.
        if not connection.rows("SELECT 1 FROM pg_namespace WHERE nspname = ?", (address.schema,)):
            connection.rows(f'CREATE SCHEMA "{address.schema}"')
        for number, step in enumerate(sql.MIGRATIONS[version:], version + 1):
            script = f"{step.format(**_TYPES)};{_AFTER_STEP.get(number, '')}"
            statements = [(statement, ()) for statement in script.split(";") if statement.strip()]
            connection.run([*statements, ("INSERT INTO memory_interop_format (version) VALUES (?)", (number,))])
        if version == 0:
            connection.rows("INSERT INTO store (identity) VALUES (?)", (os.urandom(16).hex(),))
        if distributing:
            cluster.gather_misplaced(connection, address)
        _stop_sampling(connection, address)
        if distributing:
            cluster.spread(connection, address, shards)
        connection.run([COMMIT])
        if distributing:
            cluster.stop_sampling_shards(connection, address)


def _stop_sampling(connection: Connection, address: Address) -> None:
    """ANALYZE would copy keys and values into pg_statistic, where no erasure reaches."""
    sampled = connection.rows(
        f"SELECT format('ALTER TABLE %I ALTER %I SET STATISTICS 0', c.relname, a.attname) FROM {_TABLES} "
        "JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped "
        "WHERE c.relkind = 'r' AND a.attstattarget IS DISTINCT FROM 0",
        (address.schema,),
    )
    if statements := [statement for (statement,) in sampled]:
        if connection.has_citus:  # it refuses to pass these on, but copies them to the shards that it makes or moves
            passing_on = "SET LOCAL citus.enable_ddl_propagation = {}"
            statements = [passing_on.format("off"), *statements, passing_on.format("on")]
        connection.run([(statement, ()) for statement in statements])


def read_identity(connection: Connection, address: Address) -> str | None:
    """None if the schema is empty."""
    if not _format(connection, address):
        return None
    return str(connection.rows("SELECT identity FROM store")[0][0])


def _format(connection: Connection, address: Address) -> int:
    names = [name for (name,) in connection.rows(f"SELECT c.relname FROM {_TABLES}", (address.schema,))]
    if not names:
        return 0
    if "memory_interop_format" not in names:
        raise IncompatibleStore(
            f"The schema {address.schema!r} at {address.name} holds tables that are not a memory-interop store. "
            "Choose another with ?schema=NAME."
        )
    version: int = connection.rows("SELECT coalesce(max(version), 0) FROM memory_interop_format")[0][0]
    return check_format(address.name, version, len(sql.MIGRATIONS))
