"""What a data folder covers, and where it has holes."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from steadyhand.errors import UserError
from steadyhand.market.archive import held_candles, held_times
from steadyhand.market.folder import Series, list_series
from steadyhand.market.jumps import jump_notes
from steadyhand.model.timeframe import SECONDS, Timeframe, utc

FUNDING_INTERVAL = 8 * 3_600
"""This is the longest interval that exchanges use. They shorten it at times, so only a longer wait is surely a gap."""


@dataclass(frozen=True, slots=True)
class Gap:
    start: datetime
    end: datetime
    """This is the time of the next row that exists."""
    missing: int


@dataclass(frozen=True, slots=True)
class Coverage:
    symbol: str
    timeframe: Timeframe | None
    """It is None for funding rates."""
    file: Path
    rows: int = 0
    first: datetime | None = None
    last: datetime | None = None
    gaps: list[Gap] = field(default_factory=list)
    error: str | None = None
    """This says why the file cannot be read."""
    jumps: tuple[str, ...] = ()
    """These sentences name the redenominations and reuses of the ticker."""


def folder_coverage(folder: Path) -> list[Coverage]:
    return [_coverage(series) for series in list_series(folder)]


def _coverage(series: Series) -> Coverage:
    name = series.symbol, series.timeframe, series.path
    try:
        bars = held_candles(series.folder, series.symbol, series.timeframe) if series.timeframe else None
        times = held_times(series) if bars is None else bars.time
    except UserError as error:
        return Coverage(*name, error=str(error))
    if not len(times):
        return Coverage(*name)
    step = SECONDS[series.timeframe] if series.timeframe else FUNDING_INTERVAL
    holes = np.flatnonzero(np.diff(times) > step)
    gaps = [
        Gap(utc(before + step), utc(after), (after - before - 1) // step)
        for before, after in zip(times[holes].tolist(), times[holes + 1].tolist(), strict=True)
    ]
    jumps = () if bars is None else jump_notes(series.symbol, bars)
    return Coverage(*name, len(times), utc(int(times[0])), utc(int(times[-1])), gaps, jumps=jumps)
