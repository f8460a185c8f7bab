"""A home that release 0.1.0's own commands made, with a live desk in mid-trade, is upgraded as the manual says."""

import csv
import json
import os
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.docs.terminals import Terminals
from tests.exchanges.binance import BinanceSpot
from tests.release.record import HOMES
from tests.release.test_stored_homes import assert_holds
from tests.support.old_versions import FIRST_RELEASE, checked_out

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CONFIG = """
mode = "live"
symbols = ["BTC/USDT", "ETH/USDT", "SOL/USDT"]
capital = {{ USDT = 10000 }}
strategies = []
timeframe = "1d"
guard_seconds = 2
risk = {{ entry_interval_minutes = 0 }}
exchange = {{ id = "binance", base_url = "{url}" }}
"""
RUN = "steadyhand run --live --no-dashboard"
LISTINGS = ("steadyhand export fills --json", "steadyhand export trades --json", "steadyhand data list data --json")


@pytest.fixture
def binance():
    with BinanceSpot() as binance:
        binance.engine.fee_rate, binance.engine.fee_in = Decimal("0.001"), "quote"
        yield binance


@pytest.fixture
def terminals(tmp_path, own_home, binance):
    shutil.copytree(HOMES / "0.1.0" / "data", (folder := tmp_path / "desk") / "data")
    (folder / "steadyhand.toml").write_text(CONFIG.format(url=binance.url))
    environment = os.environ | {
        "STEADYHAND_HOME": str(own_home),
        "STEADYHAND_EXCHANGE_KEY": binance.key,
        "STEADYHAND_EXCHANGE_SECRET": binance.secret,
        "PYTHONPATH": str(checked_out(FIRST_RELEASE, tmp_path)),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    terminals = Terminals(folder, environment)
    yield terminals
    terminals.close()


def stops(binance):
    return {stop.market.name: stop.trigger for stop in binance.engine.stops()}


def test_its_desk_orders_records_and_backup_go_on_with_everything_new(terminals, binance):
    engine, enter = binance.engine, terminals.enter
    terminals.leave_running(RUN)
    enter("steadyhand order buy BTC/USDT --notional 1000 --stop 47500")
    enter("steadyhand order buy SOL/USDT --notional 500 --stop 95")
    engine.move("SOLUSDT", 101)
    enter("steadyhand order close SOL/USDT")
    enter("steadyhand backup old.zip")
    # Ctrl-C leaves the order's workflow running.
    enter("steadyhand order buy ETH/USDT --notional 1000 --stop 1900 --limit 1990 >/dev/null 2>&1 & echo $! >pid")
    terminals.wait_until(lambda: len(engine.resting) == 2)
    enter("kill $(cat pid)")
    before = [json.loads(enter(line)) for line in LISTINGS]
    assert [len(each) for each in before[:2]] == [3, 1]
    terminals.interrupt()
    enter("steadyhand down")

    terminals.environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    terminals.leave_running(RUN)
    assert_holds([json.loads(enter(line)) for line in LISTINGS], before)
    engine.move("ETHUSDT", 1989)
    terminals.wait_until(lambda: stops(binance) == {"BTCUSDT": 47_500, "ETHUSDT": 1900})
    enter("steadyhand order move-stop BTC/USDT 48000")
    assert stops(binance) == {"BTCUSDT": 48_000, "ETHUSDT": 1900}
    enter("steadyhand capital add 5000")
    enter("steadyhand flatten")
    terminals.interrupt()

    enter("steadyhand restore old.zip --replace")
    terminals.leave_running(RUN)
    terminals.repeat_until("steadyhand trades", "BTC/USDT.*recovered")
    terminals.wait_until(lambda: len(json.loads(enter(LISTINGS[0]))) == len(engine.trades))
    profit = engine.balances["USDT"] - 100_000
    assert sum(Decimal(trade["pnl"]) for trade in json.loads(enter(LISTINGS[1]))) == profit
    years = {fill["time"][:4] for fill in json.loads(enter(LISTINGS[0]))}
    tables = [enter(f"steadyhand export tax --year {year} 2>/dev/null") for year in years]
    assert sum(Decimal(row["gain"]) for table in tables for row in csv.DictReader(table.splitlines())) == profit
    enter("steadyhand retire")

    assert [order.market.base for order in engine.orders if order.side == "buy"] == ["BTC", "SOL", "ETH"]
    assert not engine.resting
