import pytest

from tests.log.postgresql.server import PostgresServer


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer(fsync="off") as server:
        yield server
