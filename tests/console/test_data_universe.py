import json
import time
from datetime import UTC, datetime

import ccxt.async_support as ccxt
import pytest
from typer.testing import CliRunner

from console.commands.data import app
from steadyhand.errors import Unavailable, UserError
from steadyhand.market import download as downloading
from steadyhand.market.folder import list_series, read_candles
from steadyhand.market.merge import bar_values
from steadyhand.market.synthetic import synthetic_candles
from steadyhand.model.candles import Candles
from tests.support.public_exchange import PublicExchange

BARS = synthetic_candles("BTC/USDT", "1d", datetime(2023, 1, 1, tzinfo=UTC), datetime(2023, 3, 1, tzinfo=UTC), 1)
OTHERS = ("ETH/BTC", "USDC/USDT", "EUR/USDT", "BTCUP/USDT")
CANDLES = {"BTC/USDT": BARS, "JUP/USDT": BARS[30:], "SRM/USDT": BARS[:20], "OLD/USDT": BARS[:0]}


class WithDelistings(PublicExchange):
    """Like Binance, it keeps a delisted pair in its list of markets and serves its candles."""

    delisted = ("SRMUSDT", "OLDUSDT")

    def _answer(self, path, query):
        status, body = super()._answer(path, query)
        for row in body["symbols"] if path.endswith("exchangeInfo") else ():
            if row["symbol"] in self.delisted:
                row["status"] = "SETTLING" if path.startswith("/fapi") else "BREAK"
        return status, body


@pytest.fixture(autouse=True)
def in_an_empty_folder_without_waits(tmp_path, monkeypatch):
    async def at_once(*_):
        pass

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ccxt.Exchange, "throttle", at_once)
    monkeypatch.setattr(downloading, "RETRY_SECONDS", (0, 0))


@pytest.fixture
def exchange():
    with WithDelistings(CANDLES | dict.fromkeys(OTHERS, BARS)) as server:
        yield server


def download(exchange, *arguments):
    span = ["--start", "2023-01-01", "--end", "2023-03-01"]
    return CliRunner().invoke(app, ["download", "--base-url", exchange.url, *span, *arguments])


def daily(exchange, *arguments):
    return download(exchange, "--universe", "usdt", "--timeframe", "1d", *arguments)


def held(tmp_path):
    return [series.symbol for series in list_series(tmp_path / "data")]


def asked_for(exchange):
    return [query["symbol"] for path, query in exchange.requests if "klines" in path]


@pytest.mark.parametrize("venue", ["binance", "binanceusdm"])
def test_a_universe_has_every_coin_of_the_quote_with_the_delisted_ones(exchange, tmp_path, venue):
    result = daily(exchange, "--exchange", venue)
    assert result.exit_code == 0, result.exception
    assert held(tmp_path) == ["BTC/USDT", "JUP/USDT", "SRM/USDT"]
    for symbol in held(tmp_path):
        assert (bar_values(read_candles(tmp_path / "data", symbol, "1d")) == bar_values(CANDLES[symbol])).all()
    assert "3 pairs have bars in the folder, and 1 have none in that span. 1 of the 3 no longer trade" in result.stderr
    assert "survivors" not in result.stderr


@pytest.mark.parametrize("venue", ["binance", "kraken"])
def test_an_exchange_without_delisted_pairs_is_said_to_give_survivors_only(exchange, venue):
    exchange.delisted = ()
    assert "survivors only" in daily(exchange, "--exchange", venue).stderr
    assert sum(path.endswith(("exchangeInfo", "AssetPairs")) for path, _ in exchange.requests) <= 2


def test_a_pair_that_fails_costs_no_other_and_a_rerun_fetches_it(exchange, tmp_path):
    exchange.outage = lambda _, query: (502, "") if query.get("symbol") == "JUPUSDT" else None
    result = daily(exchange, "--json")
    assert isinstance(result.exception, Unavailable)
    assert str(result.exception).startswith("1 pair failed. The same command fetches what is missing.\nJUP/USDT: ")
    assert [each["symbol"] for each in json.loads(result.stdout) if each["added"]] == ["BTC/USDT", "SRM/USDT"]
    exchange.outage, exchange.requests = None, []
    result = daily(exchange, "--json")
    assert [each["symbol"] for each in json.loads(result.stdout) if each["added"]] == ["JUP/USDT"]
    assert "BTCUSDT" not in asked_for(exchange)


def test_a_rate_limit_is_waited_out(exchange, tmp_path):
    until = []

    def limit(path, _):
        if "klines" in path:
            until.append(until[0] if until else time.monotonic() + 0.9)
            return (429, {"code": -1003, "msg": "Too many requests."}) if time.monotonic() < until[0] else None
        return None

    exchange.outage = limit
    assert daily(exchange).exit_code == 0
    assert len(held(tmp_path)) == 3


def test_an_exchange_that_fails_for_every_pair_ends_the_download_early(exchange):
    exchange.candles = {f"C{number}/USDT": BARS for number in range(30)}
    exchange.outage = lambda path, _: (502, "") if "klines" in path else None
    assert "10 pairs failed, so 20 more were not tried" in str(daily(exchange).exception)


@pytest.mark.parametrize(("quote", "message"), [("USTD", "no pairs of coins in USTD"), ("../x", "not a currency")])
def test_a_quote_that_the_exchange_lacks_is_refused(exchange, tmp_path, quote, message):
    error = download(exchange, "--universe", quote).exception
    assert isinstance(error, UserError)
    assert message in str(error)
    assert not list(tmp_path.iterdir())


def test_a_config_supplies_its_universe_its_timeframe_and_its_strategies_references(exchange, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from steadyhand import Strategy\n"
        "class Mine(Strategy):\n"
        "    name, references = 'mine', ('ETH/BTC', 'BTC/USDT')\n"
        "    def analyze(self, history): return {}\n"
        "    def propose(self, view): return None\n"
    )
    config = 'strategies = ["mine:Mine"]\ntimeframe = "1d"\n[universe]\nexclude = ["JUP"]'
    (tmp_path / "steadyhand.toml").write_text(config)
    fetched = [(each["symbol"], each["total"]) for each in json.loads(download(exchange, "--json").stdout)]
    assert fetched == [("ETH/BTC", 59), ("BTC/USDT", 59), ("OLD/USDT", 0), ("SRM/USDT", 20)]


def test_a_strategy_that_does_not_load_stops_no_download(exchange, tmp_path):
    (tmp_path / "steadyhand.toml").write_text('strategies = ["unwritten:Mine"]\nsymbols = ["BTC/USDT"]')
    assert "references are not fetched" in download(exchange, "--timeframe", "1d").stderr
    assert held(tmp_path) == ["BTC/USDT"]


def test_each_command_names_a_jump(exchange, tmp_path):
    rows = [(at, price, price, price, price, 1) for at, price in zip(BARS.time[[0, 1, 6]], (2, 2, 2000), strict=True)]
    exchange.candles["SUN/USDT"] = Candles.from_rows("1d", rows)
    sentence = "SUN/USDT jumps from 2 to 2000 at 2023-01-07T00:00:00Z, after a pause of 4 days"
    assert sentence in download(exchange, "--symbol", "SUN/USDT", "--timeframe", "1d").stderr
    assert sentence in CliRunner().invoke(app, ["list"]).stdout
    again = ["import", "data/SUN_USDT-1d.csv.gz", "--symbol", "SUN/USDT", "--out", "other", "--json"]
    assert json.loads(CliRunner().invoke(app, again).stdout)["jumps"][0].startswith(sentence)
