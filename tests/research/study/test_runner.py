"""A trial is a plain backtest, whatever its process has run before."""

from random import Random

import pytest

from steadyhand.config import build_settings
from steadyhand.cycle.roster import assemble
from steadyhand.research import shared_columns
from steadyhand.research.search import Goal
from steadyhand.research.study.runner import TrialRunner
from steadyhand.research.study.search_keys import space_of
from steadyhand.strategies.technical import Technical
from tests.support.backtests import FIRST, day, own_desk, synthetic_market
from tests.support.searches import BREAKOUT, DESK

pytestmark = pytest.mark.slow

SPAN = (FIRST, day(60))


def runner_of(settings, *search, goal=None, function=None):
    space = space_of(settings, assemble(settings).strategies, search)
    return space, TrialRunner(settings, synthetic_market(settings), space, goal or Goal(), function=function)


def assert_trials_are_plain_backtests(space, runner, count):
    for number, point in zip(range(count), space.random_points(Random(1)), strict=False):
        values = space.values_at(point)
        trial, plain = runner.trial(number, values, *SPAN), runner.backtest(values, *SPAN).summary
        assert (trial.return_pct, trial.sharpe, trial.trades) == (plain.return_pct, plain.sharpe, plain.trades)


@pytest.mark.parametrize("preset", ["trend", "arbitrated"])
def test_a_presets_trials_equal_its_backtests(preset):
    settings = build_settings({"preset": preset, "symbols": ["BTC/USDT"]})
    assert_trials_are_plain_backtests(*runner_of(settings, *settings.strategies, "sizing.stop_atr=1:6"), 3)


@pytest.mark.parametrize(
    "bars",
    [
        "self.values.get('bars')",
        "dict(self.values)['bars']",
        "{**self.values}['bars']",
        "(self.values | {})['bars']",
        "self.values.copy()['bars']",
        "next(iter(self.values.values()))",
        "self.bars",
        "self.later()",
    ],
)
def test_a_parameter_changes_the_columns_however_it_is_read(tmp_path, bars):
    body = BREAKOUT.replace('self.values["bars"]', bars)
    if bars in ("self.bars", "self.later()"):
        kept = "self.bars = bars" if bars == "self.bars" else "self.later = lambda: bars"
        body += f"def __init__(self, *given):\n    super().__init__(*given)\n    bars = self.values['bars']\n    {kept}"
    assert_trials_are_plain_backtests(*runner_of(own_desk(tmp_path, body, **DESK), "mine.bars=2,9"), 2)


def whole_analyses(monkeypatch, kind):
    """Counts the calls of `analyze` on a whole history, as opposed to one lookback."""
    calls, analyze = [], kind.analyze

    def counted(self, history):
        if history.candles.time[-1] > day(50).timestamp():
            calls.append(self.name)
        return analyze(self, history)

    monkeypatch.setattr(kind, "analyze", counted)
    return calls


def test_columns_are_computed_once_for_each_value_of_the_parameters_that_they_read(tmp_path, monkeypatch):
    settings = own_desk(tmp_path, BREAKOUT, **DESK | {"context": ["technical"]})
    own, technical = (whole_analyses(monkeypatch, kind) for kind in (type(assemble(settings).strategies[0]), Technical))
    space, runner = runner_of(settings, "mine.bars=2,9", "mine.margin=0,0.01", "sizing.stop_pct=2,9")
    results = {runner.trial(0, space.values_at(point), *SPAN).return_pct for point in space.random_points(Random(0))}
    assert (len(results), len(own), len(technical)) == (8, 2, 1)


def test_columns_beyond_the_limit_are_dropped_but_not_the_latest_trials(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_columns, "_MOST_BYTES", 0)
    settings = own_desk(tmp_path, BREAKOUT, **DESK)
    own, (space, runner) = whole_analyses(monkeypatch, type(assemble(settings).strategies[0])), runner_of(settings)
    for bars in (0, 0, 1, 0):
        runner.trial(0, space.values_at((bars, 0)), *SPAN)
    assert len(own) == 3


def test_an_edit_of_the_strategys_file_does_not_reach_a_search_under_way(tmp_path):
    space, runner = runner_of(own_desk(tmp_path, BREAKOUT, **DESK))
    before = runner.trial(0, space.own, *SPAN)
    (tmp_path / "mine.py").write_text("broken(")
    assert runner.trial(0, space.own, *SPAN) == before


@pytest.mark.parametrize(
    ("goal", "function", "state", "problem"),
    [
        (Goal(min_trades=100), None, "rejected", "too few closed trades, under 100"),
        (Goal(max_drawdown_pct=0.5), None, "rejected", "drawdown is over 0.5%"),
        (Goal(), lambda result: result.nothing, "failed", "the objective failed: AttributeError"),
        (Goal(), lambda result: float("nan"), "failed", "returned nan"),
        (Goal(), lambda result: None, "failed", "returned None"),
    ],
)
def test_a_trial_that_cannot_win_says_why(tmp_path, goal, function, state, problem):
    space, runner = runner_of(own_desk(tmp_path, BREAKOUT, **DESK), goal=goal, function=function)
    trial = runner.trial(0, space.own, *SPAN)
    assert (trial.state, trial.score) == (state, None)
    assert problem in trial.problem
