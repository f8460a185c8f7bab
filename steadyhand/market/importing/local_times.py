"""Turns the times of a zone's clocks into UTC, through the hour that comes twice when the clocks go back."""

from collections.abc import Callable
from datetime import tzinfo

import numpy as np
import pandas as pd

from steadyhand.errors import UserError
from steadyhand.market.checks import Mask, settlement, stamp
from steadyhand.model.candles import Times
from steadyhand.model.timeframe import DAY

Fail = Callable[[int, str], UserError]
"""Makes the error for the cell at a position."""

_NEIGHBOURS = 6
"""This many rows on each side show the spacing. Exchanges change the interval of funding, so far rows do not."""


def in_utc(local: Times, zone: tzinfo, fail: Fail) -> Times:
    """Returns milliseconds since the epoch for the rows' local times, which are in the file's order."""
    wall = pd.DatetimeIndex(local.astype("datetime64[ms]"))
    readings = [wall.tz_localize(zone, np.full(len(wall), summer), nonexistent="NaT") for summer in (True, False)]
    if readings[0].hasnans:
        raise fail(int(readings[0].isna().argmax()), f"was skipped when the clocks went forward in {zone}")
    early, late = np.sort([each.tz_convert(None).to_numpy("datetime64[ms]").astype(np.int64) for each in readings], 0)
    twice = np.flatnonzero(early != late)[:: -1 if local[0] > local[-1] else 1]
    certain = np.unique(settlement(early[early == late]))
    times: Times = early.copy()
    days = local[twice] // (DAY * 1000)
    for day in np.unique(days):
        rows = twice[days == day]
        second_time = _second_time(settlement(early[rows]), settlement(late[rows]), certain)
        if second_time is None:
            row = int(rows.min())
            raise fail(
                row,
                f"came twice when the clocks went back in {zone}, and the rows beside it do not show which is meant. "
                f"Write it as {stamp(early[row] // 1000)} or {stamp(late[row] // 1000)}",
            )
        times[rows] = np.where(second_time, late[rows], early[rows])
    return times


def _second_time(early: Times, late: Times, certain: Times) -> Mask | None:
    """Returns which rows of one repeated hour, oldest first, are of its second time, or None if nothing tells."""
    at = int(certain.searchsorted(early[0]))
    near = certain[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]
    spacing = int(np.gcd.reduce(np.append(near, DAY))) if len(near) > 1 else 1
    # Among rows at 16:00 and 08:00 UTC, one at 00:00 fits and one at 01:00 does not.
    early_fit, late_fit = np.gcd(early, spacing), np.gcd(late, spacing)
    if (early_fit != late_fit).all():
        by_spacing: Mask = late_fit > early_fit
        return by_spacing
    steps = np.diff(early)
    turns = np.flatnonzero(steps < 0 if (steps < 0).any() else steps == 0)
    if len(turns):
        return np.arange(len(early)) > turns[0] if len(turns) == 1 else None
    # The file has only one of the two hours: that which joins its other rows without a gap.
    follows, precedes = early[0] - spacing in near, late[-1] + spacing in near
    return None if follows == precedes else np.full(len(early), precedes)
