"""A pitch's invalidation is a level that ends its stance."""

import pytest

from steadyhand.council.styles import FLAT, NEUTRAL, Pitch, next_stance
from steadyhand.model.timeframe import epoch
from tests.council.test_backtests import BTC, desk, market_of, run
from tests.support.council import BAR, HOLD, NOW, long
from tests.support.models import Fails, decision, trading

SHORT = Pitch("SHORT", 0.9, "it goes down", stop=110, target=60, invalid_at=104)


@pytest.mark.parametrize(("pitch", "inside", "past"), [(long(invalid_at=96), 96.1, 96), (SHORT, 103.9, 105)])
def test_a_close_at_or_past_it_ends_the_stance(pitch, inside, past):
    held, _, _ = next_stance(NEUTRAL, FLAT, pitch, 100)

    assert held.invalidation in ("a close below 96", "a close above 104")
    assert [next_stance(NEUTRAL, held, HOLD, close)[0] for close in (inside, past)] == [held, FLAT]


def test_an_entry_that_is_already_invalid_is_vetoed():
    stance, _, veto = next_stance(NEUTRAL, FLAT, long(invalid_at=101), 100)

    assert (stance, veto.split(":")[0]) == (FLAT, "invalid_already")


@pytest.mark.slow
@pytest.mark.parametrize(
    "later", [trading(lambda market: decision(market["close"], "HOLD")), lambda request: Fails(401)]
)
async def test_the_position_is_closed_above_its_stop_even_while_the_model_is_down(server, later):
    first = trading(lambda market: decision(market["close"], invalidation=0.995 * market["close"]))
    server.answer = lambda request: (first if request.facts["time"] == f"{NOW:%F %H:%M}" else later)(request)
    settings = desk(server.table(), strategies=["trader"], council={"lessons": False})
    candles = market_of(settings, 4).series[BTC]
    now = int(candles.time.searchsorted(epoch(NOW)))
    for column in (candles.open, candles.high, candles.low, candles.close):
        column[now:] = candles.close[now - 1]
        column[now + 1 :] *= 0.99

    result = await run(settings, 4, type(market_of(settings, 1))(settings, {BTC: candles}, {}))

    [trade] = result.journal.trades
    assert (trade.exit_reason, trade.closed) == ("signal", NOW + 2 * BAR)
