import pytest

from memory_interop import StoreUnavailable
from memory_interop.testing import LogContract
from tests.log.postgresql.pooler import pooler


class TestCitusLog(LogContract):
    def test_these_tests_refuse_a_statement_that_needs_several_shards(self, log):
        with pytest.raises(StoreUnavailable, match="multi-task query"):
            log._pool._attempt(lambda connection: connection.rows("SELECT count(*) FROM events"))


class TestPooledCitusLog(LogContract):
    @pytest.fixture
    def location(self, own_citus):
        with own_citus.new_store() as location, pooler(own_citus.coordinator, sessions=3) as through:
            yield through(location)
