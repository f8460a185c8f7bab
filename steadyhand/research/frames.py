"""Reads candles and funding rates from a user's DataFrames, which it never changes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from steadyhand.errors import UserError
from steadyhand.market.checks import Rows, checked_candles, checked_funding
from steadyhand.market.folder import checked_symbol
from steadyhand.market.importing.headings import PRICES, candidates, is_closing_time
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import market_from
from steadyhand.market.selection import is_candidate
from steadyhand.model.candles import Candles, Floats, Funding, Times
from steadyhand.model.instrument import assets
from steadyhand.model.timeframe import SECONDS, Timeframe
from steadyhand.settings.desk import Settings

_FUNDING = "-FUNDING"
_TIME_COLUMNS = ("timestamp", "open_time", "datetime", "date", "time")
_FIRST_UNIX_TIME = 10**8
"""Smaller numbers are row numbers or dates like 20210401, since as seconds they would lie before 1974."""


class Frames:
    """DataFrames by symbol, in the place of a data folder. Funding rates have keys like `BTC/USDT-funding`."""

    def __init__(self, data: Mapping[Any, object]) -> None:
        self._candles: dict[str, object] = {}
        self._rates: dict[str, object] = {}
        for key, frame in data.items():
            name = str(key).upper()
            kept, pair = self._rates if name.endswith(_FUNDING) else self._candles, _pair(name.removesuffix(_FUNDING))
            if pair in kept:
                raise UserError(f"data has {pair} twice, the second time as {key!r}")
            kept[pair] = frame
        if strays := sorted(self._rates.keys() - self._candles.keys()):
            raise UserError(f"data has funding rates for {strays[0]}, and no candles")

    def market(self, settings: Settings) -> RecordedMarket:
        """Reads the config's symbols, or for a universe every candidate. References are read when they are needed."""
        universe = settings.universe
        symbols = [s for s in sorted(self._candles) if is_candidate(s, universe)] if universe else settings.symbols
        return market_from(settings, symbols, partial(self._series, settings))

    def _series(self, settings: Settings, symbol: str) -> tuple[Candles, Funding]:
        return self._bars(symbol, settings.timeframe), self._funding(symbol, settings.perpetual)

    def _bars(self, symbol: str, timeframe: Timeframe) -> Candles:
        """Returns the symbol's bars, which may be finer than `timeframe`. A row without any price is a missing bar."""
        if _pair(symbol) not in self._candles:
            held = ", ".join(sorted(self._candles)[:12]) + (", ..." if len(self._candles) > 12 else "")
            raise UserError(
                f"data has no DataFrame for {symbol}, which the desk needs; it has {held or 'none'}. "
                'Add it. The config names what is traded, as in {"preset": "trend", "symbols": [...]}.'
            )
        source = f"the DataFrame of {symbol}"
        frame = _flat(self._candles[_pair(symbol)], source)
        values = np.column_stack([_numbers(frame, role, symbol, source) for role in (*PRICES, "volume")])
        kept = np.flatnonzero(~np.isnan(values[:, : len(PRICES)]).all(axis=1))
        if not len(kept):
            raise UserError(f"{source} holds no bars")
        rows = Rows(_milliseconds(frame, source)[kept], values[kept])
        own = _timeframe(rows.milliseconds, timeframe, source)
        return checked_candles(rows, own, partial(_place, source, kept))

    def _funding(self, symbol: str, is_paid: bool) -> Funding:
        """Returns the symbol's funding rates, which are empty if none were given."""
        pair, source = _pair(symbol), f"the funding of {symbol}"
        if (given := self._rates.get(pair)) is None:
            headings = map(str, getattr(self._candles.get(pair), "columns", ()))
            if is_paid and (column := next((name for name in headings if "funding" in name.lower()), None)):
                raise UserError(
                    f"the DataFrame of {symbol} has the column {column!r}, which does not say when funding was paid: "
                    f'give the rates as data["{symbol}-funding"], with one row for each payment, or drop the column'
                )
            return Funding()
        frame = _flat(given.to_frame("rate") if isinstance(given, pd.Series) else given, source)
        # freqtrade stores funding as candles, with the rate as the open.
        is_freqtrades = "open" in frame.columns and not candidates(list(frame.columns), "rate")
        rates = _numbers(frame, "open" if is_freqtrades else "rate", symbol, source)
        kept = np.flatnonzero(~np.isnan(rates))
        rows = Rows(_milliseconds(frame, source)[kept], rates[kept, None])
        return checked_funding(rows, partial(_place, source, kept))


def _pair(symbol: str) -> str:
    return checked_symbol(symbol).partition(":")[0]


def _place(source: str, kept: Times, row: int) -> str:
    return f"{source}, iloc[{kept[row]}]"


