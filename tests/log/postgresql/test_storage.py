"""Limits, plans, and what an erasure leaves."""

import base64
import os

from memory_interop import MemoryStore
from memory_interop.log import Derived, ReadRecord, checksums
from memory_interop.model.records import new_id
from memory_interop.requests.reads import ORDERS

EVENTS = 100_000
# The events 1 to EVENTS, each a memory of its own with a mark, a vector and a read record.
GROW = """
    INSERT INTO events SELECT 'default', n, 'put', 1, repeat('0', 22) || lpad(to_hex(n), 10, '0'), 'a', 'a', 1,
        'k' || n, 'semantic', 's' || n / 10, n, 1, NULL, n, 1, 1, n, n, 0, 1, NULL, 0, '', '{{"value":"text"}}'
        FROM generate_series(1, {0}) n;
    INSERT INTO marks SELECT 'default', decode(md5(n::text), 'hex'), n FROM generate_series(1, {0}) n;
    INSERT INTO derived SELECT 'default', 'v', n, n, 'vector' FROM generate_series(1, {0}) n;
    INSERT INTO reads SELECT 'default', n, 1, 'r' || n / 10, n, 0, '{{}}' FROM generate_series(1, {0}) n;
    INSERT INTO shown SELECT 'default', n, n FROM generate_series(1, {0}) n;
    INSERT INTO spaces VALUES ('default', {0}, 1, 0, 'ssssssssssssssss', 0);
    INSERT INTO spaces SELECT 'user' || n, 0, 0, 0, '', 0 FROM generate_series(1, {0}) n
"""


def calls(store, n):
    log, space = store.engine.log, store.require_space()

    def second_page(order):
        return store.query(cursor=store.query(order_by=order, limit=2).cursor, limit=2)

    def blank():
        log.transact(space, lambda transaction: transaction.blank(n + 5))

    return {
        "put a new key": lambda: store.put("a", f"new{n}", "one", idempotency_key=str(n)),
        "put again": lambda: store.put("a", f"k{n}", "two"),
        "get": lambda: store.get("a", f"k{n + 1}"),
        "get nothing": lambda: store.get("a", "missing"),
        "get by id": lambda: store.get(id=new_id(n + 1)),
        "get the past": lambda: store.get("a", "k1", as_of=store.head() - 1),
        "history": lambda: store.history("a", f"k{n}"),
        "remember": lambda: store.remember(f"fact {n}"),
        "add_messages": lambda: store.add_messages([{"role": "user", "content": str(n)}], session_id="new"),
        "delete": lambda: store.delete("a", f"k{n + 2}"),
        "blank": blank,
        "fetch": lambda: log.fetch(space, [n, 2 * n]),
        "read": lambda: log.read(space, n, 5),
        "derived": lambda: log.save_derived(space, "v", [Derived(n, n, b"")], 10**9) and log.derived_names(space),
        "reads of an agent": lambda: log.reads(space, "r9999", None, "", 5),
        "reads of a memory": lambda: log.reads(space, "r9999", 99_999, "", 5),
        "save a read": lambda: log.save_reads(space, [ReadRecord(f"x{n}", 1, "r", (), b"")], 10**9),
        "drop a read": lambda: log.drop_reads(space, [f"x{n}", "99998"]),
        "spaces": lambda: store.spaces("def"),
        "wait": lambda: log.wait(space, 10**9, 0.03),
        "count a session": lambda: store.count({"context.session_id": "s9999"}),
        **{f"page by {o}": lambda o=o: second_page(o) for o in ("created", "-created", "-updated", "key", "-key")},
        **{
            f"list {name} by {order}": lambda filter=filter, order=order: store.query(filter, order_by=order, limit=5)
            for order in ("created", "-updated", "key")
            for name, filter in {
                "a key": {"key": "k99997"},
                "a prefix": {"key_prefix": "k9999"},
                "a session": {"context.session_id": "s9999"},
            }.items()
        },
    }


def pages_read(log, schema):
    log.rows("SELECT pg_stat_force_next_flush()", ())
    pages = "sum(heap_blks_hit + heap_blks_read + coalesce(idx_blks_hit + idx_blks_read, 0))::bigint"
    return log.rows(f"SELECT {pages} FROM pg_statio_user_tables WHERE schemaname = ?", (schema,))[0][0]


