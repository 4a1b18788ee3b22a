import pytest


@pytest.fixture
def store_kind():
    return "citus"
