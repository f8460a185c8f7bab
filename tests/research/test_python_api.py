"""`steadyhand.backtest`, as a script calls it."""

import asyncio
import decimal
import gc
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from steadyhand import Parameter, Strategy, StrategyError, UserError, backtest
from steadyhand.market.folder import write_candles, write_funding
from steadyhand.market.synthetic import synthetic_candles, synthetic_funding
from steadyhand.strategies.trend import Trend
from tests.support.backtests import day, write_strategy

BTC, PERPETUAL = "BTC/USDT", "BTC/USDT:USDT"
CONFIG = {"symbols": [BTC], "context": [], "sizing": {"stop_pct": 5}}
IMPATIENT = CONFIG | {"health": {"agent_timeout_seconds": 0.2, "failures_to_open": 1}}
CANDLES = synthetic_candles(BTC, "4h", day(0), day(20), 1)


class Swing(Strategy):
    name, lookback = "swing", 10
    parameters = {"bars": Parameter(5, 2, 9, 1)}

    def analyze(self, history):
        return {"change": history.candles.frame().close.pct_change(int(self.values["bars"]))}

    def propose(self, view):
        return self.signal(view, int(view.reading["change"] > 0), "the swing")


class Idle(Swing):
    def propose(self, view):
        return None


class Hangs(Swing):
    def propose(self, view):
        while True:
            pass


def swing(data=None, config=CONFIG, kind=Swing, **span):
    return backtest(config, {BTC: CANDLES.frame()} if data is None else data, strategies=[kind], **span)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    write_candles(folder := tmp_path_factory.mktemp("candles"), BTC, CANDLES)
    summary = swing(folder).summary
    assert summary["trades"] > 3
    return summary


def test_the_summary_is_what_the_command_prints_and_the_frames_agree_with_it(steadyhand, tmp_path):
    write_candles(tmp_path, BTC, synthetic_candles(BTC, "4h", day(-200), day(90), 1))
    (tmp_path / "steadyhand.toml").write_text('symbols = ["BTC/USDT"]')
    printed = json.loads(steadyhand("backtest --start 2023-01-01 --json --data", tmp_path).out)
    result = backtest(tmp_path / "steadyhand.toml", str(tmp_path), "2023-01-01")
    assert result.summary == printed
    assert backtest({"symbols": [BTC]}, tmp_path, date(2023, 1, 1), strategies=[Trend]).summary == printed
    assert result.trades.pnl.tolist() == [float(trade["pnl"]) for trade in printed["trade_list"]] != []
    assert result.fills.time.tolist() == [pd.Timestamp(fill["time"]) for fill in printed["fills"]]
    assert result.equity.equity.tolist() == [float(point["equity"]) for point in printed["equity_curve"]]
    assert printed["equity_curve"][-1] == {"time": printed["end"], "equity": printed["equity"]}
    assert result.equity.drawdown_pct.max() == printed["max_drawdown_pct"]
    assert "Steadyhand backtest" in result.report(tmp_path / "out/report.html").read_text()


def test_empty_frames_have_their_columns_and_types():
    idle, busy = swing(kind=Idle), swing()
    for name in ("trades", "fills"):
        assert getattr(idle, name).empty and getattr(idle, name).dtypes.equals(getattr(busy, name).dtypes)


def unix(frame, unit):
    return frame.reset_index(drop=True).assign(timestamp=frame.index.as_unit(unit).asi8)


