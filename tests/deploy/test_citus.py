"""What Citus asks of the tables, checked on plain PostgreSQL so that CI holds each migration to it."""

import re

from memory_interop import MemoryStore


def test_each_table_of_spaces_has_a_primary_key_and_every_index_starts_with_the_space(postgres):
    MemoryStore(postgres.url(), embedder="none").close()

    def tables(sql):
        return {name for (name,) in postgres.sql(f"{sql} table_schema = 'memory_interop'")}

    by_space = tables("SELECT table_name FROM information_schema.columns WHERE column_name = 'space' AND")
    keyed = "SELECT table_name FROM information_schema.table_constraints WHERE constraint_type = 'PRIMARY KEY' AND"
    assert tables(keyed) >= by_space  # without one, a shard cannot move under writes
    # These stay on the coordinator, so no write to a space may need them.
    others = tables("SELECT table_name FROM information_schema.tables WHERE") - by_space
    assert others == {"store", "memory_interop_format"}
    indexes = postgres.sql("SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'memory_interop'")
    assert {table for table, definition in indexes if not re.search(r"btree \(space\b", definition)} <= others
