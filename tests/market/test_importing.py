import csv
import gzip
import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from steadyhand.errors import UserError
from steadyhand.market import unpacking
from steadyhand.market.folder import read_candles, read_funding
from steadyhand.market.importing.importer import import_candles, import_funding
from steadyhand.market.importing.options import Options
from steadyhand.market.merge import bar_values
from tests.support.shared import shared_data

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HEADER = "timestamp,open,high,low,close,volume"
TIMES = [datetime(2024, 1, 13, 21, tzinfo=UTC) + timedelta(hours=n) for n in range(8)]
BARS = [(42_000.5 + 10 * n, 42_100.25 + 10 * n, 41_900.75 + 10 * n, 42_010.5 + 10 * n, 1_500.5 + n) for n in range(8)]
FRAME = pd.DataFrame(BARS, columns=["open", "high", "low", "close", "volume"], index=pd.Index(TIMES, name="date"))
PRICES = "{o},{h},{l},{c},{v}"


def fields(time, bar=BARS[0]):
    seconds = int(time.timestamp())
    return dict(zip("ohlcv", bar, strict=True)) | {
        "t": time,
        "iso": f"{time:%Y-%m-%dT%H:%M:%SZ}",
        "s": seconds,
        "end": seconds + 3_599,
        "serial": seconds / 86_400 + 25_569,
        "east": time.astimezone(timezone(timedelta(hours=8))),
        "n": time.hour,
    }


def written(header, row):
    return "\n".join(
        [*([header] if header else []), *(row.format(**fields(*each)) for each in zip(TIMES, BARS, strict=True))]
    )


def continental(text):
    return text.translate(str.maketrans(",.", ".,"))


CLEAN = written(HEADER, "{iso}," + PRICES)
LINES = CLEAN.splitlines()