def test_no_call_reads_more_as_the_store_grows(server, location, monkeypatch):
    for checksum in ("of_event", "of_row"):  # which the rows of GROW lack
        monkeypatch.setattr(checksums, checksum, lambda *_: 0)
    schema = location.partition("schema=")[2]
    with MemoryStore(f"{location}&pool_size=1", embedder="none") as store:
        log = store.engine.log
        for call in calls(store.space("small"), 1).values():
            call()
        server.sql(f"SET search_path = {schema}; {GROW.format(EVENTS)}")
        stages = {"planned when empty": "SELECT 1", "planned again": "DISCARD PLANS", "with statistics": "ANALYZE"}
        costly = {}
        for number, (stage, statement) in enumerate(stages.items(), 1):
            log.rows(statement, ())
            for name, call in calls(store, number * 10_000).items():
                before = pages_read(log, schema)
                call()
                # Reading any table or index to its end would take over 500.
                if not 0 < (pages := pages_read(log, schema) - before) < 300:
                    costly[stage, name] = pages
    server.sql(f"DROP SCHEMA {schema} CASCADE")
    assert costly == {}


def test_a_key_that_is_rewritten_adds_nothing_to_a_listing(location):
    schema = location.partition("schema=")[2]
    filters = None, {"key": "hot"}, {"key_prefix": "h"}, {"context.session_id": "s"}, {"kind": "working"}
    with MemoryStore(f"{location}&pool_size=1", embedder="none") as store:
        log, costs = store.engine.log, []
        for keys in (["a", "ha", *["hot"] * 600, "hz", "z", *["hot"] * 300], ["hot"] * 1500):
            store.put_many({"agent_id": "a", "key": key, "value": 1, "context": {"session_id": "s"}} for key in keys)
            before = pages_read(log, schema)
            for filter in filters:
                for order in ORDERS:
                    assert len(store.query(filter, order_by=order)) == store.count(filter)
            costs.append(pages_read(log, schema) - before)
    assert costs[1] < 1.2 * costs[0]


def test_names_at_their_limits_fit_the_indexes(store):
    space, agent, key, session = (base64.b64encode(os.urandom(768)).decode() for _ in range(4))
    view = store.space(space).acting_as(agent)
    agents = [agent[:-1] + last for last in "!#\x7f"] + ["".join(chr(0x10000 + 997 * n) for n in range(256))]
    for name in reversed(agents):
        view.put(name, key, name, {"session_id": session})
    assert [view.get(name, key).value for name in agents] == agents
    first = view.query(order_by="key", limit=2)
    assert [memory.agent_id for memory in first + view.query(cursor=first.cursor)] == agents


def test_a_page_of_large_values_is_bounded_and_none_is_lost(store):
    values = [letter * (16 * 2**20 - 2) for letter in "abcd"]
    for number, value in enumerate(values):
        store.put("a", str(number), value, kind="state")
    assert len(store.engine.log.read("default", 0, 100)) < len(values)
    assert [memory.value for memory in store.query()] == [event.value for event in store.replay()] == values


def test_more_kinds_of_statement_than_are_kept_prepared(store):
    assert [store.engine.log.rows(f"SELECT {n}", ())[0][0] for n in range(300)] == list(range(300))
    assert store.put("a", "k", 1) == store.get("a", "k")


def test_what_is_erased_is_in_no_table_no_statistic_and_after_a_full_vacuum_no_file(server):
    word = "tangerine"
    url = server.new_database()
    database = url.rpartition("/")[2]

    def in_files():
        server.sql("CHECKPOINT")
        ((folder,),) = server.sql("SELECT oid FROM pg_database WHERE datname = %s", [database])
        return any(word.encode() in file.read_bytes() for file in (server.data / "base" / str(folder)).iterdir())

    with MemoryStore(url, embedder="none") as store:
        for number in range(20):
            store.put("a", f"{word}-key", f"{word} {number % 2}", {"session_id": word})
        store.acting_as("b").search(word)
        server.sql("ANALYZE", database=database)
        receipt = store.erase("a", f"{word}-key")
    sampled = "SELECT tablename FROM pg_stats WHERE schemaname = 'memory_interop'"
    assert server.sql(sampled, database=database) in ([], [("events_by_key",)])  # that one holds agents' names
    assert not receipt.complete
    assert all(place in receipt.pending[0] for place in ("VACUUM FULL", "write-ahead log", "backups"))
    assert in_files()
    server.sql("VACUUM FULL memory_interop.events, memory_interop.derived, memory_interop.reads", database=database)
    assert not in_files()
