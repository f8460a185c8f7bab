import pytest

from tests.exchanges.clients import EXCHANGES


@pytest.fixture(params=EXCHANGES)
def exchange(request):
    with EXCHANGES[request.param]() as exchange:
        yield exchange


@pytest.fixture
async def rig(endpoints, tmp_path, exchange):
    from tests.live.rig import LiveRig

    async with LiveRig(endpoints, tmp_path) as rig:
        rig.trade_on(exchange)
        yield rig
