"""Setting up a connection: its session settings, the format check and migrations."""

import os
import zlib

from ...model.errors import IncompatibleStore
from .. import sql
from ..protocol import check_format
from .address import Address
from .connection import BEGIN, Connection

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
_SETTINGS = {
    "lock_timeout": f"{LOCK_WAIT_SECONDS}s",
    "idle_in_transaction_session_timeout": "30s",  # a client that vanishes must not hold its space for ever
    "default_transaction_isolation": "read committed",
    "log_parameter_max_length_on_error": "0",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    # These leave each statement in reader.py one plan, so it is made once and is right at every size.
    "plan_cache_mode": "force_generic_plan",
    **{f"enable_{way}": "off" for way in ("seqscan", "bitmapscan", "sort", "hashjoin", "mergejoin", "memoize")},
}
_TABLES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname = ?"


def configure(connection: Connection, address: Address) -> None:
    ((encoding, may_hide_parameters),) = connection.rows(
        "SELECT current_setting('server_encoding'), has_parameter_privilege('log_parameter_max_length', 'SET')"
    )
    # Unless it is named last, pg_temp comes first, and may hold another client's tables.
    settings = _SETTINGS | {"search_path": f'"{address.schema}", pg_temp'}
    if may_hide_parameters:  # a server that logs statements would keep memories where no erasure reaches
        settings["log_parameter_max_length"] = "0"
    values = {name: f"'{value}'" for name, value in settings.items()}
    values["synchronous_commit"] = "replace(current_setting('synchronous_commit'), 'off', 'on')"
    connection.apply(
        f"SELECT {', '.join(f'set_config({name!r}, {value}, {{local}})' for name, value in values.items())}"
    )
    if encoding != "UTF8":
        raise IncompatibleStore(f"{address.name} is encoded in {encoding}. Create a database with ENCODING 'UTF8'.")


def migrate(connection: Connection, address: Address) -> None:
    """All pending steps in one transaction, whose lock keeps other processes from running them too."""
    if _format(connection, address) == len(sql.MIGRATIONS):
        return
    lock = int.from_bytes(b"MemI") << 32 | zlib.crc32(address.schema.encode())
    connection.run([BEGIN, ("SELECT pg_advisory_xact_lock(?)", (lock,))])
    version = _format(connection, address)
    # IF NOT EXISTS would still ask for the right to create schemas.
    if not connection.rows("SELECT 1 FROM pg_namespace WHERE nspname = ?", (address.schema,)):
        connection.rows(f'CREATE SCHEMA "{address.schema}"')
    for number, step in enumerate(sql.MIGRATIONS[version:], version + 1):
        script = f"{step.format(**_TYPES)};{_AFTER_STEP.get(number, '')}"
        statements = [(statement, ()) for statement in script.split(";") if statement.strip()]
        connection.run([*statements, ("INSERT INTO memory_interop_format (version) VALUES (?)", (number,))])
    if version == 0:
        connection.rows("INSERT INTO store (identity) VALUES (?)", (os.urandom(16).hex(),))
    # ANALYZE would copy keys and values into pg_statistic, where no erasure reaches.
    unsampled = connection.rows(
        f"SELECT format('ALTER TABLE %I ALTER %I SET STATISTICS 0', c.relname, a.attname) FROM {_TABLES} "
        "JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped "
        "WHERE c.relkind = 'r' AND a.attstattarget IS DISTINCT FROM 0",
        (address.schema,),
    )
    connection.run([*((statement, ()) for (statement,) in unsampled), ("COMMIT", ())])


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
