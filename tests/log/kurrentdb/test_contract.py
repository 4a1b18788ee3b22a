import pytest

from memory_interop.testing import LogContract


class TestKurrentdbLog(LogContract):
    pass


class TestKurrentdbLogOnOneReplicaFile(LogContract):
    @pytest.fixture
    def location(self, location, tmp_path):
        return location.replace(":memory:", str(tmp_path))
