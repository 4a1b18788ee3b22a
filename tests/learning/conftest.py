import pytest

from tests.learning.scripted import chat_service


@pytest.fixture
def service():
    with chat_service() as server:
        yield server
