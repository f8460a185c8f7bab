import pytest

from tests.support.council import word_counts
from tests.support.models import ModelServer


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("steadyhand.council.factory.embed", word_counts)
    with ModelServer() as server:
        yield server
