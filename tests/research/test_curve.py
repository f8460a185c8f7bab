from math import sqrt
from statistics import mean, stdev

import numpy as np
import pytest

from steadyhand.model.timeframe import DAY, epoch
from steadyhand.research.curve import Curve, stitched
from tests.support.backtests import FIRST


def curve(values, step=DAY, first=0):
    return Curve(epoch(FIRST) + (first + np.arange(len(values))) * step, np.array(values, float))


def test_sharpe_and_sortino_are_of_daily_returns_whatever_the_bars():
    daily = [0.1, -0.1, 0.2]
    figures = curve([100, 500, 110, 50, 99, 70, 118.8], DAY // 2).performance()
    assert figures.return_pct == pytest.approx(18.8)
    assert figures.sharpe == pytest.approx(mean(daily) / stdev(daily) * sqrt(365))
    assert figures.sortino == pytest.approx(mean(daily) / sqrt(0.01 / 3) * sqrt(365))


def test_cagr_compounds_and_calmar_sets_it_against_the_drawdown():
    figures = curve([100, 80, 121], 365 * DAY).performance()
    assert (figures.cagr_pct, figures.max_drawdown_pct, figures.calmar) == pytest.approx((10, 20, 0.5))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([100, 200, 100, 200, 199, 199, 199, 201], (50, 2, 4)),
        ([100, 99, 100, 90, 80, 85], (20, 3, 3)),
        ([100, 101, 102], (0, 0, 0)),
    ],
)
def test_a_drawdown_lasts_from_its_peak_until_that_is_regained(values, expected):
    figures = curve(values).performance()
    assert (figures.max_drawdown_pct, figures.max_drawdown_days, figures.longest_drawdown_days) == pytest.approx(
        expected
    )


def test_a_flat_or_short_curve_has_no_invented_ratios():
    flat, short = curve([100] * 60).performance(), curve([100, 150], 3600).performance()
    assert (flat.sharpe, flat.sortino, flat.calmar) == (0, None, None)
    assert (short.sharpe, short.cagr_pct) == (0, None)


def test_months_are_utc_calendar_months_that_compound_to_the_whole():
    names, gains = curve(range(100, 160)).returns("M")
    assert names == ["2023-01", "2023-02"]
    assert gains.tolist() == pytest.approx([131 / 100 - 1, 159 / 131 - 1])


def test_stitched_curves_compound():
    assert stitched([curve([100, 110]), curve([100, 50], first=1)]).value.tolist() == [100, 110, 55]


@pytest.mark.parametrize(
    ("values", "days"),
    [([100, 90, 110, 110, 70, 80, 111, 100], (3, 4, 6)), ([100, 120, 60, 119], (1, 2, None)), ([100, 100, 101], None)],
)
def test_the_worst_drawdown_has_its_dates(values, days):
    worst = Curve(np.arange(len(values)) * 86_400, np.array(values, float)).worst_drawdown()
    assert (worst and tuple(time and time.day - 1 for time in (worst.peak, worst.low, worst.regained))) == days
