import json
from datetime import UTC, datetime

import ccxt.async_support as ccxt
import numpy as np
import pytest
from typer.testing import CliRunner

from console.commands.data import app
from steadyhand.errors import Unavailable, UserError
from steadyhand.market.folder import read_candles, read_funding, write_candles
from steadyhand.market.merge import bar_values
from steadyhand.market.synthetic import synthetic_candles, synthetic_funding
from tests.support.public_exchange import PublicExchange

START, END = datetime(2023, 1, 1, tzinfo=UTC), datetime(2023, 5, 1, tzinfo=UTC)
BARS = synthetic_candles("BTC/USDT", "1h", START, END, 1)[np.r_[0:100, 105:2_880]]
RATES = synthetic_funding("BTC/USDT", START, END, 1)


@pytest.fixture(autouse=True)
def in_an_empty_folder_without_rate_limits(tmp_path, monkeypatch):
    async def at_once(*_):
        pass

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ccxt.Exchange, "throttle", at_once)


@pytest.fixture
def exchange():
    with PublicExchange({"BTC/USDT": BARS}, funding={"BTC/USDT": RATES}, prices={"XRP/BTC": 1}) as server:
        yield server


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def download(exchange, *arguments, start="2023-01-01", end="2023-05-01"):
    span = ("--start", start, "--end", end)
    return run("download", "--symbol", "BTC/USDT", "--base-url", exchange.url, "--json", *span, *arguments)


def test_a_download_pages_candles_and_funding_and_a_rerun_adds_nothing(exchange, tmp_path):
    assert [each["added"] for each in json.loads(download(exchange, "--funding").stdout)] == [2_875, 360]
    assert (bar_values(read_candles(tmp_path / "data", "BTC/USDT", "1h")) == bar_values(BARS)).all()
    assert read_funding(tmp_path / "data", "BTC/USDT").rate.tolist() == RATES.rate[:-1].tolist()
    assert [each["added"] for each in json.loads(download(exchange, "--funding").stdout)] == [0, 0]


def test_a_broken_download_keeps_what_arrived_and_resumes_after_it(exchange, tmp_path):
    exchange.candles["BTC/USDT"] = bars = BARS[100:]
    third_page = int(bars.time[2_000]) * 1000
    exchange.outage = lambda path, query: (502, "") if int(query.get("startTime", 0)) >= third_page else None
    with pytest.raises(Unavailable, match="same command goes on"):
        download(exchange, start="2023-01-05T09:00")
    assert len(read_candles(tmp_path / "data", "BTC/USDT", "1h")) == 2_000
    exchange.outage, exchange.requests = None, []
    download(exchange, start="2023-01-05T09:00")
    assert [int(query["startTime"]) for path, query in exchange.requests if "klines" in path] == [third_page]
    assert read_candles(tmp_path / "data", "BTC/USDT", "1h").time.tolist() == bars.time.tolist()


def test_a_download_fills_before_between_and_after_what_the_folder_has(exchange, tmp_path):
    write_candles(tmp_path / "data", "BTC/USDT", BARS[np.r_[50:300, 310:1_500, 2_700:2_800]])
    download(exchange)
    assert read_candles(tmp_path / "data", "BTC/USDT", "1h").time.tolist() == BARS.time.tolist()


def test_a_download_says_that_kraken_serves_only_720_bars(exchange):
    result = download(exchange, "--exchange", "kraken", "--timeframe", "2h", "--funding")
    assert [each["total"] for each in json.loads(result.stdout)] == [720, 0]
    for remark in ("serves only its last 720 bars", "has no 2h bars", "has no funding rates"):
        assert remark in result.stderr


def test_the_config_supplies_the_exchange_and_the_symbols(exchange, tmp_path):
    config = f'symbols = ["BTC/USDT"]\n[exchange]\nid = "binanceusdm"\nbase_url = "{exchange.url}"\n'
    (tmp_path / "desk.toml").write_text(config)
    result = run("download", "--config", "desk.toml", "--base-url", exchange.url, "--start", "2023-04-30T00:00")
    assert "24 1h bars" in result.stdout
    assert "4 funding rates" in result.stdout
    assert all(path.startswith("/fapi") for path, _ in exchange.requests)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--symbol", "ETH/USDT"], "no market ETH/USDT"),
        (["--symbol", "BTCUSDT"], "BASE/QUOTE"),
        (["--exchange", "binanse"], "Did you mean binance"),
        (["--start", "yesterday"], "not a date"),
        (["--start", "2023-06-01"], "not before --end"),
    ],
)
def test_a_mistaken_download_writes_nothing(exchange, tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        download(exchange, *arguments)
    assert not list(tmp_path.iterdir())


def test_an_imported_file_is_listed_with_its_span_and_gaps(tmp_path):
    days = (f"0{day}/02/2024;5,5;7;4;6;1" for day in (1, 2, 3, 6))
    (tmp_path / "mine.csv").write_text("\n".join(["Date;Open;High;Low;Close;Volume", *days]))
    result = run("import", "mine.csv", "--symbol", "btc/eur", "--out", "d", "--date-order", "dmy", "--json")
    assert json.loads(result.stdout)["file"] == "d/BTC_EUR-1d.csv.gz"
    (listed,) = json.loads(run("list", "--data", "d", "--json").stdout)
    assert (listed["rows"], listed["first"], listed["last"]) == (4, "2024-02-01T00:00:00Z", "2024-02-06T00:00:00Z")
    assert listed["gaps"] == [{"start": "2024-02-04T00:00:00Z", "end": "2024-02-06T00:00:00Z", "missing": 2}]
    assert run("list", "d").stdout == run("list", "--out", "d").stdout
    assert "gap  2024-02-04 00:00" in run("list", "d").stdout


def test_a_broken_file_does_not_hide_the_rest_of_the_list(tmp_path):
    write_candles(tmp_path, "BTC/USDT", BARS)
    (tmp_path / "ADA_USDT-1h.csv").write_text("nonsense")
    result = CliRunner().invoke(app, ["list", "."])
    assert "2,875" in result.stdout
    assert isinstance(result.exception, UserError)
    assert "ADA_USDT-1h.csv" in str(result.exception)
