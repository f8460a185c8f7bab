import gzip
import io
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pyarrow import feather

from steadyhand.config import load_settings
from steadyhand.errors import Unavailable, UserError
from steadyhand.market import folder, reply_limit, unpacking
from steadyhand.market.exchange import ExchangeMarket
from steadyhand.market.folder import read_candles, read_funding, write_candles
from steadyhand.market.importing import table
from steadyhand.market.importing.importer import import_candles
from steadyhand.market.importing.options import Options
from steadyhand.market.synthetic import synthetic_candles
from steadyhand.settings.exchange import ExchangeSettings

NOW = datetime(2023, 2, 1, tzinfo=UTC)
BARS = synthetic_candles("BTC/USDT", "1h", datetime(2023, 1, 1, tzinfo=UTC), NOW, 1)


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bars.csv", content)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, zipped, bytes])
def test_a_file_that_unpacks_past_the_limit_is_refused_wherever_it_is_read(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(unpacking, "MOST_MEGABYTES", 1)
    for name in ("BTC_USDT-1h.csv.gz", "BTC_USDT-funding.csv.gz"):
        (tmp_path / name).write_bytes(pack(b"0" * 1_000_001))
    for read in (
        lambda: read_candles(tmp_path, "BTC/USDT", "4h"),
        lambda: read_funding(tmp_path, "BTC/USDT"),
        lambda: import_candles(tmp_path / "BTC_USDT-1h.csv.gz", "BTC/USDT", tmp_path / "out", Options(), NOW),
    ):
        with pytest.raises(UserError, match=r"csv.gz holds more than 1 MB when unpacked"):
            read()


@pytest.mark.parametrize("pack", [gzip.compress, zipped, bytes])
def test_a_file_that_is_measured_first_is_then_read_whole(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(unpacking, "_MEASURE_FIRST_BYTES", 10)
    (file := tmp_path / "file").write_bytes(pack(content := b"0123456789" * 100))
    assert unpacking.read_unpacked(file, "") == content


def test_too_many_rows_are_neither_read_nor_written(tmp_path, monkeypatch):
    path = write_candles(tmp_path, "BTC/USDT", BARS)
    feather.write_feather(pa.table({"time": BARS.time}), tmp_path / "bars.feather", compression="zstd")
    for module in (folder, table):
        monkeypatch.setattr(module, "MOST_ROWS", 100)
    for act in (
        lambda: read_candles(tmp_path, "BTC/USDT", "1h"),
        lambda: write_candles(tmp_path, "ETH/USDT", BARS),
        lambda: import_candles(path, "BTC/USDT", tmp_path / "out", Options(), NOW),
        lambda: import_candles(tmp_path / "bars.feather", "BTC/USDT", tmp_path / "out", Options(), NOW),
    ):
        with pytest.raises(UserError, match="100 rows"):
            act()


def test_reading_one_symbol_does_not_list_the_folder(tmp_path, monkeypatch):
    write_candles(tmp_path, "BTC/USDT", BARS)
    monkeypatch.delattr(Path, "iterdir")
    assert len(read_candles(tmp_path, "BTC/USDT", "1d")) == 31


def steps(tmp_path, line):
    (config := tmp_path / "desk.toml").write_text(f'[steps."BTC/USDT"]\n{line}')
    return load_settings(config, None).steps["BTC/USDT"]


@pytest.mark.parametrize("key", ["tick", "step"])
def test_a_step_is_one_that_a_market_could_have(tmp_path, key):
    for size in ("1e-12", "1e-18", "1000000"):
        assert getattr(steps(tmp_path, f"{key} = {size}"), key) == Decimal(size)
    for size in ("1e-30", "1e30", "0", '"1e-999999"'):
        with pytest.raises(UserError, match=f"{key}.* must be from 1e-18 to 1e15"):
            steps(tmp_path, f"{key} = {size}")


async def test_a_reply_that_unpacks_past_the_limit_fails_the_request(monkeypatch):
    async def answer(_):
        return web.Response(body=gzip.compress(b"[" + b" " * 2_000_000 + b"]"), headers={"Content-Encoding": "gzip"})

    monkeypatch.setattr(reply_limit, "MOST_MEGABYTES", 1)
    async with RawTestServer(answer) as server:
        market = ExchangeMarket(ExchangeSettings(base_url=str(server.make_url(""))))
        with pytest.raises(Unavailable, match="the reply holds more than 1 MB"):
            await market.instruments(["BTC/USDT"])
        await market.close()
