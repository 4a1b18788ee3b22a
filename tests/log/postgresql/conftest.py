import pytest


@pytest.fixture
def store_kind():
    return "postgresql"


@pytest.fixture(scope="session")
def server(postgres):
    """In this folder, the server is the database's."""
    return postgres