SHAPES = {
    "naive": lambda f: f.tz_localize(None),
    "in another zone": lambda f: f.tz_convert("America/New_York"),
    "freqtrade's": lambda f: f.reset_index().assign(close_1d=1.0, date_1d=f.index[0], enter_tag="x"),
    "capitals": lambda f: f.reset_index().rename(columns=str.title).assign(**{"Adj Close": 1.0}),
    "yfinance's": lambda f: pd.concat({"BTC-USD": f.rename(columns=str.title)}, axis=1).swaplevel(axis=1),
    "one of a panel": lambda f: pd.concat({BTC: f}, names=["symbol"]),
    "seconds": lambda f: unix(f, "s"),
    "an index of milliseconds": lambda f: unix(f, "ms").set_index("timestamp"),
    "nanoseconds": lambda f: unix(f, "ns"),
    "text": lambda f: f.reset_index().astype(str),
    "date and time apart": lambda f: f.reset_index(drop=True).assign(date=f.index.date, time=f.index.time),
    "periods": lambda f: f.tz_localize(None).to_period("4h"),
    "newest first, with a repeat": lambda f: pd.concat([f, f.tail(1)])[::-1],
    "nullable": lambda f: f.astype("Float64"),
    "empty rows before its listing": lambda f: f.reindex(pd.date_range(day(-5), f.index[-1], freq="4h")),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_frame_gives_the_result_of_its_file_and_is_not_changed(shape, expected):
    frame = SHAPES[shape](CANDLES.frame())
    before = frame.copy(deep=True)
    assert swing({BTC: frame}).summary == expected
    pd.testing.assert_frame_equal(frame, before)


def test_finer_bars_are_resampled():
    hourly = synthetic_candles(BTC, "1h", day(0), day(20), 1)
    assert swing({BTC: hourly.frame()}).summary == swing({BTC: hourly.resample("4h").frame()}).summary


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: f.drop(columns="low"), "needs a column named low"),
        (lambda f: f.reset_index(drop=True), "has no times"),
        (lambda f: f.iloc[:0], "holds no bars"),
        (lambda f: f.close, "must be a pandas DataFrame, not Series"),
        (lambda f: f.assign(close=f.close.mask(f.index == day(1))), r"iloc\[6\]: a price or the volume is not a num"),
        (lambda f: f.assign(high=f.low / 2), "the high is below the low"),
        (lambda f: f.assign(open="n/a"), "column open that is not a number"),
        (lambda f: f.iloc[::6], "mostly 1d apart, and the desk's timeframe is 4h"),
        (lambda f: f.shift(freq="1h"), "no 4h bar opens at this time in UTC"),
        (lambda f: pd.concat([f, f.tail(1) * 2]), "two different bars"),
        (lambda f: f.set_axis(f.index.strftime("%d/%m/%Y %H:%M")), "is not a time like"),
        (lambda f: f.set_axis(f.index.where(f.index != day(1))), "the time is missing"),
        (lambda f: f.rename_axis("close_time"), "the time at which each bar opens"),
        (lambda f: f.assign(Close=1.0), "more than one column named close"),
    ],
)
def test_a_bad_frame_is_refused_with_its_symbol_and_the_cause(spoil, cause):
    with pytest.raises(UserError, match=f"BTC/USDT.*{cause}"):
        swing({BTC: spoil(CANDLES.frame())})


def test_funding_is_an_entry_of_its_own(tmp_path):
    config, rates = CONFIG | {"symbols": [PERPETUAL]}, synthetic_funding(BTC, day(0), day(20), 1)
    write_candles(tmp_path, BTC, CANDLES)
    write_funding(tmp_path, BTC, rates)
    paid, series = swing(tmp_path, config).summary, pd.Series(rates.rate, pd.to_datetime(rates.time, unit="s"))
    assert float(paid["funding"])
    freqtrades = pd.DataFrame({"date": series.index, "open": rates.rate, "high": 0, "low": 0, "close": 0, "volume": 0})
    for given in (series, series.to_frame("fundingRate"), freqtrades):
        assert swing({PERPETUAL: CANDLES.frame(), f"{PERPETUAL}-funding": given}, config).summary == paid
    assert "no funding rates" in " ".join(swing(config=config).summary["warnings"])
    with pytest.raises(UserError, match="one row for each payment"):
        swing({BTC: CANDLES.frame().assign(funding_rate=0.0001)}, config)


