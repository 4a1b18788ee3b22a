"""A store on Citus: where its tables belong, putting them there, and finding what is amiss.

The rule is read from the catalog, so it covers the tables of any later format. A table with a `space` column is
distributed by it, alongside `spaces`. Any other stays on the coordinator, where opening the store needs no worker.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...model.errors import InvalidInput, StoreUnavailable
from .address import Address
from .connection import Connection

DEFAULT_SHARDS = 32

_IN_SCHEMA = "c.relkind = 'r' AND c.relnamespace = to_regnamespace(quote_ident(?))"
# `spaces` comes first. A shard's move then takes its locks in the order that a write does.
_TABLES = f"""
    SELECT c.relname, a.attname IS NOT NULL, p.partmethod IS NOT NULL,
        coalesce(p.partmethod = 'h' AND column_to_column_name(p.logicalrelid, p.partkey) = 'space'
            AND p.colocationid = (SELECT colocationid FROM pg_dist_partition WHERE logicalrelid = 'spaces'::regclass),
            false),
        pg_relation_size(c.oid) > 0
    FROM pg_class c LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'space'
    LEFT JOIN pg_dist_partition p ON p.logicalrelid = c.oid
    WHERE {_IN_SCHEMA} AND NOT relation_is_a_known_shard(c.oid) ORDER BY c.relname <> 'spaces', c.relname
"""
_PLACES = """
    SELECT (SELECT min(groupid) FROM pg_dist_placement WHERE shardid = shard), array_agg(space)
    FROM pg_dist_partition, unnest(CAST(? AS text[])) space,
        get_shard_id_for_distribution_column(logicalrelid, space) shard
    WHERE logicalrelid = 'spaces'::regclass GROUP BY shard
"""
# Each node that holds shards of the store, with its answer to _PROBE.
_NODES = f"""
    SELECT n.nodename || ':' || n.nodeport, count(*) FILTER (WHERE c.relname = 'spaces'), count(*), r.success, r.result
    FROM pg_class c JOIN pg_dist_shard s ON s.logicalrelid = c.oid JOIN pg_dist_placement p USING (shardid)
    JOIN pg_dist_node n ON n.groupid = p.groupid AND n.noderole = 'primary'
    LEFT JOIN run_command_on_all_nodes(?) r USING (nodeid)
    WHERE {_IN_SCHEMA} GROUP BY 1, r.success, r.result ORDER BY 1
"""
_PROBE = f"""
    SELECT concat_ws(' ', count(DISTINCT c.oid), count(*) FILTER (WHERE a.attstattarget IS DISTINCT FROM 0),
        current_setting('wal_level'))
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE {_IN_SCHEMA} AND c.relname ~ '_[0-9]+$'
"""


class Layout(NamedTuple):
    """`nodes` has the number of shards on each. A node in `blocking` can move a shard only by stopping its writes."""

    nodes: dict[str, int]
    blocking: list[str]

    def __str__(self) -> str:
        places = ", ".join(f"{count} on {node}" for node, count in self.nodes.items())
        advice = f"; to move shards under writes, set wal_level = logical on {', '.join(self.blocking)}"
        return f"shards: {places}{advice if self.blocking else ''}"


class _Table(NamedTuple):
    name: str
    has_space: bool
    is_managed: bool  # by Citus, in any way
    is_by_space: bool
    has_own_rows: bool  # on the coordinator, outside any shard

    @property
    def is_misplaced(self) -> bool:
        return not self.is_by_space if self.has_space else self.is_managed

    @property
    def has_old_rows(self) -> bool:
        """Citus leaves behind the rows that it copied into shards, where no statement reaches them."""
        return self.is_managed and self.has_own_rows


class _Node(NamedTuple):
    name: str
    shards: int
    fault: str | None = None
    is_sampled: bool = False
    is_blocking: bool = False


def is_installed(connection: Connection) -> bool:
    return connection.has_citus and bool(connection.rows("SELECT 1 FROM pg_extension WHERE extname = 'citus'"))


def is_distributed(connection: Connection, address: Address) -> bool:
    """Also if only some of its tables are."""
    sql = f"SELECT 1 FROM pg_dist_partition p JOIN pg_class c ON c.oid = p.logicalrelid WHERE {_IN_SCHEMA} LIMIT 1"
    return is_installed(connection) and bool(connection.rows(sql, (address.schema,)))


def by_worker_and_shard(connection: Connection, spaces: Sequence[str]) -> list[list[list[str]]]:
    """Groups the spaces. A store that is not distributed is like one worker with one shard."""
    workers = defaultdict(list)
    for worker, names in connection.rows(_PLACES, (list(spaces),)) if is_installed(connection) else ():
        workers[worker].append(names)
    return list(workers.values()) or [[list(spaces)]]


def has_old_rows(connection: Connection, address: Address) -> bool:
    return any(table.has_old_rows for table in _tables(connection, address))


def gather_misplaced(connection: Connection, address: Address) -> None:
    """Brings back to the coordinator each table that Citus holds in another way than the rule's."""
    for table in _tables(connection, address):
        if table.is_managed and table.is_misplaced:
            connection.rows("SELECT undistribute_table(?)", (table.name,))


