import pytest

from memory_interop.testing import BackendContract, FakeBackend


class TestBackend(BackendContract):
    @pytest.fixture(params=[True, False], ids=["with removal", "without removal"])
    def backend(self, request):
        return FakeBackend(removal=request.param)
