"""A user's file as rows of bars or of funding rates."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np

from steadyhand.errors import UserError
from steadyhand.market.checks import Mask, Rows, bar_faults, faulty, rate_faults, stamp
from steadyhand.market.importing.headings import PRICES, is_closing_time, is_in_percent
from steadyhand.market.importing.layout import NAME_THEM, Layout, find_layout
from steadyhand.market.importing.numbers import is_blank, read_numbers
from steadyhand.market.importing.options import Options
from steadyhand.market.importing.table import Table, read_table
from steadyhand.market.importing.times import read_times
from steadyhand.model.candles import Floats, Times
from steadyhand.model.money import exact
from steadyhand.model.timeframe import SECONDS, Timeframe, epoch

_USUAL_RATE = 0.0025
"""Funding sits near 0.0001. A file whose middle rate is above this is more likely in percent."""


@dataclass(frozen=True, slots=True, eq=False)
class FileContents:
    """Rows that have been parsed, but not yet checked or sorted."""

    path: Path
    rows: Rows
    numbers: Times
    """These are the rows' numbers in the file."""
    passed_over: list[int]
    """These rows among the data hold none."""
    notes: list[str]

    def where(self, row: int) -> str:
        return f"{self.path}, row {self.numbers[row]}"

    def without(self, unwanted: Mask, why: str) -> "FileContents":
        if not unwanted.any():
            return self
        if unwanted.all():
            raise UserError(f"{self.path} holds nothing but rows {why}.")
        rows = Rows(self.rows.milliseconds[~unwanted], self.rows.values[~unwanted])
        notes = [*self.notes, _left_out(self.numbers[unwanted].tolist(), why)]
        return replace(self, rows=rows, numbers=self.numbers[~unwanted], notes=notes)