@pytest.mark.parametrize(
    "start",
    [
        *("2023-01-05", date(2023, 1, 5), datetime.fromisoformat("2023-01-05"), np.datetime64("2023-01-05")),
        *(pd.Timestamp("2023-01-05"), pd.Timestamp("2023-01-05 09:00", tz="Asia/Tokyo")),
    ],
)
def test_a_start_is_read_in_utc(start):
    assert swing(start=start, kind=Idle).summary["start"] == "2023-01-05T00:00:00Z"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": "trned"}, "did you mean trend"),
        ({"config": "missing.toml"}, "cannot read the config missing.toml"),
        ({"config": None}, "config must be"),
        ({"config": CONFIG | {"risk": {"leverge": 2}}}, "did you mean leverage"),
        ({"config": "trend"}, "no DataFrame for ETH/USDT"),
        ({"data": "nowhere"}, "nowhere does not exist"),
        ({"data": CANDLES.frame()}, "DataFrames by symbol"),
        ({"data": {"BTCUSDT": CANDLES.frame()}}, "Write it as BASE/QUOTE"),
        ({"start": "last week"}, "is not a date"),
        ({"start": pd.NaT}, "is not a date"),
        ({"end": 2023}, "end must be a date"),
        ({"start": "2030-01-01"}, "outside the data"),
        ({"strategies": [Swing("4h")]}, "the class Swing, not an instance"),
        ({"strategies": [dict]}, "class dict is not a subclass"),
        ({"strategies": [len]}, "takes a list of Strategy classes"),
        ({"strategies": [Swing, Idle]}, "the name 'swing' is taken"),
    ],
)
def test_a_mistake_is_a_user_error_that_names_it(arguments, message):
    with pytest.raises(UserError, match=message):
        backtest(**{"config": CONFIG, "data": {BTC: CANDLES.frame()}, "strategies": [Swing]} | arguments)


def test_a_class_that_is_defined_again_is_the_one_that_runs(expected):
    def define(bars):
        class Again(Swing):
            parameters = {"bars": Parameter(bars, 2, 9, 1)}

        return Again

    short = swing(kind=define(2)).summary
    assert swing(kind=define(5)).summary == expected != short
    assert swing(config=CONFIG | {"parameters": {"swing": {"bars": np.int64(2)}}}).summary == short


def test_a_strategy_that_raises_is_an_error_that_keeps_the_result():
    class Fails(Swing):
        def propose(self, view):
            return view.reading["rsi"] if view.time == day(10) else super().propose(view)

    with pytest.raises(StrategyError, match=r"swing failed.*KeyError: 'rsi' \(test_python_api.py, line") as caught:
        swing(kind=Fails)
    assert len(caught.value.result.trades) > 3


def in_a_loop(work):
    async def cell():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        try:
            return work()
        finally:
            await asyncio.sleep(0)
            assert (asyncio.get_running_loop(), asyncio.current_task()) == (loop, task)

    return asyncio.run(cell())


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("call", [in_a_loop, in_a_thread])
def test_it_runs_and_ends_a_hang_in_a_running_loop_and_in_a_thread(call, expected):
    assert call(swing).summary == expected
    with pytest.raises(StrategyError, match=r"no answer within 0.2 s \(test_python_api.py, line"):
        call(lambda: swing(config=IMPATIENT, kind=Hangs))


@pytest.mark.parametrize("call", [in_a_loop, lambda work: work()])
def test_one_ctrl_c_ends_it(call):
    asked = []

    class Interrupted(Swing):
        def propose(self, view):
            asked.append(view.time)
            os.kill(os.getpid(), signal.SIGINT)

    def interrupted():
        with pytest.raises(KeyboardInterrupt):
            swing(kind=Interrupted)

    call(interrupted)
    assert len(asked) == 1


def test_it_prints_nothing_and_leaves_nothing_behind(tmp_path, capfd, caplog, expected):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGALRM)]
        own = [name for name in sys.modules if name == "side_of_mine" or name.startswith("steadyhand_strategy_")]
        return list(sys.path), own, gc.get_threshold(), handlers, threading.active_count(), sorted(tmp_path.glob("*.*"))

    body = "def propose(self, view):\n    from side_of_mine import SIDE\n    return self.signal(view, SIDE, 'always')"
    config, fills = CONFIG | write_strategy(tmp_path, body), []
    caplog.set_level(logging.INFO)
    for side in ("1", "1 - 1"):
        (tmp_path / "side_of_mine.py").write_text(f"SIDE = {side}")
        before = state()
        fills.append(len(backtest(config, {BTC: CANDLES.frame()}).fills))
        assert state() == before
    assert fills[0] > fills[1] == 0
    with ThreadPoolExecutor(3) as pool:
        assert all(result.summary == expected for result in pool.map(lambda _: swing(), range(3)))
    assert state() == before
    assert capfd.readouterr() == ("", "") and not caplog.records


def test_the_callers_decimal_precision_changes_no_fill(expected):
    with decimal.localcontext(prec=4):
        assert swing().summary == expected


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, steadyhand; assert 'backtest' in dir(steadyhand) and 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
