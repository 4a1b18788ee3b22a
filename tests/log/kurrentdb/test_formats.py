import pytest

from tests.release.freeze import thaw
from tests.release.frozen import FrozenStore


class TestFrozenStreams(FrozenStore):
    log = "kurrentdb"

    @pytest.fixture
    def location(self, format, stand_in):
        stand_in.load(thaw(format, "kurrentdb.jsonl").decode())
        return f"{stand_in.url}&replica=:memory:"
