"""Every command of the README and the tutorial, in order, against servers on loopback.

A `toml` or `python` block is the file that its first line names. In a `sh` block, a line `# Ctrl-C` interrupts
`steadyhand run`.
"""

import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from steadyhand.market.synthetic import synthetic_candles
from tests.docs.terminals import Terminals
from tests.exchanges.binance import BinanceSpot
from tests.support.inbox import Inbox
from tests.support.models import ModelServer
from tests.support.public_exchange import PublicExchange
from workers import services

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]

# What each command has to print, by how it begins, once for each time that the pages give it.
PRINTS = {
    "make run": [r"Trades / fills +[1-9]\d* / [1-9]"],
    "steadyhand init": ["Wrote steadyhand.toml"],
    "steadyhand status": [r"main \(paper\): idle", r"main \(paper\): paused"],
    "steadyhand explain": [r"BTC/USDT.*\n +trend "],
    "steadyhand data download": ["XRP/USDT: 3,294 4h bars"],
    "steadyhand data import": ["186 new"],
    "steadyhand backtest": [r"Trades / fills +[1-9].*Wrote report.html"],
    "steadyhand research lookahead": [r"above +\d+ +\d+ +no fault found"],
    "steadyhand research walk-forward": [r"[1-9]\d* trades.*\[parameters.above\]"],
    "steadyhand reconfigure": ["strategies: .*above:Above", "max_position_pct: 20 -> 10"],
    "steadyhand advise": [r"\n4 calls"],
    "steadyhand test-alert": ["delivered"],
    "steadyhand order": ["bought 0.001 .*BTC/USDT.* filled", "closed its position in BTC/USDT.*sold 0.001"],
    "make install": ["pip install"],
    "steadyhand restore": ["Restored main, rehearsal"],
    "steadyhand trades": ["BTC/USDT.*recovered"],
    "steadyhand capital add": ["500 USDT"],
    "steadyhand export tax": [r"sale.*BTC.*,live"],
    "steadyhand retire": ["rehearsal is retired"],
    "steadyhand down": ["Stopped.*main (has no open position|still holds)"],
}


def steps(page):
    """Each file as (name, text), and each line of the shell as (None, line)."""
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        if language == "sh":
            yield from ((None, line) for line in text.replace("\\\n", "").splitlines())
        else:
            yield re.match(r"# (\w+\.(?:toml|py))\n", text)[1], text


def candles(symbol, start, end):
    return synthetic_candles(symbol, "4h", start, end, seed=1)


@pytest.fixture
def clone(tmp_path):
    """It has somewhere to pull from, this environment as its .venv, and a month of Binance's archive."""
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    origin.mkdir()
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, origin)
    commit = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm Release"
    script = f"git init -q && git add . && {commit} && git clone -q . ../clone"
    subprocess.run(script, shell=True, cwd=origin, check=True)
    (clone / ".venv").symlink_to(sys.prefix)

    bars = candles("BTC/USDT", datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 2, 1, tzinfo=UTC))
    rows = zip(bars.time * 1000, bars.open, bars.high, bars.low, bars.close, bars.volume, strict=True)
    with zipfile.ZipFile(clone / "BTCUSDT-4h-2024-01.zip", "w") as archive:
        archive.writestr("BTCUSDT-4h-2024-01.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))
    return clone


@pytest.fixture
def terminals(clone, own_home):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "GIT_"))}
    environment |= {"STEADYHAND_HOME": str(own_home), "PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
    terminals = Terminals(clone, environment)
    yield terminals
    terminals.close()


class Reader:
    """Does as the pages say, with every outside address replaced by a server of the test's."""

    def __init__(self, terminals, home, prices, binance, model, inbox):
        self.terminals, self.home = terminals, home
        self.prices, self.binance, self.model, self.inbox = prices, binance, model, inbox

    def save(self, name, text):
        if name.endswith(".toml"):
            exchange = self.binance if 'mode = "live"' in text else self.prices
            text += "" if "[exchange]\n" in text else "\n[exchange]\n"
            for table, server in (("[exchange]\n", exchange), ("[[models]]\n", self.model)):
                text = text.replace(f"\n{table}", f'\n{table}base_url = "{server.url}"\n')
        (self.terminals.folder / name).write_text(text)

    def follow(self, line, prints):
        terminals, command = self.terminals, self._filled_in(line)
        if line.startswith("# Ctrl-C"):
            terminals.interrupt()
        elif line.startswith(("export ", ". ")):
            terminals.change_environment(command)
        elif line.startswith("steadyhand run"):
            terminals.leave_running(command)
        elif line.startswith(("steadyhand status", "steadyhand explain", "steadyhand trades")):
            terminals.repeat_until(command, prints)
        else:
            terminals.enter(command, prints)

        if line.startswith("steadyhand init"):
            self.save("steadyhand.toml", (terminals.folder / "steadyhand.toml").read_text())
        elif line.startswith("steadyhand order buy"):
            terminals.wait_until(lambda: re.search(r"rehearsal.*BTC/USDT", str(self.inbox.messages)))
        elif line.startswith("kill "):
            terminals.running.wait()
            assert [stop.trigger for stop in self.binance.engine.stops()] == [47_500]

    def _filled_in(self, line):
        if line.startswith("temporal "):
            endpoints = services.up(self.home, print)
            return f"{endpoints.temporal_cli} {line.removeprefix('temporal ')} --address {endpoints.temporal_address}"
        for words, ours in {
            # The environment that runs the tests is not installed into again.
            "make run": "make --old-file .venv/installed run",
            "make install": "make --dry-run --what-if pyproject.toml install",
            "tgram://BOT_TOKEN/CHAT_ID": self.inbox.url,
            "YOUR_KEY": self.binance.key,
            "YOUR_SECRET": self.binance.secret,
            "PRICE": "47500",
            "PID": str(self.terminals.running and self.terminals.running.pid),
        }.items():
            line = line.replace(words, ours)
        assert not re.search(r"(?<!json)://", line), f"this would leave the machine: {line}"
        return line


@pytest.mark.timeout(1200)
def test_every_command_of_the_readme_and_the_tutorial_works(terminals, own_home):
    span = datetime(2022, 7, 1, tzinfo=UTC), datetime.now(UTC) + timedelta(days=1)
    market = {symbol: candles(symbol, *span) for symbol in ("BTC/USDT", "ETH/USDT", "XRP/USDT")}
    awaited = {start: list(patterns) for start, patterns in PRINTS.items()}

    with PublicExchange(market) as prices, BinanceSpot() as binance, ModelServer() as model, Inbox() as inbox:
        reader = Reader(terminals, own_home, prices, binance, model, inbox)
        for file, text in (*steps("README.md"), *steps("docs/tutorial.md")):
            if file:
                reader.save(file, text)
                continue
            began = time.monotonic()
            reader.follow(text, next((awaited[start].pop(0) for start in awaited if text.startswith(start)), ""))
            print(f"{time.monotonic() - began:5.1f} s  {text}")

    assert not any(awaited.values())
    terminals.enter("make --dry-run test", prints="pytest")
    assert {request.role for request in model.requests} >= {"conservative", "neutral", "aggressive"}
    # Through a crash, an upgrade and a restore: one entry, its stop, and one exit.
    assert [(order.side, bool(order.trigger)) for order in binance.engine.orders] == [
        ("buy", False),
        ("sell", True),
        ("sell", False),
    ]
    assert not binance.engine.resting
