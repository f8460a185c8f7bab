import pytest

from tests.exchanges.clients import EXCHANGES, venue_at


@pytest.fixture(params=EXCHANGES)
def exchange(request):
    with EXCHANGES[request.param]() as exchange:
        yield exchange


@pytest.fixture
async def venue(exchange):
    async with venue_at(exchange) as venue:
        yield venue
