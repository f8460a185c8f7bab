"""Tags, jumps and a universe in the summary, the tables, the report and the look-ahead check."""

import asyncio
import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from console.views.summary import show_summary
from steadyhand import Strategy, Target, backtest
from steadyhand.config import build_settings, load_settings
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import Recording
from steadyhand.market.synthetic import synthetic_candles
from steadyhand.research.lookahead import lookahead
from steadyhand.research.tables import tables
from tests.support.backtests import EXAMPLES, FIRST, day, write_strategy

HOSTILE = "[red]<img src=x>"
PLAIN = {"context": [], "sizing": {"stop_pct": 5}, "timeframe": "1d"}
UNIVERSE = PLAIN | {"universe": {"top": 5, "volume_days": 3, "min_age_days": 3}}


class Tagged(Strategy):
    name, lookback = "tagged", 2

    def analyze(self, history):
        return {"close": history.candles.close}

    def propose(self, view):
        if not view.position:
            tag = HOSTILE if view.time.day % 2 else ""
            return self.signal(view, 1, "always in", stop=0.98 * view.close, tag=tag)
        return self.signal(view, 0, "long enough", tag="two days") if view.position.bars_held >= 2 else None


class First(Strategy):
    name, lookback, analyze = "first", 2, Tagged.analyze

    def targets(self, views):
        return {min(symbol for symbol in views if views[symbol].in_universe): Target(0.05)}


def daily(closes, volume=1e6, first=FIRST):
    close = pd.Series(closes, pd.date_range(first, periods=len(closes)), float)
    opens = close.shift().fillna(close)
    bars = {"open": opens, "high": np.maximum(opens, close), "low": np.minimum(opens, close), "close": close}
    return pd.DataFrame(bars | {"volume": volume})


@pytest.fixture(scope="module")
def coins():
    random = np.random.default_rng(0)
    return {
        f"C{n:02}X/USDT": daily(np.exp(random.normal(0, 0.03, 200).cumsum()), 1e6 * random.lognormal(0, 2, 200))
        for n in range(60)
    }


def test_results_are_broken_down_by_tag_and_a_tag_stays_text(tmp_path, capsys):
    frame = synthetic_candles("BTC/USDT", "1d", FIRST, day(120), 1).frame()
    result = backtest(PLAIN | {"symbols": ["BTC/USDT"]}, {"BTC/USDT": frame}, strategies=[Tagged])
    trades = result.trades
    exits = trades.exit_tag.where(trades.exit_tag != "", trades.exit_reason)
    assert set(exits) == {"two days", "stop"} and set(result.fills.tag) == {HOSTILE, "", "two days"}
    for key, groups in (("by_entry_tag", trades.entry_tag), ("by_exit_tag", exits)):
        shares = {share["name"]: share for share in result.summary[key]}
        assert {name: share["trades"] for name, share in shares.items()} == groups.value_counts().to_dict()
        assert {n: float(s["pnl"]) for n, s in shares.items()} == pytest.approx(dict(trades.pnl.groupby(groups).sum()))

    show_summary(result._summary, False)
    printed, page = capsys.readouterr().out, result.report(tmp_path / "report.html").read_text()
    assert all(text in printed for text in ("Entry tag", "Exit tag", HOSTILE, "(no tag)", "two days"))
    assert HOSTILE not in page and page.count(html.escape(HOSTILE)) == 1 + sum(trades.entry_tag == HOSTILE)


def test_holding_gains_nothing_from_a_redenomination():
    frame = pd.concat([daily([1, 1, 1.5, 2]), daily([2000, 2500, 3000], first=day(8))])
    summary = backtest(PLAIN | {"symbols": ["OLD/USDT"]}, {"OLD/USDT": frame}, strategies=[]).summary
    assert summary["benchmark"]["return_pct"] == summary["by_symbol"][0]["hold_return_pct"] == pytest.approx(200)


def test_a_universe_is_benchmarked_by_its_members_and_shown(coins, tmp_path):
    result = backtest(UNIVERSE, coins, day(10), strategies=[First])
    changes, value = result.summary["universe"], 10_000
    opens = pd.DataFrame({symbol: pd.concat([f.open, f.close.tail(1).shift(freq="D")]) for symbol, f in coins.items()})
    for change, until in zip(changes, [*(c["time"] for c in changes[1:]), result.summary["end"]], strict=True):
        value *= (opens.loc[until] / opens.loc[change["time"]])[change["members"]].mean()
    assert len(changes) > 20 and result.equity.buy_and_hold.iloc[-1] == pytest.approx(value)

    chosen = {symbol for change in changes for symbol in change["members"]}
    assert {share["name"] for share in result.summary["by_symbol"]} == chosen < coins.keys()
    by_symbol = next(table for table in tables(result._summary) if table.header[0] == "Symbol")
    assert len(by_symbol.rows) == 25 < len(chosen)
    assert sum(float(row[1]) for row in by_symbol.rows) == pytest.approx(float(result.summary["pnl"]), abs=0.2)

    page = result.report(tmp_path / "report.html").read_text()
    assert set(re.findall(r"<span>(\w+/USDT)</span><div><i ", page)) == chosen
    assert set(re.findall(r'<button value="(\w+/USDT)"', page)) == set(result.fills.symbol)


def test_a_universe_that_chooses_nothing_has_a_report(coins, tmp_path):
    result = backtest(PLAIN | {"universe": {"min_age_days": 500}}, coins, end=day(20), strategies=[First])
    assert result.summary["benchmark"]["return_pct"] == 0 and result.summary["by_symbol"] == []
    assert "No trade was closed" in result.report(tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("shift", "kinds"), [(1, []), (-1, ["peeks"])])
def test_lookahead_follows_a_universe_through_a_late_listing_and_a_jump(tmp_path, shift, kinds):
    body = f"""
        lookback = 3
        def analyze(self, history):
            return {{"change": history.candles.frame().close.diff({shift})}}
        def propose(self, view):
            return self.signal(view, int(view.reading["change"] > 0), "the swing")
    """
    settings = build_settings(UNIVERSE | write_strategy(tmp_path, body))
    bars = synthetic_candles("BTC/USDT", "1d", FIRST, day(60), 1)
    factor = np.where(np.arange(60) < 30, 1, 1000)
    jumping = replace(bars, **{name: getattr(bars, name) * factor for name in ("open", "high", "low", "close")})
    market = RecordedMarket(settings, {"OLD/USDT": jumping, "NEW/USDT": bars[20:], "GONE/USDT": bars[:25]}, {})
    *_, mine = asyncio.run(lookahead(settings, market, FIRST, day(60), 10))
    assert [finding.kind for finding in mine.findings] == kinds and mine.bars > 20 and mine.decisions > 10


@pytest.mark.slow
@pytest.mark.parametrize("config", sorted(path.name for path in EXAMPLES.glob("*.toml") if path.stem != "pullback"))
def test_every_example_passes_lookahead(config):
    settings = load_settings(EXAMPLES / config)
    end = day(120 * settings.bar_seconds // 86_400)
    found = asyncio.run(lookahead(settings, Recording(FIRST, end, seed=1).load(settings), FIRST, end, 2))
    assert [finding for result in found for finding in result.findings] == [] and found[-1].decisions
