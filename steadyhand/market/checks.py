"""What makes a bar or a funding rate believable, and the error that names the row that is not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyhand.errors import UserError
from steadyhand.model.candles import Candles, Floats, Funding, Times
from steadyhand.model.timeframe import SECONDS, Timeframe

Mask = NDArray[np.bool_]
Where = Callable[[int], str]
"""Names the place that a row came from, such as `prices.csv, row 12`."""

EARLIEST, LATEST = 0, 4_102_444_800  # 1970 and 2100
LARGEST_RATE = 0.1
"""Exchanges cap funding at a few percent, so a larger number is a percentage or not a rate."""


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """Rows in a file's own order. `values` has the five columns of a bar, or the one of a funding rate."""

    milliseconds: Times
    values: Floats

    def __len__(self) -> int:
        return len(self.milliseconds)


def stamp(seconds: int) -> str:
    return f"{np.datetime64(int(seconds), 's')}Z"


def settlement(milliseconds: Times) -> Times:
    """Return the times of settlement, which are whole minutes, while exchanges stamp the record a moment off."""
    return (milliseconds + 30_000) // 60_000 * 60


def bar_faults(rows: Rows, timeframe: Timeframe) -> dict[str, Mask]:
    """Return, for each thing that can be wrong with a bar, the rows that have it."""
    opening, high, low, close, volume = rows.values.T
    return {
        "the time is not between 1970 and 2100": _out_of_time(rows),
        "a price or the volume is not a number": ~np.isfinite(rows.values).all(axis=1),
        "a price is zero or negative": (opening <= 0) | (high <= 0) | (low <= 0) | (close <= 0),
        "the high is below the low": high < low,
        "the open or the close is outside the low and the high": (np.maximum(opening, close) > high)
        | (np.minimum(opening, close) < low),
        "the volume is negative": volume < 0,
        f"no {timeframe} bar opens at this time in UTC": rows.milliseconds % (SECONDS[timeframe] * 1000) != 0,
    }


def rate_faults(rows: Rows) -> dict[str, Mask]:
    rate = rows.values[:, 0]
    return {
        "the time is not between 1970 and 2100": _out_of_time(rows),
        "the rate is not a number": ~np.isfinite(rate),
        f"the rate is beyond {LARGEST_RATE:.0%} an interval; 0.0001 means 0.01%": np.abs(rate) > LARGEST_RATE,
    }


def faulty(faults: dict[str, Mask]) -> Mask:
    anything: Mask = np.logical_or.reduce(list(faults.values()))
    return anything


def describe(values: Floats) -> str:
    names = ("open", "high", "low", "close", "volume") if len(values) > 1 else ("rate",)
    return ", ".join(f"{name} {value:.15g}" for name, value in zip(names, values, strict=True))


def checked_candles(rows: Rows, timeframe: Timeframe, where: Where) -> Candles:
    """Return the rows as bars, oldest first, with exact repeats dropped."""
    _refuse(rows, bar_faults(rows, timeframe), where)
    time, values = _in_order(rows.milliseconds // 1000, rows.values, where, "bars")
    return Candles(timeframe, time, *np.ascontiguousarray(values.T))


def checked_funding(rows: Rows, where: Where) -> Funding:
    _refuse(rows, rate_faults(rows), where)
    time, values = _in_order(settlement(rows.milliseconds), rows.values, where, "rates")
    return Funding(time, values[:, 0].copy())


def refuse_coarser(candles: Candles, source: object, remedy: str) -> None:
    """Refuse coarser bars: daily ones pass for hourly ones with gaps, and every indicator would be wrong."""
    if len(candles) > 20 and (spacing := int(np.diff(candles.time).min())) > SECONDS[candles.timeframe]:
        raise UserError(
            f"{source} should hold {candles.timeframe} bars, but none are less than {spacing // 60} minutes apart. "
            f"{remedy}"
        )


def _out_of_time(rows: Rows) -> Mask:
    return (rows.milliseconds < EARLIEST * 1000) | (rows.milliseconds >= LATEST * 1000)


def _refuse(rows: Rows, faults: dict[str, Mask], where: Where) -> None:
    bad = np.flatnonzero(faulty(faults))
    if len(bad):
        row = int(bad[0])
        reason = next(reason for reason, mask in faults.items() if mask[row])
        others = f" {len(bad)} rows in all are faulty." if len(bad) > 1 else ""
        when = stamp(rows.milliseconds[row] // 1000)
        raise UserError(f"{where(row)}: {reason} ({when}: {describe(rows.values[row])}).{others}")


def _in_order(time: Times, values: Floats, where: Where, kind: str) -> tuple[Times, Floats]:
    if (time[1:] > time[:-1]).all():
        return time, values
    order = time.argsort(kind="stable")
    time, values = time[order], values[order]
    repeated = time[1:] == time[:-1]
    clashes = np.flatnonzero(repeated & (values[1:] != values[:-1]).any(axis=1))
    if len(clashes):
        at = clashes[0]
        raise UserError(
            f"{where(int(order[at + 1]))}: {stamp(time[at])} has two different {kind}: {describe(values[at + 1])} "
            f"here, and {describe(values[at])} in {where(int(order[at]))}. Delete one of them."
        )
    first = np.append(True, ~repeated)
    return time[first], values[first]