def read_bars(path: Path, symbol: str, options: Options, now: datetime | None = None) -> tuple[FileContents, Timeframe]:
    """Read a file's bars. Given `now`, a bar that is still forming is left out and a later one is refused."""
    table = read_table(path)
    layout = find_layout(table, symbol, options, funding=False)
    reading = _read(table, layout, options)
    times, values = reading.rows.milliseconds, reading.rows.values
    if not values[:, 1:4].any():
        raise UserError(
            f"{path} has only zeros for the high, low and close. If it holds funding rates, pass --funding."
        )
    timeframe = options.timeframe or _timeframe(reading)
    length = SECONDS[timeframe] * 1000
    if is_closing_time(layout.time_heading) or (times % length >= length - 1000).all():
        times = -(-times // 1000) * 1000 - length
        reading.notes.append("The times are those of each bar's close, and were moved to its open.")
    if values.shape[1] == len(PRICES):
        values = np.column_stack((values, np.zeros(len(values))))
    reading = replace(reading, rows=Rows(times, values))
    if layout.guessed:
        _refuse_swapped_ends(reading)
    if options.skip_bad_rows:
        reading = reading.without(faulty(bar_faults(reading.rows, timeframe)), "that cannot be true")
    if now:
        _refuse_future(reading, now)
        reading = reading.without(reading.rows.milliseconds + length > epoch(now) * 1000, "whose bar has not closed")
    return reading, timeframe


def read_rates(path: Path, symbol: str, options: Options) -> FileContents:
    table = read_table(path)
    layout = find_layout(table, symbol, options, funding=True)
    reading = _read(table, layout, options)
    cells, heading = layout.body[layout.values[0]], layout.headings[layout.values[0]]
    rates = reading.rows.values[:, 0]
    unmarked = np.flatnonzero(~cells.str.endswith("%").to_numpy(bool) & np.isfinite(rates))
    if options.rate_unit == "percent" or (is_in_percent(heading) and not options.rate_unit):
        rates[unmarked] = [float(exact(rate) / Decimal(100)) for rate in rates[unmarked].tolist()]
    elif not options.rate_unit and len(unmarked) and np.median(np.abs(rates[unmarked])) > _USUAL_RATE:
        row = int(unmarked[(np.abs(rates[unmarked]) > _USUAL_RATE).argmax()])
        raise UserError(
            f"{reading.where(row)}: {cells.iloc[row]!r} is large for a funding rate, as most in this file are, so they "
            "may be in percent. Pass --rate-unit percent or --rate-unit fraction."
        )
    if options.skip_bad_rows:
        return reading.without(faulty(rate_faults(reading.rows)), "that cannot be true")
    return reading


def _read(table: Table, layout: Layout, options: Options) -> FileContents:
    numbers = layout.body.index.to_numpy(np.int64)

    def fail(row: int, problem: str) -> UserError:
        return UserError(f"{table.at(numbers[row])}: the time {layout.time.iloc[row][:80]!r} {problem}.")

    times, assumed = read_times(layout.time, layout.time_heading, layout.zones, options, fail)
    notes = [*layout.notes, *assumed]
    if layout.passed_over:
        notes.append(_left_out(layout.passed_over, "without data"))
    values = _values(table, layout, options, notes)
    return FileContents(table.path, Rows(times, values), numbers, layout.passed_over, notes)


def _values(table: Table, layout: Layout, options: Options, notes: list[str]) -> Floats:
    columns = [layout.body[column] for column in layout.values]
    values = read_numbers(table, columns, options.decimal)
    if len(columns) > 1:
        values[np.column_stack([cells.str.endswith("%") for cells in columns])] = np.nan
    if len(columns) > len(PRICES) and (blank := is_blank(columns[-1]).to_numpy(bool)).any():
        values[blank, -1] = 0
        notes.append(f"The volume is missing and stored as 0 in {_rows(list(layout.body.index[blank]))}.")
    if not options.skip_bad_rows and len(unread := np.argwhere(np.isnan(values))):
        row, column = unread[0]
        cell, name = columns[column].iloc[row], (*PRICES, "volume")[column] if len(columns) > 1 else "rate"
        problem = f"{cell[:80]!r} is not a number, or not written like the others" if cell else "is missing"
        raise UserError(f"{table.at(layout.body.index[row])}: the {name} {problem}.")
    return values


def _timeframe(reading: FileContents) -> Timeframe:
    """Return the most common distance between bars."""
    steps, counts = np.unique(np.diff(np.unique(reading.rows.milliseconds // 1000)), return_counts=True)
    named = [name for name in SECONDS if name in re.split(r"[\W_]+", reading.path.name)]
    # A handful of rows with gaps between them say less than the file's name does.
    if len(named) == 1 and counts.sum() < 5 and not np.remainder(steps, SECONDS[named[0]]).any():
        return named[0]
    if not len(steps):
        if len(np.unique(reading.rows.values, axis=0)) > 1:
            return "1m"  # any will do: the rows clash, and the check of the bars names them
        raise UserError(f"{reading.path} has one bar, which does not show its length. Pass --timeframe.")
    step = int(steps[counts.argmax()])
    for name, length in SECONDS.items():
        if length == step:
            return name
    raise UserError(
        f"The bars of {reading.path} are mostly {timedelta(seconds=step)} apart, and the timeframes are "
        f"{', '.join(SECONDS)}. If it has one of these with many gaps, pass --timeframe."
    )


def _refuse_swapped_ends(reading: FileContents) -> None:
    """Refuse swapped opens and closes, which without a header only show as bars that open far from the last close."""
    opening, _, _, close, _ = reading.rows.values[reading.rows.milliseconds.argsort()].T
    if len(close) > 5 and np.mean(10 * np.abs(close[1:] - opening[:-1]) < np.abs(opening[1:] - close[:-1])) > 0.8:
        raise UserError(f"{reading.path} has no header, and seems to have the close before the open. {NAME_THEM}")


def _refuse_future(reading: FileContents, now: datetime) -> None:
    if (future := reading.rows.milliseconds > epoch(now) * 1000).any():
        row = int(future.argmax())
        when = stamp(reading.rows.milliseconds[row] // 1000)
        raise UserError(f"{reading.where(row)}: {when} is in the future. If the times are local, pass --timezone.")


def _left_out(numbers: list[int], why: str) -> str:
    return f"Left out {len(numbers)} {'row' if len(numbers) == 1 else 'rows'} {why}: {_rows(numbers)}."


def _rows(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
    return f"{'row' if len(numbers) == 1 else 'rows'} {', '.join(map(str, numbers[:5]))}{more}"
