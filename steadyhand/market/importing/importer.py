"""Importing a user's file into a data folder. Nothing is written until all of it has been read and checked."""

from dataclasses import replace as changed
from datetime import datetime
from pathlib import Path

from steadyhand.market.archive import Stored, add_candles, add_funding
from steadyhand.market.checks import checked_candles, checked_funding, refuse_coarser, settlement
from steadyhand.market.folder import checked_symbol
from steadyhand.market.importing.options import Options
from steadyhand.market.importing.reader import read_bars, read_rates


def import_candles(
    path: Path, symbol: str, folder: Path, options: Options, now: datetime, *, replace: bool = False
) -> Stored:
    symbol = checked_symbol(symbol)
    reading, timeframe = read_bars(path, symbol, options, now)
    candles = checked_candles(reading.rows, timeframe, reading.where)
    refuse_coarser(candles, path, "Leave out --timeframe.")
    times = reading.rows.milliseconds // 1000
    stored = add_candles(
        folder, symbol, candles, lambda at: reading.where(int((times == at).argmax())), replace=replace
    )
    return changed(stored, notes=tuple(reading.notes))


def import_funding(path: Path, symbol: str, folder: Path, options: Options, *, replace: bool = False) -> Stored:
    symbol = checked_symbol(symbol)
    reading = read_rates(path, symbol, options)
    funding = checked_funding(reading.rows, reading.where)
    times = settlement(reading.rows.milliseconds)
    stored = add_funding(
        folder, symbol, funding, lambda at: reading.where(int((times == at).argmax())), replace=replace
    )
    return changed(stored, notes=tuple(reading.notes))
