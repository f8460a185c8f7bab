import pytest

from tests.exchanges.binance import BinanceSpot


@pytest.fixture
def exchange():
    with BinanceSpot() as exchange:
        yield exchange
