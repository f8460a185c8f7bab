import asyncio
from dataclasses import replace

import numpy as np
import pytest

from steadyhand.config import build_settings, load_settings
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import Funding
from steadyhand.research.lookahead import lookahead
from steadyhand.settings.presets import PRESETS
from tests.support.backtests import EXAMPLES, FIRST, day, own_desk, run_backtest, synthetic_market

DESKS = {name: build_settings({"preset": name}) for name in PRESETS}
DESKS["example"] = load_settings(EXAMPLES / "pullback.toml")
CUT = day(60)


def audits(settings, samples):
    found = asyncio.run(lookahead(settings, synthetic_market(settings), FIRST, day(120), samples))
    return {audit.agent: audit for audit in found}


def kinds(folder, body):
    return sorted(finding.kind for finding in audits(own_desk(folder, body), 10)["mine"].findings)


def with_column(expression):
    return f"""
        higher = {{"1d": 10}}

        def analyze(self, history):
            close, daily = history.candles.frame().close, history.higher["1d"]
            return {{"x": {expression}}}
    """


def fivefold_after_the_cut(settings, market):
    """Ten times the price would be a jump, at which a history ends."""
    series = {}
    for symbol, bars in market.series.items():
        factor = np.where(bars.time >= CUT.timestamp(), 5, 1)
        series[symbol] = replace(
            bars, **{name: getattr(bars, name) * factor for name in ("open", "high", "low", "close", "volume")}
        )
    rates = {s: Funding(f.time, f.rate * np.where(f.time > CUT.timestamp(), 5, 1)) for s, f in market.rates.items()}
    return RecordedMarket(settings, series, rates)


def decisions(run):
    """The orders decided up to the cut, that instant included: its bar's open is not known to them."""
    proposals = (intent.proposal for intent in run.journal.intents.values())
    return [(p.time, str(p), p.order.price) for p in proposals if p.time < CUT or (p.time == CUT and not p.reduces)]


@pytest.mark.slow
@pytest.mark.parametrize("desk", DESKS)
def test_every_agent_of_every_preset_passes(desk):
    found = audits(DESKS[desk], 4)
    assert {agent: audit.findings for agent, audit in found.items() if audit.findings} == {}
    assert all(audit.bars for audit in found.values())


@pytest.mark.slow
@pytest.mark.parametrize("desk", DESKS)
def test_multiplying_later_prices_by_five_changes_no_earlier_decision(desk):
    settings = DESKS[desk]
    market = synthetic_market(settings)
    plain, changed = (
        run_backtest(settings, m, end=day(63)) for m in (market, fivefold_after_the_cut(settings, market))
    )
    assert decisions(plain) == decisions(changed) != []
    assert [p for p in plain.journal.equity if p.time <= CUT] == [p for p in changed.journal.equity if p.time <= CUT]


def test_the_same_experiment_catches_a_strategy_that_peeks(tmp_path):
    settings = own_desk(
        tmp_path,
        """
        def analyze(self, history):
            return {"cheap": history.candles.close < history.candles.close.max() / 3}

        def propose(self, view):
            return self.signal(view, int(view.reading["cheap"]), "it will be dearer")
        """,
    )
    market = synthetic_market(settings)
    plain, changed = (
        run_backtest(settings, m, end=day(63)) for m in (market, fivefold_after_the_cut(settings, market))
    )
    assert decisions(plain) != decisions(changed)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("close.rolling(30).mean()", []),
        ("history.align(daily.close_time, daily.close)", []),
        ("close.shift(-1)", ["peeks"]),
        ("close.rolling(5, center=True, min_periods=1).mean()", ["peeks"]),
        ("history.align(daily.time, daily.close)", ["peeks"]),
        ("close.shift(-1) / close > close.pct_change().nlargest(2).min() + 1 - 1e-9", ["peeks"]),
        ("close / close.mean()", ["history", "peeks"]),
        ("close.ewm(span=50).mean()", ["history"]),
        ("close.rolling(31).mean()", ["history"]),
        ("close.cummax()", ["history"]),
        ("history.align(daily.close_time, daily.frame().close.rolling(11).mean())", ["history"]),
        ("close['nothing']", ["error"]),
    ],
)
def test_a_fault_is_found_and_named(tmp_path, expression, expected):
    assert kinds(tmp_path, with_column(expression)) == expected


@pytest.mark.parametrize(
    "body",
    [
        "def analyze(self, history):\n    self.bars = history.candles\n    return super().analyze(history)",
        "seen = 0.0\ndef propose(self, view):\n    self.seen += 1",
        "last = {}\ndef propose(self, view):\n    self.last[view.symbol] = view.close",
    ],
)
def test_state_kept_on_the_strategy_is_found(tmp_path, body):
    assert kinds(tmp_path, body) == ["state"]


def test_an_error_names_the_users_line(tmp_path):
    (finding,) = audits(own_desk(tmp_path, "def propose(self, view):\n    view.reading['rsi']"), 2)["mine"].findings
    assert finding.message == "it raised KeyError: 'rsi' (mine.py, line 15)"