def _flat(given: object, source: str) -> pd.DataFrame:
    """Returns the frame with one level of headings, in small letters, and with a MultiIndex as columns."""
    if not isinstance(given, pd.DataFrame):
        raise UserError(f"{source} must be a pandas DataFrame, not {type(given).__name__}")
    frame = given.reset_index(allow_duplicates=True) if given.index.nlevels > 1 else given
    # yfinance has the ticker as a second level.
    levels = [frame.columns.get_level_values(level) for level in range(frame.columns.nlevels)]
    headings = max(levels, key=lambda level: level.nunique())
    return frame.set_axis([str(heading).strip().lower() for heading in headings], axis="columns")


def _column(frame: pd.DataFrame, name: str, source: str) -> "pd.Series[Any]":
    if list(frame.columns).count(name) > 1:
        raise UserError(f"{source} has more than one column named {name}")
    return frame[name]


def _numbers(frame: pd.DataFrame, role: str, symbol: str, source: str) -> Floats:
    headings, name = list(frame.columns), role
    if role not in headings:
        ranked = candidates(headings, role, assets(symbol))
        if not ranked or (len(ranked) > 1 and ranked[0][0] == ranked[1][0]):
            raise UserError(f"{source} needs a column named {role}; it has {', '.join(headings[:20]) or 'none'}")
        name = headings[ranked[0][1]]
    cells = _column(frame, name, source)
    try:
        # Unlike `to_numeric`, this reads a text to the last digit, as a data folder's file is read.
        return cells.to_numpy(np.float64, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise UserError(f"{source} has something in the column {name} that is not a number: {error}") from None


def _milliseconds(frame: pd.DataFrame, source: str) -> Times:
    times = _time_column(frame, source)
    if (missing := times.isna().to_numpy()).any():
        raise UserError(f"{source}, iloc[{missing.argmax()}]: the time is missing")
    try:
        if is_numeric_dtype(times) or infer_dtype(times) in ("integer", "floating"):
            numbers = times.to_numpy(np.int64)
            if (numbers < _FIRST_UNIX_TIME).any():
                raise UserError(f"{source} has the time {numbers.min()}, which is not a Unix time")
            # Seconds, milliseconds, microseconds or nanoseconds: Binance's files change from one to another.
            limits = [numbers < 10**11, numbers < 10**14, numbers < 10**17]
            return np.select(limits, [numbers * 1000, numbers, numbers // 1000], numbers // 10**6)
        if isinstance(times.dtype, pd.PeriodDtype):
            times = times.dt.start_time
        parsed = pd.DatetimeIndex(pd.to_datetime(times, utc=True, format="ISO8601", errors="coerce"))
    except (ValueError, TypeError, OverflowError) as error:
        raise UserError(f"cannot read the times in {source}: {error}") from None
    if parsed.hasnans:
        row = int(parsed.isna().argmax())
        raise UserError(
            f"{source}, iloc[{row}]: {times.iloc[row]!r:.60} is not a time like 2021-04-01 12:00; "
            "convert the times with pandas.to_datetime"
        )
    return parsed.tz_localize(None).to_numpy("datetime64[ms]").astype(np.int64)


def _time_column(frame: pd.DataFrame, source: str) -> "pd.Series[Any]":
    """Returns each row's time: from an index of times, or else a column, or else any index but row numbers."""
    index, headings = frame.index, list(frame.columns)
    opens = [headings[column] for _, column in candidates(headings, "time") if not is_closing_time(headings[column])]
    name = next((name for name in (*_TIME_COLUMNS, *opens) if name in headings), None)
    if is_closing_time(str(index.name)) and not name:
        raise UserError(f"{source} is indexed by {index.name}, and needs the time at which each bar opens")
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and not is_closing_time(str(index.name)):
        return index.to_series()
    if name == "date" and "time" in headings:
        time = _column(frame, "time", source)
        if time.astype(str).str.fullmatch(r"\d\d:\d\d(:\d\d)?").all():
            return _column(frame, name, source).astype(str).str.cat(time.astype(str), sep=" ")
        name = "time"
    if name:
        return _column(frame, name, source)
    if is_numeric_dtype(index) and (index < _FIRST_UNIX_TIME).any():
        raise UserError(f"{source} has no times: it needs a DatetimeIndex, or a column named date, time or timestamp")
    return index.to_series()


def _timeframe(milliseconds: Times, wanted: Timeframe, source: str) -> Timeframe:
    """Returns the frame's own timeframe, which is the most common distance between its bars."""
    steps, counts = np.unique(np.diff(np.unique(milliseconds)), return_counts=True)
    step = int(steps[counts.argmax()]) / 1000 if len(steps) else SECONDS[wanted]
    own = next((name for name, seconds in SECONDS.items() if seconds == step), None)
    if own is None or SECONDS[wanted] % step:
        raise UserError(
            f"the bars in {source} are mostly {own or f'{step:,.0f} s'} apart, and the desk's timeframe is {wanted}: "
            f"give {wanted} bars or finer ones that divide it, or set timeframe in the config"
        )
    return own
