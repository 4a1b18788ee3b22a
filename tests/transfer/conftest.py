import os

import pytest


@pytest.fixture
def app():
    """An app's name that no earlier test has published under."""
    return f"app{os.urandom(4).hex()}"