@pytest.fixture
def load(tmp_path):
    def load(content, *, name="file.csv", symbol="BTC/USDT", funding=False, replace=False, now=NOW, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if funding:
            return import_funding(path, symbol, tmp_path / "data", Options(**options), replace=replace)
        return import_candles(path, symbol, tmp_path / "data", Options(**options), now, replace=replace)

    return load


def assert_holds_the_bars(stored):
    bars = read_candles(stored.file.parent, "BTC/USDT", "1h")
    assert stored.file.name == "BTC_USDT-1h.csv.gz"
    assert bars.time.tolist() == [time.timestamp() for time in TIMES]
    assert bar_values(bars).tolist() == list(map(list, BARS))


def zipped(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def feather(frame):
    frame.reset_index().to_feather(buffer := io.BytesIO())
    return buffer.getvalue()


LISTS = [[int(time.timestamp()) * 1000, *bar] for time, bar in zip(TIMES, BARS, strict=True)]
SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title, capitals, empty rows, footer": "Prices, hourly\nExported,2024-02-01\n\n"
    + CLEAN.upper().replace("\n", "\n,,\n\n")
    + "\nEnd",
    "newest first, with a repeat": "\n".join([HEADER, *LINES[:0:-1], LINES[3]]),
    "two files run together": "\n".join([*LINES[:4], HEADER, *LINES[4:]]),
    "a span above the header": "From,2024-01-13,To,2024-01-14\n" + CLEAN,
    "no-break spaces in numbers": written("", "{s:_};{o:_};{h:_};{l:_};{c:_};{v:_}").replace("_", "\u202f"),
    "yfinance, columns reversed": written("Volume,Open,Low,High,Close,Price\n,,,,,Date", "{v},{o},{l},{h},{c},{t}"),
    "seconds": written(HEADER, "{s}," + PRICES),
    "initials in capitals": written("T,O,H,L,C,V", "{s}," + PRICES),
    "binance stream": written("T,t,o,c,h,l,v,V", "{end}999,{s}000,{o},{c},{h},{l},{v},3"),
    "a column that says utc": written(HEADER + ",Timezone", "{t:%F %T}," + PRICES + ",UTC+00:00"),
    "unix times beside a zone": written(HEADER + ",tz", "{s}," + PRICES + ",Asia/Tokyo"),
    "local times beside utc": written("Date,Date UTC,Open,High,Low,Close,Volume", "{east:%F %T},{t:%F %T}," + PRICES),
    "french": written("Date et heure,Ouverture,Haut,Bas,Dernier,Volume", "{t:%F %T}," + PRICES),
    "numbers kept as text": written(HEADER, "'{t:%d %b %Y %H:%M},=\"{o}\",'{h},{l},{c},{v}"),
    "seconds as floats": written(HEADER, "{s}.0," + PRICES),
    "microseconds": written(HEADER, "{s}000000," + PRICES),
    "nanoseconds": written(HEADER, "{s}000000000," + PRICES),
    "numpy savetxt": written("", "{s:.18e} {o:.18e} {h:.18e} {l:.18e} {c:.18e} {v:.18e}"),
    "offsets": written(HEADER, "{east}," + PRICES),
    "zone in the heading": written("Time (UTC+8),Open,High,Low,Close,Volume", "{east:%Y-%m-%d %H:%M}," + PRICES),
    "excel, us": written(HEADER, '{t:%m/%d/%y %I:%M %p},"${o:,}","${h:,}","${l:,}","${c:,}","{v:,}"').replace(
        "\n", "\r\n"
    ),
    "excel, german": "\ufeffsep=;\nDatum;Eröffnung;Hoch;Tief;Schluss;Volumen\n"
    + continental(written("", "{t:%d,%m,%Y %H:%M};{o:,} €;{h:,};{l:,};{c:,};{v:,}")),
    "excel, day counts": written(HEADER, "{serial:.5f}," + PRICES),
    "excel, ruined unix column": written("unix,date,open,high,low,close,volume", "{s:.5E},{iso}," + PRICES),
    "excel, month names": written(HEADER, "{t:%d-%b-%y %H:%M}," + PRICES),
    "http dates": written(HEADER, '"{t:%a, %d %B %Y %T} GMT",' + PRICES),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "pandas index": FRAME.reset_index().to_csv(),
    "pandas unnamed time index": FRAME.rename_axis(None).to_csv(),
    "pandas without names": pd.DataFrame(LISTS).to_csv(),
    "binance archive": zipped(bars=written("", "{s}000," + PRICES + ",{end}999,9e6,38,8.5,37.5,0")),
    "binance with header": written(
        "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume",
        "{s}000," + PRICES + ",{end}999,9e6,38,8.5",
    ),
    "closing times only": written("Close time,Open,High,Low,Close,Volume", "{end}999," + PRICES),
    "coinbase": written("", "{s},{l},{h},{o},{c},{v}"),
    "kucoin": json.dumps(
        {"code": "200000", "data": [[str(t // 1000), o, c, h, low, v, 9] for t, o, h, low, c, v in LISTS]}
    ),
    "bybit": json.dumps(
        {"retCode": 0, "result": {"symbol": "BTCUSDT", "list": [[*row, "9"] for row in LISTS[::-1]]}, "x": {}}
    ),
    "okx": written("ts,o,h,l,c,vol,volCcy,volCcyQuote,confirm", "{s}000," + PRICES + ",9,9,1"),
    "kraken api": json.dumps(
        {"error": [], "result": {"XBT": [[*row[:5], row[4], row[5], 7] for row in LISTS], "last": 1}}
    ),
    "bitstamp": written(
        "unix,date,symbol,open,high,low,close,Volume USDT,Volume BTC", "{s},{t:%F},BTC/USDT,{o},{h},{l},{c},9,{v}"
    ),
    "coinmarketcap": written(
        "timeOpen;timeClose;timeHigh;timeLow;name;open;high;low;close;volume;marketCap;timestamp",
        '"{iso}";"{t:%FT%H}:59:59.999Z";"{iso}";"{iso}";"2781";{o};{h};{l};{c};{v};8;"{t:%FT%H}:59:59.999Z"',
    ),
    "nasdaq": written("Date,Close/Last,Volume,Open,High,Low", "{t:%m/%d/%Y %H:%M},${c},{v},${o},${h},${l}"),
    "investing": written("Date,Price,Open,High,Low,Vol.,Change %", '"{t:%b %d, %Y %H:%M}",{c},{o},{h},{l},{v},1.5%'),
    "metatrader 4": written("", "{t:%Y.%m.%d,%H:%M}," + PRICES),
    "metatrader 5": written(
        "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>",
        "{t:%Y.%m.%d\t%T}\t{o}\t{h}\t{l}\t{c}\t{v}\t0",
    ),
    "stooq": written(
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>", "BTC.V,60,{t:%Y%m%d},{n}0000," + PRICES
    ),
    "ninjatrader": written("", "{t:%Y%m%d %H%M%S};{o};{h};{l};{c};{v}"),
    "dukascopy": written("Local time,Open,High,Low,Close,Volume", "{east:%d.%m.%Y %T}.000 GMT+0800," + PRICES),
    "several symbols": written(
        "symbol,time,open,high,low,close,volume", "ETH-USDT,{s},1,1,1,1,1\nBTC-USDT,{s}," + PRICES
    ),
    "freqtrade json": gzip.compress(json.dumps(LISTS).encode()),
    "json records": FRAME.reset_index().to_json(orient="records", date_format="iso"),
    "json lines": FRAME.reset_index().to_json(orient="records", date_format="iso", lines=True),
    "json columns": FRAME.to_json(date_format="iso"),
    **{f"json {how}": FRAME.to_json(orient=how, date_format="iso") for how in ("split", "index", "table")},
    "json split, numbered": FRAME.reset_index().to_json(orient="split", date_format="iso"),
    "feather": feather(FRAME.tz_convert("Asia/Tokyo")),
    "parquet": FRAME.rename_axis(None).to_parquet(),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SPELLINGS)
def test_one_table_reads_the_same_however_it_was_saved(load, name):
    assert_holds_the_bars(load(SPELLINGS[name]))


def test_real_exports_import_to_their_known_spans_and_closes(tmp_path):
    wild = shared_data("wild")
    for number, expected in enumerate(csv.DictReader((wild / "expected.csv").read_text().splitlines())):
        stored = import_candles(wild / expected["file"], "BTC/USD", tmp_path / str(number), Options(), NOW)
        bars = read_candles(tmp_path / str(number), "BTC/USD", stored.timeframe)
        ends = [f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in (stored.first, stored.last)]
        found = [expected["file"], str(len(bars)), *ends, str(bars.close[0]), str(bars.close[-1]), stored.timeframe]
        assert found == list(expected.values())
        assert bars.volume.sum() > 0


def with_row_4(row):
    return "\n".join([*LINES[:3], row.format(**fields(TIMES[2], BARS[2])), *LINES[4:]])


def daily(*days, bar="5,7,4,6,1"):
    return "\n".join([HEADER, *(f"{day},{bar}" for day in days)])


MISTAKES = {
    "row 4: the high is below the low": with_row_4("{iso},{o},{l},{h},{c},{v}"),
    "row 4: the open or the close is outside": with_row_4("{iso},{o},{h},{l},4,{v}"),
    "row 4: a price is zero": with_row_4("{iso},0,{h},0,{c},{v}"),
    "row 4: the volume is negative": with_row_4("{iso},{o},{h},{l},{c},-1"),
    "row 4: the high 'soon' is not a number": with_row_4("{iso},{o},soon,{l},{c},{v}"),
    "row 4: the high '42120,25' is not a number": with_row_4('{iso},{o},"42120,25",{l},{c},{v}'),
    "row 4: the low '٣' is not a number": with_row_4("{iso},{o},{h},٣,{c},{v}"),
    "row 4: the close is missing": with_row_4("{iso},{o},{h},{l}"),
    "row 4: it has more cells": with_row_4("{iso},{o},{h},{l},{c},{v:,}"),
    "row 4: there are no numbers": with_row_4("{iso};{o};{h};{l};{c};{v}"),
    "row 4: the time '' is not a": with_row_4("," + PRICES),
    "row 4: the time '2024-02-30 01:00' is not a date": with_row_4("2024-02-30 01:00," + PRICES),
    "row 4: the time '2024-01-13 23:00 EST' is not a time": with_row_4("2024-01-13 23:00 EST," + PRICES),
    "row 4: no 1h bar opens": with_row_4("2024-01-13T23:30:00Z," + PRICES),
    "row 4: 2042-01-13T23:00:00Z is in the future": with_row_4("2042-01-13T23:00:00Z," + PRICES),
    "row 10: 2024-01-13T21:00:00Z has two different bars.*row 2": f"{CLEAN}\n{LINES[1]}1",
    "row 3: the time '01/02/2024' is an ambiguous date.*--date-order": daily("01/01/2024", "01/02/2024", "01/03/2024"),
    "row 2: the time '24-01-13' is an ambiguous date": daily("24-01-13", "24-01-14"),
    "row 3: the time '01/14/2024' orders day and month the other way": daily("13/01/2024", "01/14/2024"),
    "row 2: '1.234' is ambiguous.*--decimal": daily(
        "2024-01-01", "2024-01-02", bar="1.234,1.250,1.200,1.240,5"
    ).replace(",", ";"),
    "row 1: .*lost its last digits": written("", "{s:.5E}," + PRICES),
    "row 2: .*--timezone": written("Local time,Open,High,Low,Close", "{t:%F %T},{o},{h},{l},{c}"),
    "row 2: .*Beijing.*--timezone": written("Time (Beijing),Open,High,Low,Close,Volume", "{t:%F %T}," + PRICES),
    "row 2: .*'Asia/Tokyo'.*--timezone": written(HEADER + ",Time Zone", "{t:%F %T}," + PRICES + ",Asia/Tokyo"),
    "row 2: .*'-18000'.*--timezone": written(HEADER + ",gmtoffset", "{t:%F %T}," + PRICES + ",-18000"),
    "row 2: .*'time_est'.*--timezone": written("time_est,open,high,low,close,volume", "{t:%F %T}," + PRICES),
    "row 2: .*'LOCAL TIME'.*--timezone": written("LOCAL TIME,OPEN,HIGH,LOW,CLOSE,VOLUME", "{t:%F %T}," + PRICES),
    "row 4: a quotation mark is not closed": with_row_4("{iso}," + PRICES + ',"halving').replace("volume", "volume,"),
    "row 1: these headings are unknown": written("kdy,a,b,d,e,f", "{s}," + PRICES),
    "close before the open": written("", "{s},{c},{h},{l},{o},{v}"),
    "could each be the close": written("Date,Open,High,Low,Close,Close", "{s},{o},{h},{l},{c},{o}"),
    "no column for the high or low": written("Date,Open,Close", "{s},{o},{c}"),
    "no column for the time": written("Open,High,Low,Close", "{o},{h},{l},{c}"),
    "mostly 7 days": daily("2024-01-01", "2024-01-08", "2024-01-15"),
    "one bar.*--timeframe": daily("2024-01-01"),
    "pass --funding": written("time,fundingRate", "{s},0.0001"),
    "none of them is BTC/USDT": written(
        "symbol,time,open,high,low,close,volume", "ETH,{s},1,1,1,1,1\nXRP,{s}," + PRICES
    ),
    "holds no bars": HEADER,
    "holds no rows": "",
    "no row with a time": "<html>Not found</html>",
    "Cannot read": gzip.compress(CLEAN.encode())[:-9],
    "Cannot read.*[Pp]arquet": FRAME.to_parquet()[:-9],
    "is a workbook": zipped(**{"[Content_Types].xml": ""}),
    "is not CSV": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_nothing_is_written(load, tmp_path, message):
    with pytest.raises(UserError, match=message):
        load(MISTAKES[message])
    assert not (tmp_path / "data").exists()


def test_a_file_that_unpacks_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(unpacking, "MOST_MEGABYTES", 1)
    with pytest.raises(UserError, match="more than 1 MB"):
        load(gzip.compress(b"0" * 2_000_000))


def test_options_settle_what_is_ambiguous(load):
    text = daily("01/02/2024", "02/02/2024", bar="1.234,1.250,1.200,1.240,1.5K").replace(",", ";")
    stored = load(text, date_order="dmy", decimal="point")
    assert (stored.first.month, stored.timeframe) == (2, "1d")
    assert bar_values(read_candles(stored.file.parent, "BTC/USDT", "1d"))[0].tolist() == [1.234, 1.25, 1.2, 1.24, 1_500]
    names = ("time", "close", "_", "high", "low", "open", "volume")
    assert_holds_the_bars(load(written("kdy,a,b,d,e,f,g", "{s},{c},0,{h},{l},{o},{v}"), columns=names))


def test_named_columns_may_be_the_first_few_but_a_row_with_an_extra_cell_is_refused(load):
    names = tuple(HEADER.split(","))
    assert_holds_the_bars(load(written("", "{s}," + PRICES + ",38"), columns=names))
    with pytest.raises(UserError, match="row 4: it has more cells"):
        load(with_row_4("{iso},{o},{h},{l},{c},{v:,}"), columns=names)


def test_a_stated_zone_answers_a_column_of_zones(load):
    assert_holds_the_bars(load(written(HEADER + ",tz", "{east:%F %T}," + PRICES + ",CST"), timezone="UTC+8"))


def test_a_stated_zone_is_that_of_the_local_column_not_of_the_one_in_utc(load):
    assert_holds_the_bars(load(SPELLINGS["local times beside utc"], timezone="UTC+8"))


@pytest.mark.parametrize("direction", [1, -1])
def test_local_times_cross_the_hour_that_comes_twice(load, direction):
    times = [datetime(2023, 10, 28, 22, tzinfo=UTC) + timedelta(hours=n) for n in range(6)]
    local = [f"{time.astimezone(ZoneInfo('Europe/Berlin')):%F %T}" for time in times]
    stored = load(daily(*local[::direction]), timezone="Europe/Berlin")
    assert (stored.rows, stored.first, stored.last) == (6, times[0], times[-1])
    with pytest.raises(UserError, match="not a time zone"):
        load(daily(*local), timezone="Europe/Nowhere")


def test_what_is_left_out_or_assumed_is_said(load):
    assert load(with_row_4("{iso},null,null,null,null,null")).notes == ("Left out 1 row without data: row 4.",)
    assert "row 2" in load("\n".join([HEADER, "2024-01-13T20:00:00Z,,,,,", *LINES[1:]])).notes[0]
    assert "row 4" in load(with_row_4("{iso},{o},{l},{h},{c},{v}"), skip_bad_rows=True).notes[0]
    assert "has not closed: row 9" in load(CLEAN, now=TIMES[-1] + timedelta(minutes=5)).notes[0]
    assert "read as UTC" in load(SPELLINGS["metatrader 4"]).notes[0]
    assert "stored as 0" in load(written("time,open,high,low,close", "{s},{o},{h},{l},{c}"), symbol="A/B").notes[0]


def test_imports_merge_and_a_different_bar_needs_replace(load):
    load("\n".join(LINES[:6]))
    stored = load("\n".join([HEADER, *LINES[4:]]))
    assert (stored.rows, stored.added, stored.total) == (5, 3, 8)
    assert_holds_the_bars(stored)
    before, changed = stored.file.read_bytes(), with_row_4("{iso},{o},{h},{l},{c},7")
    with pytest.raises(UserError, match=r"row 4: .*already holds.*--replace"):
        load(changed)
    assert [path.read_bytes() for path in stored.file.parent.iterdir()] == [before]
    assert load(changed, replace=True).replaced == 1
    assert read_candles(stored.file.parent, "BTC/USDT", "1h").volume[2] == 7


def test_imports_at_once_keep_each_others_rows(load):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: load("\n".join(LINES[n : n + 2]), name=f"{n}.csv"), (1, 3, 5, 7)))
    assert_holds_the_bars(results[0])


def test_a_symbol_cannot_name_another_folder(load):
    with pytest.raises(UserError, match="not a symbol"):
        load(CLEAN, symbol="../x")


RATES = {datetime(2024, 1, 13, 8 * n, tzinfo=UTC): rate for n, rate in enumerate((0.0001, -0.00007, 0.00123))}


def rates(header, row):
    cells = (fields(time) | {"rate": rate, "percent": f"{rate * 100:.4f}"} for time, rate in RATES.items())
    return "\n".join([header, *(row.format(**each) for each in cells)])


FUNDING = {
    "the folder's own": rates("timestamp,rate", "{iso},{rate}"),
    "semicolons": rates("Funding\nTime;Rate", "{s};{rate:f}").replace(".", ","),
    "binance archive": rates("calc_time,funding_interval_hours,last_funding_rate", "{s}013,8,{rate}"),
    "binance archive, no header": rates("", "{s}013,8,{rate}"),
    "binance web": rates("Time,Contracts,Funding Interval,Funding Rate", "{t:%F %T},BTCUSDT Perpetual,8h,{percent}%"),
    "binance api": rates("", '{{"symbol":"BTCUSDT","fundingTime":{s}004,"fundingRate":"{rate}","markPrice":"9.5"}}'),
    "percent in the heading": rates("Date,Funding rate (%)", "{iso},{percent}"),
    "pct in the heading": rates("time,funding_rate_pct", "{iso},{percent}"),
    "kraken": rates("timestamp,fundingRate,relativeFundingRate", "{iso},0.5,{rate}"),
    "freqtrade": rates("date,open,high,low,close,volume", "{t},{rate},0,0,0,0"),
    "freqtrade json": json.dumps([[int(time.timestamp()) * 1000, rate, 0, 0, 0, 0] for time, rate in RATES.items()]),
}


@pytest.mark.parametrize("name", FUNDING)
def test_funding_reads_the_same_however_it_was_saved(load, name):
    funding = read_funding(load(FUNDING[name], funding=True).file.parent, "BTC/USDT")
    assert funding.time.tolist() == [time.timestamp() for time in RATES]
    assert funding.rate.tolist() == list(RATES.values())


def test_unmarked_percentages_are_not_taken_for_fractions(load):
    text = rates("time,rate", "{s},{percent}")
    with pytest.raises(UserError, match=r"row 2: .*--rate-unit"):
        load(text, funding=True)
    stored = load(text, funding=True, rate_unit="percent")
    assert read_funding(stored.file.parent, "BTC/USDT").rate.tolist() == list(RATES.values())


@pytest.mark.parametrize("heading", ["Funding APR", "Annualised funding rate", "predicted_rate", "basis"])
def test_another_figure_is_not_taken_for_the_rate_of_an_interval(load, heading):
    with pytest.raises(UserError, match=f"{heading}.*--columns time,rate"):
        load(rates(f"time,{heading}", "{s},5.4%"), funding=True)


def test_candles_are_not_taken_for_funding_nor_funding_for_candles(load):
    with pytest.raises(UserError, match="holds candles"):
        load(daily("2024-01-01", "2024-01-02", bar="0.00002,0.00003,0.00001,0.00002,5"), funding=True)
    with pytest.raises(UserError, match="pass --funding"):
        load(FUNDING["freqtrade"])
