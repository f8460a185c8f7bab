"""A strategy that fails in a backtest loses what it would lose on a desk, and the run goes on to its end."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from steadyhand.errors import UserError
from steadyhand.research.lookahead import lookahead
from steadyhand.research.search import Search
from steadyhand.research.summary import summarize
from steadyhand.research.walk_forward import walk_forward
from tests.support.backtests import FIRST, day, own_desk, run_backtest, synthetic_market

BARS, BAD_BAR, LOOKBACK, WARMUP = 30, 10, 3, 2
IMPATIENT = {"agent_timeout_seconds": 0.25, "failures_to_open": 2, "cycle_deadline_seconds": 1}
METHODS = ("analyze", "remember", "describe", "propose")
HANG = "while True: pass"
FAULTS = {
    "1 / 0": "ZeroDivisionError: division by zero (mine.py, line ",
    "sys.exit(0)": "SystemExit: 0 (mine.py, line ",
    HANG: "no answer within 0.25 s (mine.py, line ",
}


def failing(method, fault, when=f"bar == {BAD_BAR}"):
    """A strategy that prints the number of each bar on which it proposes, and runs `fault` in `method`."""
    return f"""
        lookback, warmup = {LOOKBACK}, {WARMUP}
        parameters = {{"unused": Parameter(default=0, low=0, high=1, step=1)}}

        def fail(self, method, bar):
            import sys, time
            if method == "{method}" and {when}:
                {fault}

        def analyze(self, history):
            bars = (history.candles.close_time - {FIRST.timestamp()}) // self.bar_seconds
            for bar in bars:
                self.fail("analyze", bar)
            return {{"bar": bars}}

        def remember(self, previous, reading):
            self.fail("remember", reading["bar"])
            return reading

        def describe(self, reading):
            self.fail("describe", reading["bar"])
            return "fine"

        def propose(self, view):
            self.fail("propose", view.reading["bar"])
            print(int(view.reading["bar"]))
    """


def backtest_of(folder, body, **keys):
    settings = own_desk(folder, body, **{"health": IMPATIENT} | keys)
    return run_backtest(settings, synthetic_market(settings, 10), end=day(5))


def silent_bars(capsys):
    return sorted(set(range(BARS)) - set(map(int, capsys.readouterr().out.split())))


@pytest.mark.parametrize("fault", ["1 / 0", "sys.exit(0)"])
@pytest.mark.parametrize(
    ("method", "bars_lost"),
    [("analyze", LOOKBACK + WARMUP), ("remember", 1 + WARMUP), ("describe", 1), ("propose", 1)],
)
def test_a_failure_on_one_bar_lasts_only_while_the_method_is_given_that_bar(tmp_path, capsys, method, bars_lost, fault):
    run = backtest_of(tmp_path, failing(method, fault), health={})
    assert silent_bars(capsys) == list(range(BAD_BAR, BAD_BAR + bars_lost))
    assert (run.cycles, run.failed_cycles, list(run.errors)) == (BARS, 0, ["mine"])
    assert run.errors["mine"].startswith(FAULTS[fault])


def test_a_memory_that_is_not_a_number_is_an_error(tmp_path):
    body = "warmup = 2\ndef remember(self, previous, reading):\n    return reading | {'high': float('nan')}"
    assert "remember must return finite numbers, and 'high' is nan" in backtest_of(tmp_path, body).errors["mine"]


def test_a_hang_on_one_bar_costs_that_bar(tmp_path, capsys):
    run = backtest_of(tmp_path, failing("propose", "time.sleep(60)"))
    assert silent_bars(capsys) == [BAD_BAR]
    assert run.errors["mine"].startswith(FAULTS[HANG])


@pytest.mark.parametrize("method", METHODS)
def test_a_strategy_that_keeps_hanging_is_left_out_and_the_result_says_from_when(tmp_path, method):
    run = backtest_of(tmp_path, failing(method, HANG, when="True"))
    assert run.cycles == BARS
    assert run.errors["mine"].startswith(FAULTS[HANG])
    assert run.errors["mine"].endswith("it was left out after 2023-01-01 04:00, with 2 timeouts")


@pytest.mark.parametrize("then", ["return self.signal(view, 1, 'too late')", "raise ValueError"])
def test_catching_the_timeout_does_not_hide_it(tmp_path, then):
    body = f"def propose(self, view):\n    import time\n    try: time.sleep(60)\n    except: {then}"
    run = backtest_of(tmp_path, body)
    assert run.errors["mine"].startswith(FAULTS[HANG])
    assert not run.journal.intents


def test_the_other_strategies_trade_as_they_would_alone(tmp_path):
    steady = "tests.support.strategies:InAndOut"
    beside = backtest_of(
        tmp_path, failing("propose", "sys.exit(0)", "True"), strategies=["mine:Mine", steady], health={}
    )
    assert beside.journal.trades
    assert beside.journal.equity == backtest_of(tmp_path, "", strategies=[steady], health={}).journal.equity


def test_off_the_main_thread_an_exit_is_still_only_an_error(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(backtest_of, tmp_path, failing("propose", "sys.exit(0)")).result()
    assert run.errors["mine"].startswith("SystemExit")


def test_ctrl_c_in_a_strategy_ends_the_backtest_and_the_callers_alarm_is_put_back(tmp_path):
    handler = signal.getsignal(signal.SIGALRM)
    with pytest.raises(KeyboardInterrupt):
        backtest_of(tmp_path, failing("propose", "raise KeyboardInterrupt"))
    assert signal.getsignal(signal.SIGALRM) is handler


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("body", ["import sys\n{}", "def __init__(self, *arguments):\n    import sys\n    {}"])
def test_a_strategy_that_fails_while_it_is_imported_or_set_up_is_refused(tmp_path, body, fault):
    with pytest.raises(UserError, match=r"cannot (load|set up) the strategy mine") as refusal:
        backtest_of(tmp_path, body.format(fault))
    assert FAULTS[fault] in str(refusal.value)


WRITER = """
from steadyhand.strategies.technical import Technical
needs, warmup, higher = (Technical,), 2, {"1d": 5}

