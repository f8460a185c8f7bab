"""A backtest that skips bars, against one with a whole round of the guard and a cycle on each."""

import asyncio
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from steadyhand.config import amend, build_settings, load_settings
from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import checked_span
from steadyhand.research import backtest, long_drawdown, valuation
from steadyhand.research.caveats import assumptions
from steadyhand.research.lookahead import lookahead
from steadyhand.strategies.momentum import Momentum
from tests.support.backtests import EXAMPLES, FIRST, day, own_desk, run_backtest, synthetic_market

CROSSING = """
    decides_on = ("side", "half")

    def analyze(self, history):
        close = history.candles.frame().close
        gap = close / close.rolling(20).mean() - 1
        return {"side": 1.0 * (gap > 0.01) - (gap < -0.01), "half": gap.abs() > 0.03, "gap": gap}

    def propose(self, view):
        side, exposure = int(view.reading["side"]), 0.5 if view.reading["half"] else 1
        if not side or (view.position and (view.position.direction, view.position.exposure) == (side, exposure)):
            return None
        minutes = 2400 if view.time.day % 2 else None
        target = view.close * (1 + side * 0.04) if view.time.day % 3 else None
        return self.signal(view, side, "a crossing", exposure=exposure, target=target, time_limit_minutes=minutes)
"""


def story(run):
    """All that a run leaves, less the random ids."""
    ledger = run.ledger
    return {
        "fills": [replace(booking.fill, client_id="") for booking in run.journal.bookings],
        "equity": [(point.time, str(point.equity), point.invested) for point in run.journal.equity],
        "payments": run.journal.payments,
        "events": [(event.time, event.kind) for event in run.journal.events],
        "positions": [replace(position, entry_id="") for position in ledger.positions.values()],
        "state": (ledger.risk, ledger.marks, ledger.cash, ledger.dust),
        "counts": (run.cycles, run.vetoes, run.skips, run.errors, run.without_readings),
    }


def both_ways(settings, market, monkeypatch):
    """Returns the run that skips, the number of cycles that it made, and the run that leaves nothing out."""
    cycles, run_cycle = [], backtest.run_cycle
    with monkeypatch.context() as patch:
        patch.setattr(backtest, "run_cycle", lambda *given: cycles.append(1) or run_cycle(*given))
        skipping = run_backtest(settings, market)
    with monkeypatch.context() as patch:
        patch.setattr(valuation, "only_needs_valuation", lambda _: False)
        whole = asyncio.run(backtest.backtest(settings, market, *checked_span(market, FIRST, None), skips_bars=False))
    return skipping, len(cycles), whole


def random_desk(random, folder):
    def maybe(**choices):
        return {key: random.choice(values) for key, values in choices.items() if random.random() < 0.4}

    strategy, perpetual = random.choice(["momentum", "trend", "mine"]), random.random() < 0.3
    symbols = [f"{coin}/USDT{':USDT' * perpetual}" for coin in ("BTC", "ETH", "SOL")[: random.randint(1, 3)]]
    keys = {
        "symbols": symbols,
        "timeframe": random.choice(["2h", "4h"]),
        "context": random.choice([[], [], ["technical", "regime"]]),
        "sizing": {"stop_pct": random.choice([1, 3, 5])}
        | maybe(stake=[500, 1900], trailing_pct=[1.5, 4], entry_order=["limit"]),
        "risk": {"max_bar_volume_pct": 100}
        | maybe(daily_loss_pct=[0.5, 1], weekly_loss_pct=[1], close_only_drawdown_pct=[1], max_drawdown_pct=[2])
        | maybe(auto_reset_days=[0, 2], max_losses_in_a_row=[0, 2], max_positions=[1]),
        "mandates": {strategy: {"least_confidence": 0} | maybe(daily_loss_pct=[0.5])},
    }
    return (
        own_desk(folder, CROSSING, **keys) if strategy == "mine" else build_settings(keys | {"strategies": [strategy]})
    )


def damaged(random, settings):
    """Gives a market gaps, and perhaps a late listing, a delisting or a redenomination."""
    market, series = synthetic_market(settings, 50), {}
    for number, (symbol, bars) in enumerate(market.series.items()):
        first = int(bars.time.searchsorted(FIRST.timestamp()))
        keep, at = np.ones(len(bars), bool), random.randrange(first + 50, len(bars) - 50)
        for start in random.sample(range(first + 1, len(bars) - 10), 4):
            keep[start : start + random.randint(1, 6)] = False
        factor = np.ones(len(bars))
        match random.choice(["late", "ends", "jumps", "plain"]) if number else "plain":
            case "late":
                keep[: first + 30] = False
            case "ends":
                keep[at:] = False
            case "jumps":
                factor[at:] = 1000
        prices = {name: (getattr(bars, name) * factor)[keep] for name in ("open", "high", "low", "close")}
        series[symbol] = replace(bars, time=bars.time[keep], volume=bars.volume[keep], **prices)
    return RecordedMarket(settings, series, market.rates)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_skipping_bars_changes_no_fill_and_no_point_of_equity(seed, tmp_path, monkeypatch):
    settings = random_desk(random := Random(seed), tmp_path)

    skipping, cycles, whole = both_ways(settings, damaged(random, settings), monkeypatch)

    assert story(skipping) == story(whole)
    assert skipping.journal.bookings and cycles < whole.cycles


@pytest.mark.slow
def test_counting_a_long_drawdowns_entries_unjudged_changes_no_fill_and_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(long_drawdown, "JUDGED_BARS", 5)
    assert sum(unjudged_entries(seed, tmp_path, monkeypatch) > 0 for seed in range(10)) >= 5


