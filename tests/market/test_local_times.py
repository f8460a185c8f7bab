from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from steadyhand.errors import UserError
from steadyhand.market.folder import read_candles, read_funding
from steadyhand.market.importing.importer import import_candles, import_funding
from steadyhand.market.importing.options import Options

NOW = datetime(2030, 1, 1, tzinfo=UTC)
MIDNIGHT = datetime(2023, 10, 29, tzinfo=UTC)
both_ways = pytest.mark.parametrize("direction", [1, -1], ids=["ascending", "descending"])


def hours(*offsets, since=MIDNIGHT):
    return [since + timedelta(hours=offset) for offset in offsets]


def imported(folder, times, zone="Europe/London", direction=1, *, funding=False):
    """Imports a row for each time, written as the zone's clocks showed it, and returns the rows' times in order."""
    header, row = ("rate", "0.0000{:04}") if funding else ("open,high,low,close,volume", "1,2,1,1,{}")
    rows = [f"{time.astimezone(ZoneInfo(zone)):%F %T.%f},{row.format(n)}" for n, time in enumerate(times)]
    (file := folder / "file.csv").write_text("\n".join([f"time,{header}", *rows[::direction]]))
    if funding:
        import_funding(file, "BTC/USDT", folder, Options(timezone=zone))
        rates = read_funding(folder, "BTC/USDT")
        seconds = rates.time[rates.rate.argsort()]
    else:
        stored = import_candles(file, "BTC/USDT", folder, Options(timezone=zone), NOW)
        bars = read_candles(folder, "BTC/USDT", stored.timeframe)
        seconds = bars.time[bars.volume.argsort()]
    return [datetime.fromtimestamp(second, UTC) for second in seconds.tolist()]


@both_ways
@pytest.mark.parametrize("funding", [True, False], ids=["funding", "candles"])
@pytest.mark.parametrize("offsets", [(-8, 0, 8), (0, 8, 16), (-16, -8, 0), (-4, 0, 4, 8), (-2, 0, 2, 4)])
def test_the_spacing_of_its_neighbours_settles_a_row_of_the_repeated_hour(tmp_path, offsets, funding, direction):
    assert imported(tmp_path, hours(*offsets), direction=direction, funding=funding) == hours(*offsets)


def test_a_row_may_be_of_the_second_time(tmp_path):
    times = hours(0, 2, 4, 6, 8, 10, since=datetime(2023, 11, 5, tzinfo=UTC))
    assert imported(tmp_path, times, "America/New_York") == times


def test_funding_that_is_stamped_a_moment_late_is_settled_too(tmp_path):
    late = [time + timedelta(milliseconds=3 + 4 * n) for n, time in enumerate(hours(-16, -8, 0, 8))]
    assert imported(tmp_path, late, funding=True) == hours(-16, -8, 0, 8)


@both_ways
@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Dublin", "Europe/Berlin", "Australia/Lord_Howe"])
@pytest.mark.parametrize("spacing", [0.5, 8])
def test_a_file_crosses_several_autumns(tmp_path, zone, spacing, direction):
    days = ("2022-10-29", "2023-04-01", "2023-10-28")
    starts = [datetime.fromisoformat(day).replace(tzinfo=UTC) for day in days]
    times = [start + timedelta(hours=n * spacing) for start in starts for n in range(int(48 / spacing))]
    assert imported(tmp_path, times, zone, direction) == times


@both_ways
@pytest.mark.parametrize("offsets", [(-3, -2, -1, 0), (1, 2, 3, 4), (-0.5, -0.25, 0, 0.25)])
def test_a_file_may_begin_or_end_in_the_repeated_hour(tmp_path, offsets, direction):
    assert imported(tmp_path, hours(*offsets), direction=direction) == hours(*offsets)


@pytest.mark.parametrize(("offsets", "row"), [((0,), 2), ((-2, -1, 0, 2, 3), 4)])
def test_a_row_that_nothing_settles_is_named_with_both_of_its_meanings(tmp_path, offsets, row):
    with pytest.raises(UserError, match=rf"row {row}: .* came twice .* 2023-10-29T00:00:00Z or 2023-10-29T01:00:00Z"):
        imported(tmp_path, hours(*offsets), funding=True)


def test_a_time_that_the_clocks_skipped_is_refused(tmp_path):
    (file := tmp_path / "file.csv").write_text("time,rate\n2023-03-26 00:00,0.0001\n2023-03-26 01:00,0.0001")
    with pytest.raises(UserError, match=r"row 3: .* was skipped when the clocks went forward"):
        import_funding(file, "BTC/USDT", tmp_path, Options(timezone="Europe/London"))
