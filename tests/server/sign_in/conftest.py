import pytest


@pytest.fixture
def issuer():
    from tests.server.sign_in.stand_in import StandIn

    with StandIn() as issuer:
        yield issuer
