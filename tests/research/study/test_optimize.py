"""`steadyhand.optimize` and `research optimize`, with real processes."""

import json
import signal
import subprocess
import sys
import time
import tomllib
from dataclasses import replace

import psutil
import pytest

import steadyhand as library
from steadyhand import Parameter, Strategy, UserError
from steadyhand.home import home
from steadyhand.market.folder import read_candles, write_candles
from tests.support.backtests import day
from tests.support.rig import overlay, toml
from tests.support.searches import BREAKOUT, START, study_desk

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYHAND_HOME", str(tmp_path / "home"))


def optimize(config, data, trials=6, **options):
    return library.optimize(config, data, trials, **{"start": START, "holdout_days": 30, "jobs": 1} | options)


def command(folder, config, data, *options):
    (path := folder / "desk.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in config.items()))
    return ["--config", str(path), "--data", str(data), "--start", START, "--holdout-days", "30", *options]


def test_the_command_and_the_function_give_one_study_on_any_number_of_processes(tmp_path, steadyhand):
    config, data = study_desk(tmp_path, BREAKOUT.replace("    close =", "    print('noise')\n    close ="))
    search = ("--search", "mine", "--search", "sizing.stop_pct=4:12:2")
    printed = steadyhand(
        "research optimize", *command(tmp_path, config, data, *search, "--trials=30", "--jobs=2", "--json")
    )
    study = optimize(config, data, 30, search={"mine": None, "sizing.stop_pct": (4, 12, 2)}, fresh=True)

    assert json.loads(printed.out) == study.summary
    assert "Trials: 30 of 30" in printed.err
    assert study.summary["trials"][0]["parameters"] == {"mine": {"bars": 5, "margin": 0}, "sizing": {"stop_pct": 10}}
    assert study.best["score"] == study.trials.score.max() == study.summary["searched"]["sharpe"]
    assert study.trials["mine.bars"].dtype == "int64"
    assert not study.trials.duplicated(["mine.bars", "mine.margin", "sizing.stop_pct"]).any()

    pasted = overlay(config, tomllib.loads(study.summary["toml"]))
    holdout = library.backtest(pasted, data, day(70)).summary
    assert study.summary["holdout"] == {key: holdout[key] for key in study.summary["holdout"]}
    assert library.backtest(pasted, data, START, day(70)).summary["sharpe"] == study.best["score"]

    shown = steadyhand("research optimize", *command(tmp_path, config, data, *search, "--trials=30", "--jobs=1"))
    assert "has 30 finished trials" in shown.err
    assert study.summary["verdict"] in shown.out
    assert shown.out.strip().endswith(study.summary["toml"])


def test_no_trial_sees_the_holdout(tmp_path):
    config, data = study_desk(tmp_path)
    before, bars = optimize(config, data), read_candles(data, "BTC/USDT", "1d")
    opens, closes = (1.03 ** (times > day(70).timestamp()).cumsum() for times in (bars.time, bars.close_time))
    moved = {"open": bars.open * opens, "low": bars.low * opens, "high": bars.high * closes}
    write_candles(data, "BTC/USDT", replace(bars, close=bars.close * closes, **moved))
    after = optimize(config, data)
    assert after.summary["trials"] == before.summary["trials"]
    assert after.summary["holdout"]["return_pct"] != before.summary["holdout"]["return_pct"]


def test_a_trial_that_raises_hangs_or_kills_its_process_costs_only_itself(tmp_path):
    faults = "    bars = self.values['bars']\n    assert bars != 3\n    while bars == 4: pass\n"
    faults += "    if bars == 6: __import__('os').kill(__import__('os').getpid(), 9)\n    change ="
    health = {"agent_timeout_seconds": 2, "failures_to_open": 1}
    config, data = study_desk(tmp_path, BREAKOUT.replace("    change =", faults), health=health)
    study = optimize(config, data, 20, search=["mine.bars=3:7"], jobs=2)

    problems = study.trials.set_index("mine.bars").problem.dropna()
    assert sorted(problems.index) == [3, 4, 6]
    for bars, cause in {3: "AssertionError", 4: "no answer within 2 s", 6: "process died"}.items():
        assert cause in problems[bars]
    assert study.best["parameters"]["mine"]["bars"] in (5, 7)
    assert "The grid has only 5 sets" in study.summary["warnings"][0]
    assert "3 of the 5 trials could not win" in study.summary["warnings"][1]


def test_a_class_and_an_objective_from_a_notebook_are_searched_and_a_change_to_them_starts_anew(tmp_path):
    config, data = study_desk(tmp_path)

    def study(sign):
        class Sided(Strategy):
            name, lookback = "sided", 5
            parameters = {"side": Parameter("with", choices=("with", "against")), "idle": Parameter(1, 1, 3, 1)}

            def analyze(self, history):
                return {"change": history.candles.close - history.candles.open}

            def propose(self, view):
                rises = (view.reading["change"] > 0) == (self.values["side"] == "with")
                return self.signal(view, 1 if rises else -1, "a move", expected_return=0.01)

        return optimize(config, data, strategies=Sided, objective=lambda result: sign * result.trades.pnl.sum())

    most, least = study(1), study(-1)
    assert list(most.trials.score) == list(-least.trials.score)
    assert {each.best["parameters"]["sided"]["side"] for each in (most, least)} == {"with", "against"}
    assert "sided.idle changed no result" in repr(most)
    assert "different winners" not in repr(most)
    assert "2 different winners have now been run on this holdout" in repr(least)


def test_an_edit_of_a_module_that_the_objective_imports_starts_the_study_anew(tmp_path):
    config, data = study_desk(tmp_path)
    (tmp_path / "goal.py").write_text("import weights\ndef fills(result): return weights.EACH * len(result.fills)")
    scores = []
    for weight in ("1", "100"):
        (tmp_path / "weights.py").write_text(f"EACH = {weight}")
        scores.append(optimize(config, data, 2, objective="goal:fills").best["score"])
    assert scores[1] == 100 * scores[0] > 0


def test_a_winner_that_a_plain_backtest_does_not_repeat_is_flagged(tmp_path):
    reads = f"self.values['margin'] + float(open({str(tmp_path / 'bias')!r}).read())"
    config, data = study_desk(tmp_path, BREAKOUT.replace('self.values["margin"]', reads))
    for bias, is_flagged in (("0", False), ("0.05", True)):
        (tmp_path / "bias").write_text(bias)
        assert ("do not trust this study" in repr(optimize(config, data, 2))) == is_flagged


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_study_leaves_no_process_and_resumes_to_the_same_result(tmp_path, stop):
    gate, noted = tmp_path / "gate", tmp_path / "noted"
    waits = f"""
def __init__(self, *given):
    super().__init__(*given)
    import os, time
    if self.values["bars"] != 5:
        open({str(noted)!r}, "a").write("x")
        while os.path.exists({str(gate)!r}) and os.path.getsize({str(noted)!r}) > 28:
            time.sleep(0.01)
"""
    config, data = study_desk(tmp_path, BREAKOUT + waits)
    whole = optimize(config, data, 40).summary
    noted.write_text("")
    gate.touch()
    options = command(tmp_path, config, data, "--trials=40", "--jobs=2", "--json")
    line = [sys.executable, "-m", "console", "research", "optimize", *options]
    with subprocess.Popen([*line, "--fresh"], stderr=subprocess.PIPE, text=True) as first:
        while noted.stat().st_size < 30:
            assert first.poll() is None, first.stderr.read()
            time.sleep(0.05)
        children = psutil.Process(first.pid).children()
        first.send_signal(stop)
        said = first.stderr.read()
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 20)[1])
    assert "Traceback" not in said
    assert ("goes on from there" in said) == (stop == signal.SIGINT)
    (journal,) = (home() / "studies").glob("*.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])
    gate.unlink()
    noted.write_text("")

    second = subprocess.run(line, capture_output=True, text=True, check=True)
    assert json.loads(second.stdout) == whole
    assert noted.stat().st_size < 20


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once_and_resumes_when_it_is_run_again(tmp_path):
    config, data = study_desk(tmp_path)
    call = f"steadyhand.optimize({config}, {str(data)!r}, 4, strategies=[Mine], jobs=2)"
    (script := tmp_path / "script.py").write_text(
        f"{(tmp_path / 'mine.py').read_text()}\nimport steadyhand\nprint({call})"
    )
    first, second = (subprocess.run([sys.executable, script], capture_output=True, text=True, check=True) for _ in "12")
    assert first.stdout == second.stdout
    assert first.stdout.count("The best of 4 trials") == 1
    assert "4/4" in first.stderr
    assert len(list((home() / "studies").glob("*.jsonl"))) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trials": 0}, "number of trials"),
        ({"trials": 10**9}, "from 1 to 50,000"),
        ({"holdout_days": 99}, "leaves fewer than 2 to search"),
        ({"holdout_days": 10**30}, "leaves fewer than 2 to search"),
        ({"holdout_days": -1}, "0 or more"),
        ({"objective": "sharp"}, "did you mean sharpe"),
        ({"objective": "missing.py:f"}, "cannot load the objective missing.py:f: there is no file"),
        ({"objective": "mine:f"}, "mine has no function 'f'"),
        ({"objective": 3}, "a name or a function"),
        ({"max_drawdown_pct": 0.2}, "in percent"),
        ({"jobs": -1}, "jobs must be"),
        ({"seed": "x"}, "seed"),
        ({"search": 5}, "search must be"),
        ({"search": {"mine.bars": 5}}, "needs a range"),
        ({"min_trades": 500, "trials": 2}, "none of the 2 trials can win. The reasons: 2 × it has too few"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, options, cause):
    with pytest.raises(UserError, match=cause):
        optimize(*study_desk(tmp_path), **options)


def test_a_desk_with_models_is_refused_before_it_spends(tmp_path):
    models = [{"protocol": "openai", "model": "local", "base_url": "http://127.0.0.1:9/v1"}]
    with pytest.raises(UserError, match="each trial would pay"):
        optimize({"preset": "council", "models": models}, tmp_path, search=["sizing.stop_pct=2:5"])