def spread(connection: Connection, address: Address, shards: int | None) -> None:
    """Distributes the tables that are not yet, and empties the coordinator's copies. It needs an open transaction."""
    # With more copies of a shard, Citus would lock no row on some of them. A worker's standby is the way to have one.
    connection.rows("SET LOCAL citus.shard_replication_factor = 1")
    for table in _tables(connection, address):
        if table.name == "spaces" and table.is_managed:
            ((count,),) = connection.rows("SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'spaces'::regclass")
            if shards not in (None, count):
                raise InvalidInput(
                    f"{address.name} has {count} shards already. Leave out --shards, or first change their number "
                    "with Citus's alter_distributed_table."
                )
        elif table.name == "spaces":
            connection.rows("LOCK TABLE spaces IN EXCLUSIVE MODE")  # every write starts there, so they all wait
            sql = "SELECT create_distributed_table('spaces', 'space', colocate_with => 'none', shard_count => ?)"
            connection.rows(sql, (shards or DEFAULT_SHARDS,))
        elif table.is_misplaced:
            connection.rows("SELECT create_distributed_table(?, 'space', colocate_with => 'spaces')", (table.name,))
    for table in _tables(connection, address):  # last, because this stops reads too
        if table.has_old_rows:
            connection.rows("SELECT truncate_local_data_after_distributing_table(?)", (table.name,))


def stop_sampling_shards(connection: Connection, address: Address) -> None:
    """For a column that is newer than its table's shards. Citus can do this only outside a transaction."""
    if not any(node.is_sampled for node in _nodes(connection, address)):
        return
    sql = (
        "SELECT r.result FROM run_command_on_placements(CAST(? AS regclass), (SELECT 'ALTER TABLE %s ' || "
        "string_agg(format('ALTER %I SET STATISTICS 0', attname), ', ') FROM pg_attribute "
        "WHERE attrelid = CAST(? AS regclass) AND attnum > 0 AND NOT attisdropped), parallel => false) r "
        "WHERE NOT r.success"
    )
    for table in _tables(connection, address):
        if table.is_by_space and (failures := connection.rows(sql, (table.name, table.name))):
            raise StoreUnavailable(
                f"Cannot turn off sampling in the shards of {address.name}: {failures[0][0]}. "
                "Mend that, then run `memory-interop distribute`."
            )


def checked_layout(connection: Connection, address: Address) -> Layout:
    """Asks every node. Raises `StoreUnavailable` with all that is amiss."""
    tables, nodes = _tables(connection, address), _nodes(connection, address)
    mendable = {
        "These tables are not where they belong": [table.name for table in tables if table.is_misplaced],
        "The coordinator keeps old rows, which no erasure reaches, of": [t.name for t in tables if t.has_old_rows],
        "ANALYZE may copy memories to where no erasure reaches, on": [node.name for node in nodes if node.is_sampled],
    }
    faults = [f"{fault}: {', '.join(names)}." for fault, names in mendable.items() if names]
    if faults:
        faults.append("Run `memory-interop distribute`.")
    if faults := [node.fault for node in nodes if node.fault] + faults:
        raise StoreUnavailable(" ".join(faults))
    return Layout({node.name: node.shards for node in nodes}, [node.name for node in nodes if node.is_blocking])


def _tables(connection: Connection, address: Address) -> list[_Table]:
    return [_Table(*row) for row in connection.rows(_TABLES, (address.schema,))]


def _nodes(connection: Connection, address: Address) -> list[_Node]:
    nodes, probe = [], _PROBE.replace("?", f"'{address.schema}'")
    for name, shards, tables, has_answered, answer in connection.rows(_NODES, (probe, address.schema)):
        if not has_answered:
            why = (answer or "it is disabled").partition("\n")[0]
            fault = f"The worker {name} does not answer ({why}). Spaces in its shards are out of reach until it does."
            nodes.append(_Node(name, shards, fault))
            continue
        found, sampled, wal_level = answer.split()
        lost = f"The worker {name} lacks some of the store's shards. Restore it from a backup."
        nodes.append(_Node(name, shards, lost if int(found) < tables else None, sampled != "0", wal_level != "logical"))
    return nodes
