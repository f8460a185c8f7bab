import numpy as np
import pytest

from steadyhand.model.candles import Funding
from steadyhand.strategies.funding import FundingStrategy
from tests.strategies.markets import START, market, signals, walk


def signal_at(rate, interval_hours=8, age_hours=0):
    settled = START + 3600 * (100 - age_hours - interval_hours * np.array([2, 1, 0]))
    return signals(FundingStrategy("1h"), market(walk(100), "1h", funding=Funding(settled, np.full(3, rate))))[-1]


@pytest.mark.parametrize(
    ("rate", "direction", "confidence", "mood"),
    [
        (0.0006, -1, 0.55, "risk_on"),
        (0.001, -1, 0.55, "risk_on"),
        (-0.0011, 1, 0.75, "risk_on"),
        (0.002, -1, 0.75, "stressed"),
    ],
)
def test_it_trades_against_the_side_that_pays_for_eight_hours(rate, direction, confidence, mood):
    signal = signal_at(rate)
    assert (signal.direction, signal.confidence, signal.mood) == (direction, confidence, mood)
    assert signal.horizon_minutes == signal.time_limit_minutes == 480


@pytest.mark.parametrize("rate", [0, 0.0001, 0.0005, -0.0005, np.nan])
def test_an_ordinary_rate_gives_no_signal(rate):
    assert signal_at(rate) is None


def test_other_intervals_are_scaled_to_eight_hours():
    assert signal_at(0.0002, interval_hours=1).confidence == 0.75
    assert signal_at(0.0003, interval_hours=4).confidence == 0.55
    assert signal_at(0.0012, interval_hours=24) is None


def test_a_rate_counts_from_its_settlement_until_the_next_is_overdue():
    assert signal_at(0.002, age_hours=8)
    assert signal_at(0.002, age_hours=9) is None
    assert signal_at(0.002, age_hours=-9) is None


def test_a_market_without_funding_gives_no_signal():
    assert not any(signals(FundingStrategy("4h"), market(walk(100), funding=Funding())))