def analyze(self, history):
    closes, frame = history.candles.close.copy(), history.candles.frame()
    IN_ANALYZE
    return {"close": closes}

def remember(self, previous, reading):
    return reading | {"count": previous["count"] + 1 if previous else 0}

def describe(self, reading):
    IN_DESCRIBE
    return "fine"

def propose(self, view):
    direction = int(view.reading["count"] % 3 > 0)
    IN_PROPOSE
    return self.signal(view, direction, "by the count")
"""


def writing(folder, analyze="", describe="", propose=""):
    body = WRITER.replace("IN_ANALYZE", analyze).replace("IN_DESCRIBE", describe).replace("IN_PROPOSE", propose)
    return backtest_of(folder, body, context=["technical"], sizing={}, health={})


@pytest.mark.parametrize(
    "write",
    [
        {"analyze": "history.candles.close[:] *= history.candles.time; history.higher['1d'].low[:] = 0"},
        {"analyze": "frame['close'] /= 1.02; frame.iloc[:, :] = 1.0"},
        {"describe": "reading['count'] = 0"},
        {"propose": "view.reading['count'] = 0; view.others['technical']['atr'] = 1e9"},
    ],
    ids=["arrays", "frame", "reading in describe", "readings in propose"],
)
def test_writing_into_what_it_is_given_changes_no_trade_and_no_benchmark(tmp_path, write):
    clean = summarize(writing(tmp_path))
    written = summarize(writing(tmp_path, **write))
    assert clean.trades and not written.errors
    assert (written.pnl, written.trades, written.benchmark) == (clean.pnl, clean.trades, clean.benchmark)


@pytest.mark.parametrize(
    "write",
    [
        {"analyze": "history.candles.close /= 1.02"},
        {"propose": "if view.position: view.position.quantity *= 2"},
        {"propose": "view.record.wins += 1"},
    ],
    ids=["candles", "position", "record"],
)
def test_assigning_to_a_field_is_an_error_and_changes_no_benchmark(tmp_path, write):
    clean = summarize(writing(tmp_path))
    written = summarize(writing(tmp_path, **write))
    assert "work on a copy" in written.errors["mine"]
    assert written.benchmark == clean.benchmark


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("method", METHODS)
def test_lookahead_reports_a_failure_as_a_finding(tmp_path, method, fault):
    settings = own_desk(tmp_path, failing(method, fault, "True"), health=IMPATIENT)
    *_, mine = asyncio.run(lookahead(settings, synthetic_market(settings, 10), FIRST, day(5), 2))
    (finding,) = mine.findings
    assert finding.kind == "error" and FAULTS[fault] in finding.message


def search(folder, body, jobs=1):
    settings = own_desk(folder, body, health=IMPATIENT)
    return walk_forward(settings, synthetic_market(settings, 10), FIRST, day(4), Search(2, 2), jobs)


def test_a_walk_forward_reports_an_exit_and_runs_to_its_end(tmp_path):
    assert search(tmp_path, failing("propose", "sys.exit(0)")).errors["mine"].startswith("SystemExit")


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_walk_forward_stops_when_the_configs_own_parameters_hang(tmp_path, jobs):
    with pytest.raises(UserError, match="mine hangs with the config's own parameters: no answer within"):
        search(tmp_path, failing("propose", HANG, "True"), jobs)


def test_a_walk_forward_passes_over_a_candidate_that_hangs(tmp_path):
    result = search(tmp_path, failing("propose", HANG, "self.values['unused']"))
    assert result.latest == {"mine": {"unused": 0}}
    assert result.errors["mine"].startswith(FAULTS[HANG])
