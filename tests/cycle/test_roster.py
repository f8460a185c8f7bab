import shutil
import sys

import pytest

from steadyhand.config import build_settings, load_settings
from steadyhand.cycle.roster import assemble
from steadyhand.errors import UserError
from tests.support.backtests import EXAMPLES, day, own_desk, run_backtest, synthetic_market, write_strategy


@pytest.fixture(autouse=True)
def imports_end_with_the_test(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def names(settings):
    return [strategy.name for strategy in assemble(settings).strategies]


def test_an_entry_point_trades_like_the_same_file_beside_the_config(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "pullback.py", tmp_path / "packaged_rules.py")
    (info := tmp_path / "packaged_rules-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: packaged-rules\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[steadyhand.strategies]\npullback = packaged_rules:Pullback\n")
    monkeypatch.syspath_prepend(tmp_path)
    desks = [load_settings(EXAMPLES / "pullback.toml"), build_settings({"strategies": ["pullback"]})]
    runs = [run_backtest(settings, synthetic_market(settings)) for settings in desks]
    beside, installed = ([(trade.strategy, trade.closed, trade.pnl) for trade in run.journal.trades] for run in runs)
    assert beside == installed != []
    assert names(build_settings({"strategies": ["packaged_rules:Pullback"]})) == ["pullback"]


@pytest.mark.parametrize("entry", ["rules.mine:Mine", "rules/mine.py:Mine", "./rules/../rules/mine.py:Mine"])
def test_a_file_is_found_from_the_configs_folder_as_a_module_or_a_path(tmp_path, entry):
    (tmp_path / "rules").mkdir()
    write_strategy(tmp_path / "rules")
    (tmp_path / "desk.toml").write_text(f'strategies = ["{entry}"]')
    assert names(load_settings(tmp_path / "desk.toml")) == ["mine"]


def test_a_file_saved_on_windows_loads_and_can_import_its_neighbour(tmp_path):
    settings = own_desk(tmp_path, "from my_neighbour import lookback  # für später")
    (tmp_path / "my_neighbour.py").write_text("lookback = 77")
    (tmp_path / "mine.py").write_text((tmp_path / "mine.py").read_text(), encoding="utf-8-sig", newline="\r\n")
    assert assemble(settings).strategies[0].lookback == 77


def test_an_edited_file_is_read_again(tmp_path):
    assert [assemble(own_desk(tmp_path, f"lookback = {n}")).strategies[0].lookback for n in (10, 20)] == [10, 20]


def test_a_strategy_gets_its_own_step_and_a_mandate_that_the_config_overrides(tmp_path):
    body = "least_confidence = 0.7\nleast_reward_to_risk = 2"
    roster = assemble(own_desk(tmp_path, body, mandates={"mine": {"least_confidence": 0, "weight": 3}}))
    mandate = roster.settings.mandates["mine"]
    assert (mandate.weight, mandate.least_confidence, mandate.least_reward_to_risk) == (3, 0, 2)
    assert roster.lineup.build(*roster.lineup.strategies, roster.settings).name == "mine"


@pytest.mark.parametrize(
    ("body", "keys", "message"),
    [
        ("", {"strategies": ["trned"]}, "did you mean trend?"),
        ("", {"strategies": ["mine"]}, "module:Class for a file beside the config"),
        ("", {"strategies": ["yours:Mine"]}, "there is no file"),
        ("", {"strategies": [":"]}, "cannot load the strategy"),
        ("", {"strategies": ["mine:Mien"]}, "did you mean Mine?"),
        ("", {"strategies": ["mine:Parameter"]}, "not a subclass"),
        ("", {"strategies": ["mine:Plain"]}, "needs a name"),
        ("", {"strategies": ["mine:Mine"] * 2}, "is taken"),
        ("", {"mandates": {"mien": {}}}, "did you mean mine?"),
        ("", {"parameters": {"mine": {"fast": 1}}}, "no parameter 'fast'"),
        ("name = 'risk'", {}, "is taken"),
        ("def propose(self view): pass", {}, "(mine.py, line 14)"),
        ("import not_installed", {}, "No module named 'not_installed' (mine.py, line 14)"),
        ("raise SystemExit(3)", {}, "SystemExit"),
        ("def __init__(self): pass", {}, "cannot set up"),
        ("propose = Strategy.propose", {}, "needs a method named propose"),
        ("def remember(self, previous, reading): return reading", {}, "only with a warmup"),
        ("parameters = {'fast': 20}", {}, "Parameter(default="),
        ("lookback = 200.0", {}, "must be an int"),
        ("lookback = 10**9", {}, "must be an int"),
        ("higher = ['1d']", {}, 'higher = {"1d": 100}'),
        ("higher = {'1h': 10}", {}, "a multiple of 4h"),
        ("higher = {'1w': 10}", {}, "up to 1d"),
    ],
)
def test_a_mistake_is_named(tmp_path, body, keys, message):
    with pytest.raises(UserError) as refusal:
        assemble(own_desk(tmp_path, body, **keys))
    assert message in str(refusal.value)


def test_a_strategy_remembers_past_its_lookback(tmp_path):
    body = """
        lookback, warmup = 1, 50

        def remember(self, previous, reading):
            return reading | {"bars": previous["bars"] + 1 if previous else 0}

        def propose(self, view):
            return self.signal(view, 1, "it is time") if view.reading["bars"] == 50 + 6 else None
    """
    settings = own_desk(tmp_path, body)
    assert run_backtest(settings, synthetic_market(settings), end=day(2)).journal.bookings[0].fill.time == day(1)
