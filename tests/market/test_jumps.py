import pytest

from steadyhand.market.checks import stamp
from steadyhand.market.folder import list_series, read_candles
from steadyhand.market.jumps import find_jumps
from steadyhand.model.candles import Candles
from tests.support.shared import shared_data

EMPTY = [(hour, 101, 101, 0) for hour in range(1, 7)]


def hourly(*bars):
    """Each bar is its hour, open and close, and perhaps its volume."""
    rows = [(hour * 3600, o, max(o, c), min(o, c), c, *(volume or [10])) for hour, o, c, *volume in bars]
    return Candles.from_rows("1h", rows)


def test_a_ticker_that_returns_at_another_price_is_named_by_its_first_bar():
    candles = hourly((0, 1, 2), (1, 2, 1.5), (98, 1500, 1400), (99, 1400, 1450))
    (jump,) = find_jumps(candles)
    assert (jump.index, jump.inside_bar) == (2, False)
    assert jump.describe("X/USDT").startswith(
        "X/USDT jumps from 1.5 to 1500 at 1970-01-05T02:00:00Z, after a pause of 4 days"
    )
    assert find_jumps(candles[:3]) == [jump]
    assert find_jumps(candles[:2]) == find_jumps(candles[:1]) == find_jumps(candles[:0]) == []


@pytest.mark.parametrize(
    ("bars", "found"),
    [
        pytest.param([(0, 100, 101), (50, 20, 21)], [1], id="a split of one into five"),
        pytest.param([(0, 100, 101), *EMPTY, (7, 20, 21)], [7], id="a pause filled with empty bars"),
        pytest.param([(0, 100, 101), *EMPTY[:5], (6, 20, 21)], [], id="a crash after some quiet bars"),
        pytest.param([(0, 1, 1.1), (1, 11, 10)], [1], id="ten into one with no pause"),
        pytest.param([(0, 100, 101), (1, 1, 1.1)], [1], id="one into a hundred with no pause"),
        pytest.param([(0, 100, 101), (50, 40, 41)], [], id="a fall of 60% during an outage"),
        pytest.param([(0, 100, 101), (1, 10, 9)], [], id="a gap down of 90%"),
        pytest.param([(0, 100, 101), (1, 101, 0.01), (2, 0.01, 0.001)], [], id="a collapse"),
        pytest.param([(0, 100, 100), (1, 0.01, 0.01)], [], id="a collapse in closes alone"),
        pytest.param([(0, 100, 0.01), (1, 0.01, 99), (2, 99, 98)], [], id="a stray trade at a close"),
        pytest.param([(0, 0.01, 2), (1, 2, 3)], [], id="a listing's first bar"),
    ],
)
def test_only_what_no_market_does_is_a_jump(bars, found):
    assert [jump.index for jump in find_jumps(hourly(*bars))] == found


def test_a_jump_that_a_longer_bar_swallows_is_found_once():
    candles = hourly(*((hour, 1, 1.1) if hour < 30 else (hour, 100, 110) for hour in range(72)))
    (jump,) = find_jumps(candles.resample("1d"))
    assert (jump.index, jump.inside_bar, jump.before, jump.after) == (1, True, 1.1, 110)


def jumps_in(name):
    folder = shared_data(name)
    return [
        f"{series.symbol.partition('/')[0]} {stamp(jump.time)[:10]}"
        for series in list_series(folder)
        if series.timeframe
        for jump in find_jumps(read_candles(folder, series.symbol, series.timeframe))
    ]


def test_the_real_redenominations_are_found_and_no_real_move():
    assert jumps_in("universe") == [
        "ADADOWN 2021-04-08",
        "BNBDOWN 2021-04-14",
        "BTCST 2021-03-19",
        "COCOS 2021-01-23",
        "DOTDOWN 2021-04-07",
        "DOTDOWN 2021-10-22",
        "DREP 2021-04-02",
        "ETHDOWN 2021-07-09",
        "LINKDOWN 2021-04-08",
        "LUNA 2022-05-31",
        "SUN 2021-06-18",
        "TRXDOWN 2021-09-14",
        "XRPDOWN 2021-04-08",
    ]
    assert jumps_in("candles") == jumps_in("majors") == jumps_in("crash-2021-05") == []
