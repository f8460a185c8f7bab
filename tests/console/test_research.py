"""`backtest` and `research`, as a user runs them."""

import json
import shutil

import pytest

from steadyhand.market.folder import write_candles
from steadyhand.market.synthetic import synthetic_candles
from tests.support.backtests import EXAMPLES, day, write_strategy
from tests.support.council import word_counts
from tests.support.models import ModelServer, decision, trading
from tests.support.rig import toml

SPAN = ("--start", "2023-01-01", "--end", "2023-03-01")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("candles")
    for symbol in ("BTC/USDT", "ETH/USDT", "XRP/USDT"):
        write_candles(folder, symbol, synthetic_candles(symbol, "4h", day(-120), day(90), 1))
    return folder


@pytest.fixture
def command(steadyhand, data):
    return lambda words, *arguments, code=0: steadyhand(words, "--data", data, *SPAN, *arguments, code=code)


def own_config(folder, body):
    write_strategy(folder, body)
    (folder / "steadyhand.toml").write_text('strategies = ["mine:Mine"]\nsymbols = ["BTC/USDT"]\n')


def test_a_backtest_prints_every_figure_beside_buy_and_hold_and_writes_its_report(command, tmp_path):
    out, err = command("backtest", "--report", "out/report.html")
    for label in (
        *("Buy and hold", "Return", "CAGR", "Sharpe", "Sortino", "Calmar", "Max drawdown", "Its length", "Win rate"),
        *("Profit factor", "Average win to loss", "Time in the market", "Turnover", "Fees", "resets"),
        *("Symbol", "Strategy", "Year", "Assumptions"),
    ):
        assert label in out
    assert "354 of 354" in err
    assert "the stop comes first" in (tmp_path / "out/report.html").read_text()


def test_json_is_one_value_with_decimals_as_strings(command):
    result = json.loads(command("backtest", "--json").out)
    assert (result["desk"], result["cycles"], result["failed_cycles"]) == ("main", 354, 0)
    assert {"trend", "risk", "executor"} <= set(result["agents"])
    assert {"return_pct", "max_drawdown_pct", "sharpe"} <= result["benchmark"].keys() & result.keys()
    assert all(isinstance(result["fills"][0][key], str) for key in ("time", "side", "quantity", "price", "fee"))
    assert float(result["pnl"]) / 100 == pytest.approx(result["return_pct"])


def test_vetoes_are_counted_by_reason(command, tmp_path):
    (tmp_path / "steadyhand.toml").write_text("[risk]\ntrading_days = []\n")
    assert list(json.loads(command("backtest", "--json").out)["vetoes"]) == ["outside_hours"]


def test_what_a_strategy_prints_or_raises_stays_out_of_the_json(command, tmp_path):
    own_config(tmp_path, "print('loaded')\ndef propose(self, view):\n    print('asked')\n    1 / 0")
    out, err = command("backtest", "--json")
    assert json.loads(out)["errors"] == {"mine": "ZeroDivisionError: division by zero (mine.py, line 17)"}
    assert "asked" in err and "ERROR: The agent mine failed" in err


def test_the_example_goes_from_backtest_through_lookahead_to_walk_forward(command, tmp_path):
    shutil.copy(EXAMPLES / "pullback.py", tmp_path)
    shutil.copy(EXAMPLES / "pullback.toml", tmp_path / "steadyhand.toml")
    assert json.loads(command("backtest", "--json").out)["trades"] > 0
    assert command("research lookahead --samples 2").out.count("no fault found") == 4
    search = "research walk-forward --train-days 30 --test-days 30 --candidates 2 --jobs 1"
    assert "[parameters.pullback]\nbuy_rsi = " in command(search).out
    assert json.loads(command(search, "--json").out)["start"] == "2023-01-31T00:00:00Z"


def test_lookahead_exits_1_on_a_finding(command, tmp_path):
    own_config(tmp_path, "def analyze(self, history):\n    return {'next': history.candles.frame().close.shift(-1)}")
    assert "mine peeks at later bars" in command("research lookahead --samples 2", code=1).out
    assert json.loads(command("research lookahead --samples 2 --json", code=1).out)["passed"] is False


def test_compare_gives_each_desk_the_figures_of_its_own_backtest(command):
    free, usual = json.loads(command("research compare --fee-pct 0,0.1 --jobs 1 --json").out)
    assert (free["name"], float(free["fees"])) == ("main, fee 0%", 0)
    assert usual["pnl"] == json.loads(command("backtest", "--json").out)["pnl"]


def test_compare_sets_presets_and_configs_side_by_side(command, tmp_path):
    (tmp_path / "one.toml").write_text('symbols = ["BTC/USDT"]')
    (tmp_path / "two.toml").write_text('symbols = ["BTC/USDT", "ETH/USDT"]')
    rows = command("research compare --config one.toml --config two.toml --jobs 1").out.splitlines()[3:7]
    assert [row.split("  ")[0] for row in rows] == ["one.toml", "two.toml", "buy and hold BTC", "buy and hold BTC, ETH"]
    names = [desk["name"] for desk in json.loads(command("research compare --preset trend,swarm --jobs 1 --json").out)]
    assert names == ["trend", "swarm"]


def test_compare_says_what_the_models_leave_of_a_profit(command, tmp_path, monkeypatch):
    monkeypatch.setattr("steadyhand.council.factory.embed", word_counts)
    (tmp_path / "free.toml").write_text('symbols = ["BTC/USDT"]')
    with ModelServer(trading(lambda market: decision(market["close"], "HOLD"))) as server:
        models = toml([server.table("openai", output_usd_per_million=50, input_usd_per_million=0)])
        keys = f'preset = "council"\nsymbols = ["BTC/USDT"]\ncouncil.analyst = false\nmodels = {models}'
        (tmp_path / "paid.toml").write_text(keys)
        out, err = command(
            "research compare --config free.toml --config paid.toml --jobs 1", "--end", "2023-01-01T08:00"
        )
    # Three traders on two bars, and each reply has 200 tokens.
    assert "About 6 calls" in err
    assert [line for line in out.splitlines() if "models' cost" in line] == [
        "paid.toml: a profit of 0.00 USDT is -0.06 after the models' cost."
    ]


@pytest.mark.parametrize(
    ("words", "arguments", "message"),
    [
        ("backtest", ("--start", "01/02/2023"), "is not a date"),
        ("backtest", ("--start", "2023-03-01"), "must be before the end"),
        ("backtest", ("--end", "2031-01-01"), "outside the data"),
        ("backtest", ("--data", "nowhere"), "nowhere"),
        ("backtest", ("--config", "none.toml"), "cannot read the config"),
        ("backtest", ("--preset", "trends"), "did you mean trend"),
        ("backtest", ("--preset", "thirds"), "XRP/BTC"),
        ("backtest", ("--report", "."), "not an HTML file"),
        ("research walk-forward", (), "smaller --train-days"),
        ("research walk-forward", ("--test-days", "0"), "1 to test on"),
        ("research walk-forward", ("--candidates", "99999999"), "from 2 to 2,000"),
        ("research compare", (), "give several"),
        ("research compare", ("--fee-pct", "0.1,cheap"), "costs.fee_pct"),
    ],
)
def test_a_mistake_gets_one_message_and_exit_2(command, words, arguments, message):
    out, err = command(words, *arguments, code=2)
    assert (out, len(err.splitlines())) == ("", 1)
    assert message in err
