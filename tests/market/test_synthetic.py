import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from steadyhand.market.merge import bar_values
from steadyhand.market.synthetic import synthetic_candles, synthetic_funding

START, END = datetime(2022, 1, 1, tzinfo=UTC), datetime(2023, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("timeframe", ["1m", "1h", "1d"])
@pytest.mark.parametrize(
    ("symbol", "usual", "digits"), [("BTC/USDT", 30_000, 2), ("XRP/USDT", 0.5, 4), ("XRP/BTC", 0.5 / 30_000, 8)]
)
def test_bars_look_like_an_exchanges(symbol, usual, digits, timeframe):
    bars = synthetic_candles(symbol, timeframe, START, START + timedelta(days=5), 1)
    assert (bars.time[0], bars.close_time[-1]) == (START.timestamp(), START.timestamp() + 5 * 86_400)
    assert (bars.open[1:] == bars.close[:-1]).all()
    assert (bars.high >= np.maximum(bars.open, bars.close)).all()
    assert (bars.low <= np.minimum(bars.open, bars.close)).all()
    assert usual / 2.5 < bars.low.min() < bars.high.max() < usual * 2.5
    assert all(float(f"{price:.{digits}f}") == price for price in bars.close)
    assert (bars.volume > 0).all()


def test_spans_and_timeframes_agree_where_they_overlap():
    year = synthetic_candles("ETH/USDT", "1h", START, END, 3).resample("4h")
    part = synthetic_candles("ETH/USDT", "4h", START + timedelta(days=100, hours=1), START + timedelta(days=130), 3)
    assert len(part) == 179
    assert (bar_values(year[np.isin(year.time, part.time)]) == bar_values(part)).all()


def test_a_seed_gives_the_same_market_in_another_process_and_another_seed_does_not():
    code = (
        "import datetime; from steadyhand.market.synthetic import synthetic_candles as candles;"
        f"print(candles('ADA/USDT', '1d', {START!r}, {END!r}, 7).close.sum())"
    )
    there = float(subprocess.check_output([sys.executable, "-c", code]))
    assert there == synthetic_candles("ADA/USDT", "1d", START, END, 7).close.sum()
    assert there != synthetic_candles("ADA/USDT", "1d", START, END, 8).close.sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_year_has_rises_falls_and_ranges_that_coins_share(seed):
    btc, xrp, cross = (synthetic_candles(s, "1d", START, END, seed).close for s in ("BTC/USDT", "XRP/USDT", "XRP/BTC"))
    three_weeks = np.log(btc[21:] / btc[:-21])
    assert three_weeks.max() > 0.15
    assert three_weeks.min() < -0.15
    assert (np.abs(three_weeks) < 0.05).mean() > 0.1
    assert 0.5 < np.corrcoef(np.diff(np.log(btc)), np.diff(np.log(xrp)))[0, 1] < 0.95
    assert cross == pytest.approx(xrp / btc, rel=0.001)


def test_funding_is_mostly_mild_with_extremes_of_both_signs():
    funding = synthetic_funding("BTC/USDT", START, END, 1)
    assert set(np.diff(funding.time)) == {8 * 3_600}
    assert np.median(funding.rate) == pytest.approx(0.0001, abs=0.00003)
    assert funding.rate.min() < -0.001 < 0.001 < funding.rate.max()


def test_an_empty_span_has_no_bars():
    assert len(synthetic_candles("BTC/USDT", "4h", END, START, 1)) == 0
