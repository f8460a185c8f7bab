"""What the commands that need no desk say about a strategy that exits or hangs."""

import json

import pytest

from steadyhand.market.folder import write_candles
from steadyhand.market.synthetic import synthetic_candles
from tests.support.backtests import day, write_strategy
from tests.support.public_exchange import PublicExchange
from tests.support.rig import BTC, candles_until_now, toml

EXITS = "def propose(self, view):\n    raise SystemExit(0)"
HANGS = "def propose(self, view):\n    while True: pass"


def configure(folder, body, **keys):
    keys = write_strategy(folder, body) | {"symbols": [BTC]} | keys
    (folder / "steadyhand.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()))


@pytest.mark.parametrize(("command", "code"), [("backtest", 0), ("research lookahead", 1)])
def test_an_exit_is_named_below_the_result(steadyhand, tmp_path, command, code):
    write_candles(tmp_path, BTC, synthetic_candles(BTC, "4h", day(-60), day(2), 1))
    configure(tmp_path, EXITS)
    out, _ = steadyhand(command, "--data", tmp_path, "--start", "2023-01-01", code=code)
    assert "SystemExit: 0 (mine.py, line 15)" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "error"),
    [
        (EXITS, "SystemExit: 0 (mine.py, line 15)"),
        (HANGS, "no answer within 3 s (mine.py, line 15)"),
        ("def propose(self, view):\n    __import__('os')._exit(7)", "its process exited with status 7"),
    ],
    ids=["exit", "hang", "hard exit"],
)
def test_advise_names_the_failure_and_gives_the_other_strategys_order(steadyhand, tmp_path, body, error):
    with PublicExchange({BTC: candles_until_now(BTC, "4h")}) as exchange:
        strategies = ["mine:Mine", "tests.support.strategies:AlwaysLong"]
        keys = {"exchange": {"base_url": exchange.url}, "health": {"agent_timeout_seconds": 3}, "name": "never-opened"}
        configure(tmp_path, body, strategies=strategies, **keys)
        record = json.loads(steadyhand("advise", BTC, "--json").out)
    assert record["log"]["results"]["mine"]["error"] == error
    assert [verdict["denials"] for verdict in record["outputs"]["risk"]["verdicts"]] == [[]]


@pytest.mark.slow
@pytest.mark.parametrize("body", ["raise SystemExit(0)", "def __init__(self, *arguments):\n    while True: pass"])
def test_advise_refuses_a_strategy_that_does_not_load(steadyhand, tmp_path, body):
    with PublicExchange() as exchange:
        health = {"agent_timeout_seconds": 1, "cycle_deadline_seconds": 6}
        configure(tmp_path, body, exchange={"base_url": exchange.url}, health=health)
        assert "cannot load the strategy mine:Mine: " in steadyhand("advise", BTC, code=2).err
