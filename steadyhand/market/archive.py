"""Adding to a data folder without losing what it holds."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from dataclasses import replace as changed
from datetime import datetime
from pathlib import Path

import numpy as np

from steadyhand.errors import UserError
from steadyhand.market.checks import Where, describe, stamp
from steadyhand.market.folder import Series, read_candles, read_funding, write_candles, write_funding
from steadyhand.market.jumps import jump_notes
from steadyhand.market.merge import bar_values, join_candles, join_funding
from steadyhand.model.candles import Candles, Floats, Funding, Times
from steadyhand.model.timeframe import Timeframe, utc


@dataclass(frozen=True, slots=True)
class Stored:
    """What an import or a download did to one file."""

    symbol: str
    timeframe: Timeframe | None
    """It is None for funding rates."""
    file: Path
    rows: int
    """This many rows were offered, from `first` to `last`."""
    first: datetime | None
    last: datetime | None
    added: int
    replaced: int
    total: int
    notes: tuple[str, ...] = ()
    jumps: tuple[str, ...] = ()
    """These sentences name the redenominations and reuses of the ticker that the file now holds."""


def held_times(series: Series) -> Times:
    if not series.timeframe:
        return read_funding(series.folder, series.symbol).time
    return held_candles(series.folder, series.symbol, series.timeframe).time


def held_candles(folder: Path, symbol: str, timeframe: Timeframe) -> Candles:
    """Return the bars in the file of that very timeframe, which are none if there is no such file."""
    exists = Series(folder, symbol, timeframe).files
    return read_candles(folder, symbol, timeframe) if exists else Candles.from_rows(timeframe, [])


def add_candles(folder: Path, symbol: str, new: Candles, where: Where, *, replace: bool = False) -> Stored:
    """Add bars, refusing one that differs from the folder's unless `replace`. `where` names the source of a time."""
    series = Series(folder, symbol, new.timeframe)
    with _locked(folder):
        held = held_candles(folder, symbol, new.timeframe)
        replaced = _clashes(series, (new.time, bar_values(new)), (held.time, bar_values(held)), where, replace)
        merged = join_candles([new, held])
        if replaced or len(merged) > len(held):
            write_candles(folder, symbol, merged)
    result = stored(series, new.time, len(merged) - len(held), len(merged), replaced)
    return changed(result, jumps=jump_notes(symbol, merged))


def add_funding(folder: Path, symbol: str, new: Funding, where: Where, *, replace: bool = False) -> Stored:
    series = Series(folder, symbol, None)
    with _locked(folder):
        held = read_funding(folder, symbol)
        replaced = _clashes(series, (new.time, new.rate[:, None]), (held.time, held.rate[:, None]), where, replace)
        merged = join_funding([new, held])
        if replaced or len(merged.time) > len(held.time):
            write_funding(folder, symbol, merged)
    return stored(series, new.time, len(merged.time) - len(held.time), len(merged.time), replaced)


def stored(series: Series, offered: Times, added: int, total: int, replaced: int = 0) -> Stored:
    first, last = (utc(int(offered[0])), utc(int(offered[-1]))) if len(offered) else (None, None)
    return Stored(series.symbol, series.timeframe, series.path, len(offered), first, last, added, replaced, total)


def _clashes(series: Series, new: tuple[Times, Floats], held: tuple[Times, Floats], where: Where, allow: bool) -> int:
    times, in_new, in_held = np.intersect1d(new[0], held[0], assume_unique=True, return_indices=True)
    ours, theirs = new[1][in_new], held[1][in_held]
    # A spreadsheet keeps 15 digits, so a file that has been through one still matches.
    clashes = np.flatnonzero(~np.isclose(ours, theirs, rtol=1e-14, atol=0).all(axis=1))
    if len(clashes) and not allow:
        at = clashes[0]
        raise UserError(
            f"{where(int(times[at]))}: {stamp(times[at])} has {describe(ours[at])}, but {series.path} already holds "
            f"{describe(theirs[at])}. {len(clashes)} of {len(times)} shared times differ. Pass --replace to overwrite "
            "them, or use another folder if the sources differ."
        )
    return len(clashes)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder, since two writers would each drop the other's rows. This leaves no lock file in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise UserError(f"Cannot use {folder} as a data folder: {error.strerror}.") from None
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
