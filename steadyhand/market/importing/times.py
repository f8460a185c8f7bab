"""A column of times, however they are spelled, as milliseconds since the epoch."""

import re
from datetime import date, timedelta, timezone, tzinfo
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadyhand.errors import UserError
from steadyhand.market.importing.headings import is_local_time
from steadyhand.market.importing.local_times import Fail, in_utc
from steadyhand.market.importing.options import DateOrder, Options
from steadyhand.model.candles import Floats, Times
from steadyhand.model.timeframe import DAY

CLOCK = r"\d{1,2}(?::\d\d|[- ]?[AaPp][Mm]).*"
_NUMBER = r"[0-9]+(?:[.,][0-9]+)?(?:[eE]\+?[0-9]{1,2})?"
_UTC = r"(?i)(?:Etc/)?(?:UTC|GMT|Z)? ?[+-]?[0:.]*"
_GROUPED = r"\d{1,3}(?:[,. ']\d{3}){3,}"
_COMPACT = r"(?:19|20)\d\d[01]\d[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?"
_DAY_AND_CLOCK = rf"^(?P<day>.*?)(?:(?:[Tt_]|,? +(?:at +|- +)?)(?P<clock>{CLOCK}|\d{{6}}.*|\d\d\.\d\d(?:\.\d\d)?))?$"
_OFFSET = r"([+-])(\d{1,2})(?::?(\d\d))?"
_CLOCK = re.compile(
    rf"(\d{{1,2}})(?:[:.]?(\d\d)(?:[:.]?(\d\d)(?:[.,](\d+))?)?)?[-\s]*?([AP]M)?"
    rf"\s*(Z|UTC|GMT)?\s*(?:{_OFFSET})?(?: UTC| \(.*\))?"
)
_NUMERIC_DAY = re.compile(r"(\d{1,4})[-/.年] ?(\d{1,2})[-/.月] ?(\d{1,4})[.日]?")
_NAMED_DAY = re.compile(
    r"(?:[a-z]+day,? |[a-z]{3},? )?(?:(?P<before>[a-z]{3})[a-z]*\.?[- ]\d\d?(?:st|nd|rd|th)?"
    r"|\d{1,4}(?:st|nd|rd|th|\.)?[-/ ]?(?P<between>[a-z]{3})[a-z]*\.?),?[-/ ](?:\d{4}|\d\d)"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EXCEL_EPOCH_DAYS = 25_569
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def looks_like_time(cell: str) -> bool:
    """Guess cheaply, to find the column. Whether a cell is a time is settled by `read_times`."""
    if len(cell) > 70:
        return False
    if re.fullmatch(_NUMBER, cell):
        number = float(cell.replace(",", "."))
        return 36_000 < number < 73_000 or number > 1e8 or bool(re.fullmatch(_COMPACT, cell))
    day = rf"{_NUMERIC_DAY.pattern}|{_NAMED_DAY.pattern}|\d{{8}}"
    return bool(re.fullmatch(rf"({day})(,?[T _][^,;|\t]*)?|{_GROUPED}", cell, re.IGNORECASE))


def rounded_by_a_spreadsheet(cells: "pd.Series[str]") -> bool:
    return bool(cells.str.fullmatch(r"\d(?:[.,]\d{1,5})?E\+\d\d").all())


def read_times(
    cells: "pd.Series[str]", heading: str, zones: "pd.Series[str] | None", options: Options, fail: Fail
) -> tuple[Times, list[str]]:
    """Return the times and what was assumed. An offset in a cell beats `options.timezone`, which beats the heading.

    `zones` is the table's column of zones, if it has one. It may describe the source and not the times, so it is only
    grounds to ask.
    """
    if rounded_by_a_spreadsheet(cells):
        raise fail(0, "has lost its last digits to a spreadsheet. Import the file as it was before it was saved there")
    cells = cells.str.replace(r"\s+", " ", regex=True)
    cells = cells.mask(cells.str.fullmatch(_GROUPED), cells.str.replace(r"\D", "", regex=True))
    compact = cells.str.fullmatch(_COMPACT)
    if compact.any():
        cells = cells.mask(compact, cells.str[:8] + " " + cells.str[8:].str.pad(6, "right", "0"))
    numeric = cells.str.fullmatch(_NUMBER).to_numpy(bool)
    moment, offset = np.full(len(cells), np.nan), np.full(len(cells), np.nan)
    numbers = cells[numeric].str.replace(",", ".").astype("float64[pyarrow]")
    moment[numeric], offset[numeric] = _from_numbers(np.asarray(numbers, np.float64))
    if len(spelled := np.flatnonzero(~numeric)):
        moment[spelled], offset[spelled] = _from_text(
            cells[~numeric], options.date_order, lambda at, problem: fail(int(spelled[at]), problem)
        )
    if (unread := np.isnan(moment)).any():
        raise fail(int(unread.argmax()), "is not a time. Write it like 2024-01-31T16:00:00Z, or as Unix time")
    times = (moment - np.nan_to_num(offset)).astype(np.int64)
    if not len(local := np.flatnonzero(np.isnan(offset))):
        return times, []
    zone = options.timezone or zone_in(heading)
    if zone is None and is_local_time(heading):
        raise fail(int(local[0]), f"is in the zone of {heading!r}. Name it, as in --timezone America/New_York")
    if zone is None and zones is not None and len(abroad := local[~zones.str.fullmatch(_UTC).to_numpy(bool)[local]]):
        row = int(abroad[0])
        raise fail(row, f"stands beside the zone {zones.iloc[row][:40]!r}. Name the times' zone with --timezone")
    if zone is None:
        has_clock = (times[local] % (DAY * 1000)).any()
        return times, ["The times name no zone and were read as UTC; --timezone says otherwise."] if has_clock else []
    times[local] = in_utc(times[local], _zone(zone), lambda at, problem: fail(int(local[at]), problem))
    return times, []


def _from_numbers(numbers: Floats) -> tuple[Floats, Floats]:
    """Read Unix times, whose units have ranges of their own and may be mixed, or a spreadsheet's day counts."""
    moment = np.full(len(numbers), np.nan)
    for per_second in (1, 1e3, 1e6, 1e9):
        inside = (numbers >= 1e8 * per_second) & (numbers < 4.1e9 * per_second)
        moment[inside] = (numbers[inside] * (1000 / per_second) + 0.01) // 1
    days = (numbers > 36_000) & (numbers < 73_000)
    # A day count is printed with about five decimals, which is a second or so.
    moment[days] = ((numbers[days] - _EXCEL_EPOCH_DAYS) * DAY / 10).round() * 10_000
    return moment, np.where(days, np.nan, 0.0)


def _from_text(cells: "pd.Series[str]", order: DateOrder | None, fail: Fail) -> tuple[Floats, Floats]:
    # A million rows have only some thousand different days and clock times, and each is parsed once.
    parts = pc.extract_regex(pa.array(cells), _DAY_AND_CLOCK)
    day_of, days = pd.factorize(pc.struct_field(parts, "day").to_pandas())
    clock_of, clocks = pd.factorize(pc.struct_field(parts, "clock").to_pandas())
    midnight = _days(list(days), order, lambda at, problem: fail(int((day_of == at).argmax()), problem))
    since_midnight, offset = np.array([_clock(clock) for clock in clocks]).T
    return midnight[day_of] * DAY * 1000 + since_midnight[clock_of], offset[clock_of]


def _days(days: list[str], stated: DateOrder | None, fail: Fail) -> Floats:
    """Return days since the epoch, in the one order of day, month and year that fits every row."""
    orders: tuple[DateOrder, ...] = (stated,) if stated else get_args(DateOrder)
    readings = {order: np.array([_day(day, order) for day in days]) for order in orders}
    hopeless = np.isnan(list(readings.values())).all(axis=0)
    if hopeless.any():
        how = f" with the {_ORDERS[stated]}" if stated else ". Write it like 2024-01-31T16:00:00Z, or as Unix time"
        raise fail(int(hopeless.argmax()), f"is not a date{how}")
    fitting = {order: reading for order, reading in readings.items() if not np.isnan(reading).any()}
    if not fitting:
        first, other = sorted(int(np.isnan(readings[order]).argmax()) for order in ("dmy", "mdy"))
        raise fail(other, f"orders day and month the other way from {days[first]!r}. Write all dates one way")
    if "ymd" in fitting and len(fitting) > 1:
        # 13/01/24 could be in 2013, but is not where that puts each day in another year.
        year_first = fitting.pop("ymd")
        if np.ptp(year_first) < min(map(np.ptp, fitting.values())):
            fitting["ymd"] = year_first
    (order, reading), *others = fitting.items()
    for other_order, other_reading in others:
        if (differs := reading != other_reading).any():
            at = int(differs.argmax())
            one, another = (np.datetime64(int(each[at]), "D") for each in (reading, other_reading))
            raise fail(
                at,
                f"is an ambiguous date: {one} with the {_ORDERS[order]}, {another} with the {_ORDERS[other_order]}. "
                f"Pass --date-order {order} or --date-order {other_order}",
            )
    return reading


def _day(text: str, order: DateOrder) -> float:
    try:
        if match := _NUMERIC_DAY.fullmatch(text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text):
            fields = dict(zip("ymd" if len(match[1]) == 4 else order, match.groups(), strict=True))
            if len(fields["y"]) not in (2, 4):
                return np.nan
            year = int(fields["y"]) + (2000 if len(fields["y"]) == 2 else 0)
            day = date(year, int(fields["m"]), int(fields["d"]))
        elif match := _NAMED_DAY.fullmatch(text.lower()):
            first, last = re.findall(r"\d+", text)
            of_month, year_text = (last, first) if len(first) == 4 else (first, last)
            month = _MONTHS.index(match["before"] or match["between"]) + 1
            day = date(int(year_text) + (2000 if len(year_text) == 2 else 0), month, int(of_month))
        else:
            return np.nan
    except ValueError:
        return np.nan
    return (day - date(1970, 1, 1)).days


def _clock(text: str) -> tuple[float, float]:
    """Return the milliseconds since midnight and those of the offset from UTC, each NaN where there is none."""
    if not (match := _CLOCK.fullmatch(text.upper() or "0")):
        return np.nan, np.nan
    hour, minute, second = (int(part or 0) for part in match.group(1, 2, 3))
    if hour > (12 if match[5] else 23) or minute > 59 or second > 59 or int(match[8] or 0) > 14:
        return np.nan, np.nan
    if match[5]:
        hour = hour % 12 + (12 if match[5] == "PM" else 0)
    offset = _offset(*match.group(7, 8, 9)).total_seconds() * 1000 if match[7] else 0 if match[6] else np.nan
    return (hour * 3_600 + minute * 60 + second) * 1000 + int((match[4] or "").ljust(3, "0")[:3]), offset


def _offset(sign: str, hours: str, minutes: str | None) -> timedelta:
    return timedelta(hours=int(hours), minutes=int(minutes or 0)) * (-1 if sign == "-" else 1)


def zone_in(heading: str) -> str | None:
    match = re.search(rf"(UTC|GMT)( ?{_OFFSET})?", heading.upper())
    return match[0] if match else None


def _zone(name: str) -> tzinfo:
    try:
        if match := re.fullmatch(rf"(?:UTC|GMT)? ?{_OFFSET}", name.upper()):
            return timezone(_offset(*match.group(1, 2, 3)))
        return ZoneInfo("UTC" if name.upper() in ("UTC", "GMT") else name)
    except (KeyError, ValueError, OSError):
        raise UserError(f"{name!r} is not a time zone. Write it like Europe/Berlin or UTC+2.") from None
