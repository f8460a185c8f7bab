"""A mistake in a strategy or its config is named, and a trap in the data changes no figure."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from steadyhand import Strategy, StrategyError, Target, UserError, backtest
from steadyhand.market.folder import write_candles
from steadyhand.market.synthetic import synthetic_candles
from tests.support.backtests import day

SYMBOL = "AAA/USDT"
CONFIG = {"symbols": [SYMBOL], "timeframe": "1d", "costs": {"fee_pct": 0, "slippage_pct": 0}}
FLAT = pd.DataFrame(
    {"open": 100, "high": 101, "low": 99, "close": 100, "volume": 1e6}, pd.date_range("2021-01-01", periods=40)
)


def run(config=None, start="2021-02-05", **members):
    members = {
        "name": "mine",
        "lookback": 2,
        "analyze": lambda self, history: {"close": history.candles.close},
    } | members
    members = members if "targets" in members else {"propose": lambda self, view: None} | members
    kind = type("Mine", (Strategy,), members)
    return backtest(CONFIG | (config or {}), {SYMBOL: FLAT}, start, strategies=[kind])


def notes(config=None, **members):
    return "\n".join(run(config, **members).summary["warnings"])


@pytest.mark.parametrize("number", [Decimal, np.float32])
def test_a_signal_takes_any_kind_of_number(number):
    def propose(self, view):
        if view.position:
            return self.adjust(view, "half of it", exposure=number("0.25"))
        amounts = dict.fromkeys(("exposure", "strength", "confidence", "expected_return"), number("0.5"))
        return self.signal(view, 1, "an entry", stop=number(95), time_limit_minutes=number(99_999), **amounts)

    assert run({"sizing": {"stake": 1000}}, propose=propose).fills.quantity.tolist() == [10, 5]


@pytest.mark.parametrize("direction", [0.5, -0.9, float("nan"), "long"])
def test_a_direction_is_not_rounded_to_an_exit(direction):
    with pytest.raises(StrategyError, match="direction is -1, 0 or 1"):
        run(propose=lambda self, view: self.signal(view, direction, "an entry"))


@pytest.mark.parametrize(
    ("analyze", "error"),
    [
        (lambda bars: None, "a DataFrame or a dict of columns, not None"),
        (lambda bars: bars.close, "a DataFrame or a dict of columns, not a Series"),
        (lambda bars: {}, "at least one column"),
        (lambda bars: bars.assign(enter_tag="dip"), "column 'enter_tag' must hold numbers"),
    ],
)
def test_a_wrong_analysis_is_named(analyze, error):
    with pytest.raises(StrategyError, match=error):
        run(analyze=lambda self, history: analyze(history.candles.frame()))


@pytest.mark.parametrize("weight", [0.1, -0.1])
def test_a_target_for_an_unknown_symbol_is_skipped_and_named(weight):
    summary = run(targets=lambda self, views: {"AAAUSDT": Target(weight)}).summary
    assert summary["skipped"] == {"not_traded": 5}
    assert "mine has targets for AAAUSDT (did you mean AAA/USDT?)" in summary["warnings"][-1]


def test_a_column_that_is_set_only_where_it_is_true_is_named_and_a_warm_up_is_not():
    def sparse(self, history):
        return {"enter_long": np.where(history.candles.time // 86400 % 2, 1, np.nan)}

    assert "The column 'enter_long' of mine was NaN or infinite on 3 of the 6 bars of AAA/USDT" in notes(analyze=sparse)
    assert "column" not in notes(lookback=38, analyze=lambda self, history: history.candles.frame().rolling(38).mean())


def test_what_is_left_of_a_freqtrade_class_is_named_unless_the_class_uses_it():
    left = notes(stoploss=-0.1, minimal_roi={}, timeframe="5m")
    assert "freqtrade's stoploss, minimal_roi, which" in left and "timeframe 5m, and ran on 1d bars" in left
    assert "freqtrade" not in notes(stoploss=0, propose=lambda self, view: self.stoploss or None)


def test_entries_before_the_default_stop_exists_get_a_remedy():
    assert "set sizing.stop_pct" in notes(targets=lambda self, views: {SYMBOL: Target(0.1)})


def test_freqtrades_timerange_and_keys_are_refused_by_name():
    with pytest.raises(UserError, match="is a range"):
        run(start="20210205-20210208")
    with pytest.raises(UserError, match=r"use risk\.max_positions"):
        run({"max_open_trades": 3})


def test_a_column_that_never_has_a_value_is_named():
    (note,) = run(analyze=lambda self, history: history.candles.frame().assign(slow=np.nan)).summary["warnings"]
    assert "on every bar its column 'slow' was NaN" in note


@pytest.mark.parametrize(("first_close", "held_pct"), [(1.5, 50), (8.87, 0)])
def test_buy_and_hold_gains_nothing_from_the_starting_price_of_a_new_coin(first_close, held_pct):
    new = pd.DataFrame(dict.fromkeys(FLAT, first_close), pd.date_range("2021-02-20", periods=5))
    new.loc[new.index[0], ["open", "low"]] = 1
    result = backtest(CONFIG, {SYMBOL: pd.concat([FLAT * 1e-6, new])})
    assert result.summary["benchmark"]["return_pct"] == pytest.approx(held_pct)


def test_a_folder_of_longer_bars_suggests_their_timeframe(tmp_path):
    write_candles(tmp_path, "BTC/USDT", synthetic_candles("BTC/USDT", "1d", day(0), day(5), 1))
    with pytest.raises(UserError, match='or set timeframe = "1d"'):
        backtest({"universe": {}}, tmp_path)


def test_steps_for_a_symbol_that_the_desk_lacks_are_named():
    said = notes({"steps": {"AAB/USDT": {"tick": 1}, SYMBOL: {"tick": 1}}})
    assert "\nAAB/USDT: [steps] has no effect" in f"\n{said}"
