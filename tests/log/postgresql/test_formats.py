import pytest

from tests.release.freeze import thaw
from tests.release.frozen import FrozenStore


class TestFrozenDatabase(FrozenStore):
    log = "postgresql"

    @pytest.fixture
    def location(self, format, server):
        server.load(url := server.new_database(), thaw(format, "postgresql.sql").decode())
        return url