def unjudged_entries(seed, tmp_path, monkeypatch):
    limits = {"close_only_drawdown_pct": 0.5, "max_drawdown_pct": 0.6 + seed % 2, "auto_reset_days": 7}
    settings = random_desk(random := Random(seed), tmp_path)
    mandates = {name: {"daily_loss_pct": None} for name in settings.mandates}
    settings = amend(settings, {"risk": limits, "mandates": mandates, "costs": {"fee_pct": 1}})

    skipping, _, whole = both_ways(settings, damaged(random, settings), monkeypatch)

    assert story(skipping) | {"counts": None} == story(whole) | {"counts": None}
    certain = ("drawdown", "halted")
    assert [skipping.vetoes[code] for code in certain] == [whole.vetoes[code] for code in certain]
    assert (skipping.skips, skipping.vetoes - whole.vetoes) == (whole.skips, Counter())
    is_noted = f"{skipping.unjudged_entries} entries late in long drawdowns" in assumptions(skipping)[-1]
    assert (is_noted, whole.unjudged_entries) == (skipping.unjudged_entries > 0, 0)
    return skipping.unjudged_entries


def test_most_bars_of_a_rule_with_few_states_are_skipped(monkeypatch):
    settings = load_settings(EXAMPLES / "peer-momentum.toml")

    skipping, cycles, whole = both_ways(settings, synthetic_market(settings, 30), monkeypatch)

    assert story(skipping) == story(whole)
    assert whole.skips["short_on_spot"] > 100 and cycles < whole.cycles / 5


def test_a_cycle_that_one_symbol_needs_leaves_the_others_out(monkeypatch):
    settings, asked, propose = load_settings(EXAMPLES / "peer-momentum.toml"), Counter(), Momentum.propose
    monkeypatch.setattr(Momentum, "propose", lambda self, view: asked.update([view.time]) or propose(self, view))

    run = run_backtest(settings, synthetic_market(settings, 30))

    entries = [asked[trade.opened] for trade in run.journal.trades]
    assert entries and sum(entries) < 2 * len(entries) and len(settings.symbols) == 3


def test_a_second_backtest_on_one_market_is_valued_as_on_a_fresh_one():
    settings = load_settings(EXAMPLES / "peer-momentum.toml")
    other, used = amend(settings, {"parameters": {"momentum": {"fast": 10}}}), synthetic_market(settings, 30)

    run_backtest(settings, used)

    assert story(run_backtest(other, used)) == story(run_backtest(other, synthetic_market(settings, 30)))


def test_a_pair_in_another_currency_is_valued_alike(monkeypatch):
    keys = {"symbols": ["ETH/BTC", "BTC/USDT"], "capital": {"USDT": 10000, "BTC": 0.2}, "sizing": {"stop_pct": 5}}
    settings = build_settings(keys | {"strategies": ["momentum"], "context": []})

    skipping, cycles, whole = both_ways(settings, synthetic_market(settings, 60), monkeypatch)

    assert story(skipping) == story(whole)
    assert "ETH/BTC" in {trade.symbol for trade in whole.journal.trades} and cycles < whole.cycles


def test_a_failure_on_a_bar_that_could_be_skipped_is_reported(tmp_path, monkeypatch):
    body = CROSSING.replace("        side, exposure", '        1 / (view.reading["side"] + 1)\n        side, exposure')
    settings = own_desk(tmp_path, body)

    skipping, _, whole = both_ways(settings, synthetic_market(settings, 60), monkeypatch)

    assert story(skipping) == story(whole)
    assert "ZeroDivisionError" in skipping.errors["mine"]


def test_a_subclass_may_decide_otherwise_and_so_inherits_no_promise():
    class Stricter(Momentum):
        pass

    assert (Momentum.decides_on, Stricter.decides_on) == (("direction",), None)


@pytest.mark.parametrize(
    ("body", "change", "why"),
    [
        (CROSSING.replace('"half")', '"halve")', 1), {}, "it has no column 'halve'"),
        (CROSSING, {"strategies": ["mine:Mine", "momentum"]}, "arbitration weighs several strategies on every bar"),
        (CROSSING + "\n    warmup = 10", {}, "mine has a remember method"),
    ],
)
def test_a_promise_that_saves_nothing_is_reported(tmp_path, body, change, why):
    settings = amend(own_desk(tmp_path, body), change)

    notes = run_backtest(settings, synthetic_market(settings, 10)).strategy_notes

    assert notes == [f"The decides_on of mine saved no time, since {why}."]


def test_one_name_without_its_comma_is_refused(tmp_path):
    settings = own_desk(tmp_path, 'decides_on = ("close")')

    with pytest.raises(UserError, match="must list the columns that decide"):
        run_backtest(settings, synthetic_market(settings, 10))


@pytest.mark.parametrize(
    ("body", "found"),
    [
        (CROSSING, None),
        (CROSSING.replace('("side", "half")', '("side",)'), "only when every bar is decided"),
        (CROSSING.replace("if not side or", "if not side or view.time.hour < 12 or"), "when every bar is decided"),
    ],
)
def test_the_look_ahead_check_finds_a_false_promise(tmp_path, body, found):
    settings = own_desk(tmp_path, body)

    *_, audit = asyncio.run(lookahead(settings, synthetic_market(settings), FIRST, day(120), 4))

    assert [(finding.kind, found in finding.message) for finding in audit.findings] == [("skips", True)] * bool(found)
