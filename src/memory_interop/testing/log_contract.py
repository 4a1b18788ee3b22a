"""The tests that every log must pass."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from ..log import Derived, Head, Log, ReadRecord, Scan, Transaction, open_log
from ..model.errors import StoreUnavailable
from ..model.records import BLANK, Record, advance, new_id
from ..model.times import Moment

SPACE = "alice"
SECRET = b"s" * 16
MARK = b"m" * 16


def _append(log: Log, key: str, operation: str = "put", space: str = SPACE, **fields: Any) -> Record:
    def work(transaction: Transaction) -> Record:
        position, before = transaction.head(space).position + 1, transaction.latest(space, ("agent", key))
        id, version = (before.id, before.last_version + 1) if before else (new_id(position), 1)
        event = Record(position, operation, position, id, "agent", "actor", version, key, body=b"{}")
        if operation == "put":
            event = event._replace(kind="semantic", valid_from=position, body=b'{"value":"text"}')
        if operation == "erase" and before:
            transaction.blank(before.created)
            event = event._replace(key=None, body=None)
        record = advance(before, event._replace(**fields))
        transaction.append(record, SECRET)
        return record

    return log.transact(space, work)


def _keys(log: Log, position: int, time: int = 0, **fields: Any) -> list[str | None]:
    scan = Scan(Moment(position, time), **fields)
    keys = [record.key for record in log.scan(SPACE, scan, None, 100)]
    assert log.count(SPACE, scan) == len(keys)
    return keys


class LogContract:
    """Subclass it as `TestMyLog`, with a fixture `location` that names a new, empty store."""

    @pytest.fixture
    def connect(self, location: str) -> Iterator[Callable[[], Log]]:
        logs: list[Log] = []

        def connect() -> Log:
            logs.append(open_log(location))
            return logs[-1]

        yield connect
        for log in logs:
            log.close()

    @pytest.fixture
    def log(self, connect: Callable[[], Log]) -> Log:
        return connect()

    def test_a_new_log_is_empty(self, log: Log) -> None:
        assert (log.head(SPACE), log.read(SPACE, 0, 10), log.spaces("")) == (Head(), [], [])
        assert log.latest(SPACE, ("agent", "k")) is None

    def test_records_come_back_exactly_after_reopening(self, log: Log, connect: Callable[[], Log]) -> None:
        body = '{"value":"\\u0000 \U0001f600"}'.encode()
        first = _append(log, "k\U0001f600%_'?", body=body, text_digest=-(2**63), valid_from=-(10**16), marks=MARK)
        second = _append(log, "other", session_id="s", expires_at=2**57)
        log.close()
        reopened = connect()
        assert reopened.read(SPACE, 0, 10) == [first, second]
        assert reopened.read(SPACE, 1, 10) == reopened.fetch(SPACE, [2, 99]) == [second]
        assert reopened.read(SPACE, 0, 1) == reopened.marked(SPACE, MARK) == [first]
        assert reopened.head(SPACE) == Head(2, 2, 0, SECRET)
        assert reopened.identity == log.identity

    def test_a_closed_log_raises_rather_than_look_empty(self, log: Log) -> None:
        log.close()
        with pytest.raises(StoreUnavailable):
            log.read(SPACE, 0, 10)

    def test_spaces_are_apart(self, log: Log) -> None:
        names = ["A", "a", "a%", "a/b", "\xe9", "\uffff", "\U0001f600"]
        assert [_append(log, "k", space=name, marks=MARK).position for name in reversed(names)] == [1] * len(names)
        assert (log.spaces(""), log.spaces("a"), log.spaces("a%")) == (names, names[1:4], ["a%"])
        assert len(log.marked("a", MARK)) == len(log.trail("a", 1)) == 1

    def test_a_failed_transaction_leaves_nothing(self, log: Log) -> None:
        first = _append(log, "k")

        def work(transaction: Transaction) -> None:
            second = advance(first, first._replace(position=2, version=2))
            transaction.append(second, SECRET)
            assert transaction.latest(SPACE, ("agent", "k")) == second
            assert transaction.head(SPACE).position == 2
            raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            log.transact(SPACE, work)
        assert log.read(SPACE, 0, 10) == [first]
        assert _append(log, "k").position == 2

    def test_racing_writers_leave_no_gap_and_lose_nothing(self, log: Log, connect: Callable[[], Log]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda writer: [_append(writer, "k") for _ in range(20)], [log, log, connect(), connect()]))
        assert [(r.position, r.version) for r in log.trail(SPACE, 1)] == [(n, n) for n in range(1, 81)]
        assert [r.position for r in log.trail(SPACE, 1, 10, 5)] == [11, 12, 13, 14, 15]

    def test_a_wait_ends_with_another_connections_write(self, log: Log, connect: Callable[[], Log]) -> None:
        other = connect()
        log.wait(SPACE, 0, 0.01)
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(log.wait, SPACE, 0, 120)
            record = _append(other, "k")
            waiting.result(60)
        assert log.read(SPACE, 0, 10) == [record]

    def test_latest_looks_back_from_a_position(self, log: Log) -> None:
        first, _, third = _append(log, "k"), _append(log, "other"), _append(log, "k")
        assert log.latest(SPACE, ("agent", "k")) == log.latest(SPACE, 1) == third
        assert log.latest(SPACE, ("agent", "k"), 2) == log.latest(SPACE, 1, 2) == first
        assert log.latest(SPACE, ("agent", "other"), 1) is None

    def test_a_scan_has_the_versions_current_at_its_moment(self, log: Log) -> None:
        _append(log, "a", expires_at=100)
        _append(log, "b")
        _append(log, "a", "touch", expires_at=200)
        _append(log, "b", "delete")
        assert [_keys(log, position) for position in range(5)] == [[], ["a"], ["a", "b"], ["a", "b"], ["a"]]
        assert (_keys(log, 1, 100), _keys(log, 4, 199), _keys(log, 4, 200)) == ([], ["a"], [])
        assert (_keys(log, 3, expiring_by=199), _keys(log, 3, expiring_by=200)) == ([], ["a"])
        assert log.scan(SPACE, Scan(Moment(4, 0)), None, 1)[0].expires_at == 200

    def test_a_session_has_each_memory_that_was_ever_in_it(self, log: Log) -> None:
        for key, session in (("moved", "s"), ("other", "t"), ("moved", "t"), ("deleted", "s"), ("deleted", "s")):
            _append(log, key, session_id=session)
        _append(log, "deleted", "delete")
        _append(log, "elsewhere", space="other", session_id="s")
        if hasattr(log, "in_session"):
            assert [log.in_session(SPACE, session) for session in "stu"] == [[1, 4], [1, 2], []]

    def test_a_scan_selects_and_orders(self, log: Log) -> None:
        for key in ("b", "\U0001f600", "a%", "B", "\uffff", "ab"):
            _append(log, key)
        _append(log, "b", kind="working", session_id="s", text_digest=7)
        assert _keys(log, 7, order="key") == ["B", "a%", "ab", "b", "\uffff", "\U0001f600"]
        assert _keys(log, 7)[0] == _keys(log, 7, order="updated", descending=True)[0] == "b"
        assert _keys(log, 7, kinds=["working"]) == _keys(log, 7, session_id="s") == ["b"]
        assert _keys(log, 7, text_digest=7) == _keys(log, 7, key="b") == ["b"]
        assert (_keys(log, 7, key_prefix="a"), _keys(log, 7, key_prefix="a%")) == (["a%", "ab"], ["a%"])
        assert _keys(log, 7, agent_ids=[]) == _keys(log, 7, agent_ids=["nobody"]) == []
        backwards = Scan(Moment(7, 0), order="key", descending=True)
        assert [record.key for record in log.scan(SPACE, backwards, ("b", "agent"), 2)] == ["ab", "a%"]

    def test_blanking_keeps_positions_and_marks_only(self, log: Log, connect: Callable[[], Log]) -> None:
        other = connect()
        first, kept = _append(log, "k", marks=MARK, session_id="s", text_digest=7), _append(log, "kept")
        assert other.fetch(SPACE, [1]) == [first]
        _append(log, "k", "erase")
        assert all(isinstance(place, str) for place in log.scrub(SPACE))
        for reader in (log, other, connect()):
            assert reader.read(SPACE, 0, 2) == [first._replace(**BLANK), kept]
            assert reader.marked(SPACE, MARK) == [first._replace(**BLANK)]
            assert reader.latest(SPACE, ("agent", "k")) is None
            assert (_keys(reader, 2), reader.head(SPACE).last_erasure) == (["kept"], 3)

    def test_a_rewritten_record_is_so_for_every_reader(self, log: Log, connect: Callable[[], Log]) -> None:
        other = connect()
        first, kept = _append(log, "k", marks=MARK, text_digest=7), _append(log, "kept")
        assert other.fetch(SPACE, [1]) == [first]
        log.save_derived(SPACE, "x", [Derived(1, 1, b"k"), Derived(2, 2, b"kept")], 2)
        changed = first._replace(key="new", text_digest=8, body=b'{"value":"[redacted]"}')
        log.transact(SPACE, lambda transaction: transaction.rewrite([changed]))
        _append(log, "new", "redact")
        assert all(isinstance(place, str) for place in log.scrub(SPACE))
        assert log.load_derived(SPACE, "x", 0, 9) == [(2, 2, b"kept")]
        for reader in (log, other, connect()):
            assert reader.read(SPACE, 0, 2) == [changed, kept]
            assert reader.marked(SPACE, MARK) == [changed]
            assert (_keys(reader, 3, text_digest=8), reader.head(SPACE).last_erasure) == (["new"], 3)

    def test_derived_data_is_stored_replaced_and_dropped(self, log: Log) -> None:
        _append(log, "k")
        assert log.save_derived(SPACE, "x", [Derived(1, 1, b"old"), Derived(2, 3, b"\0\xff")], 1)
        assert log.save_derived(SPACE, "x", [Derived(1, 1, b"new")], 1)
        assert log.load_derived(SPACE, "x", 1, 2) == [(1, 1, b"new"), (2, 3, b"\0\xff")]
        assert (log.derived_names(SPACE), log.derived_names("other")) == (["x"], [])
        log.drop_derived(SPACE, "x")
        assert log.load_derived(SPACE, "x", 0, 9) == []

    def test_erasure_takes_derived_data_with_it_and_keeps_late_copies_out(self, log: Log) -> None:
        for key in "abc":
            _append(log, key)
        entries = [Derived(0, 0, b"checkpoint"), Derived(1, 2, b"a and b"), Derived(3, 3, b"c")]
        log.save_derived(SPACE, "x", entries, 3)
        _append(log, "b", "erase")
        assert not log.save_derived(SPACE, "x", entries, 3)
        assert log.load_derived(SPACE, "x", 0, 9) == [entries[0], entries[2]]

    def test_read_records_are_stored_once_paged_and_dropped(self, log: Log, connect: Callable[[], Log]) -> None:
        events = [_append(log, "a"), _append(log, "b")]
        records = [ReadRecord("1", 5, "x", (1, 2), b"\0\xff"), ReadRecord("2", 6, "y", (2,), b"{}")]
        records.append(ReadRecord("3", 4, "x", (), b"{}"))
        assert (log.save_reads(SPACE, records[1:], 2), log.save_reads(SPACE, records, 2)) == (2, 1)
        other = connect()
        assert (other.head(SPACE).position, other.read(SPACE, 0, 9)) == (2, events)
        assert (other.reads(SPACE, None, None, "", 9), other.reads("other", None, None, "", 9)) == (records, [])
        assert other.reads(SPACE, None, None, "1", 1) == other.reads(SPACE, "y", 2, "", 9) == [records[1]]
        assert (other.reads(SPACE, "x", None, "", 9), other.reads(SPACE, None, 2, "", 9)) == (records[::2], records[:2])
        assert other.transact(SPACE, lambda transaction: transaction.reads(SPACE, None, 1, "", 9)) == records[:1]
        log.drop_reads(SPACE, ["1", "unknown"])
        assert (other.reads(SPACE, None, None, "", 9), other.reads(SPACE, None, 1, "", 9)) == (records[1:], [])

    def test_a_space_with_no_events_can_have_read_records(self, log: Log) -> None:
        record = ReadRecord("1", 5, "x", (), b"{}")
        assert log.save_reads(SPACE, [record], 0) == 1
        assert (log.reads(SPACE, None, None, "", 9), log.head(SPACE), log.spaces("")) == ([record], Head(), [])

    def test_erasure_takes_read_records_with_it_and_keeps_late_ones_out(
        self, log: Log, connect: Callable[[], Log]
    ) -> None:
        for key in "ab":
            _append(log, key)
        records = [ReadRecord("1", 5, "x", (1, 2), b"a and b"), ReadRecord("2", 6, "x", (1,), b"a")]
        log.save_reads(SPACE, records, 2)
        _append(connect(), "b", "erase")
        assert log.save_reads(SPACE, records, 2) is None
        for reader in (log, connect()):
            assert reader.reads(SPACE, None, None, "", 9) == reader.reads(SPACE, None, 1, "", 9) == records[1:]
