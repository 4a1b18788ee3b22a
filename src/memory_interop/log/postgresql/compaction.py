"""Rewrites the store's tables, so that their files hold only live rows."""

import psycopg
from psycopg import sql

from ...model.errors import StoreUnavailable
from ..protocol import Shrinkage
from .address import Address

_LOCK_WAIT = "5s"  # everyone else queues behind a waiting VACUUM FULL
_TABLES = (
    "SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
    "WHERE n.nspname = %s AND c.relkind = 'r' ORDER BY c.relname"
)


def shrink(address: Address) -> Shrinkage:
    """On a connection of its own, since VACUUM runs in no transaction and no pipeline."""
    try:
        with psycopg.connect(**address.libpq, autocommit=True, prepare_threshold=None) as connection:
            return _shrink(connection, address.schema)
    except psycopg.Error as error:
        problem = str(error).partition("\n")[0].rstrip(".")
    # Raised out here, with no context: the driver's error holds the password.
    raise StoreUnavailable(
        f"Cannot compact {address.name}: {problem}. Nothing is lost. It needs the tables' owner, free disk space for "
        "a copy of the largest, and no long transaction, such as a dump."
    )


def _shrink(connection: psycopg.Connection[tuple[object, ...]], schema: str) -> Shrinkage:
    def value(query: str, *parameters: str) -> object:
        return connection.execute(query.encode(), parameters).fetchall()[0][0]

    def size(tables: list[sql.Identifier]) -> int:
        is_spread = value("SELECT to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL")
        total = 0
        for name in (table.as_string(connection) for table in tables):
            is_citus = is_spread and value(
                "SELECT count(*) FROM pg_dist_partition WHERE logicalrelid = CAST(%s AS regclass)", name
            )
            total += int(str(value(f"SELECT {'citus' if is_citus else 'pg'}_total_relation_size(%s)", name)))
        return total

    # A table that the role does not own is skipped with only a warning.
    warnings = list[str]()
    connection.add_notice_handler(
        lambda notice: (
            warnings.append(notice.message_primary or "") if notice.severity_nonlocalized == "WARNING" else None
        )
    )
    if value("SELECT pg_backend_pid()") == connection.info.backend_pid:  # behind a pooler, it would be set for others
        value("SELECT set_config('lock_timeout', %s, false)", _LOCK_WAIT)
    tables = [sql.Identifier(schema, str(name)) for (name,) in connection.execute(_TABLES, (schema,)).fetchall()]
    before = size(tables)
    for table in tables:
        connection.execute(sql.SQL("VACUUM FULL {}").format(table))
        if warnings:
            raise psycopg.OperationalError(warnings[0])
    return Shrinkage(before, size(tables))
