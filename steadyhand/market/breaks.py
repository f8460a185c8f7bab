"""Finds where a symbol's candles break off, by a jump or a delisting, so that nothing is carried or read across."""

from datetime import datetime, timedelta
from decimal import Decimal
from math import sqrt

import numpy as np

from steadyhand.errors import Unavailable
from steadyhand.market.jumps import Jump, find_jumps, first_new_price
from steadyhand.market.market import Market
from steadyhand.model.candles import Candles
from steadyhand.model.money import exact, plain
from steadyhand.model.timeframe import SECONDS, Timeframe, utc
from steadyhand.model.universe_state import MarketBreak

_MINUTES_SEARCHED, _BARS_SEARCHED = 700, 200
_MOST_READINGS = 3


def since_last_jump(candles: Candles) -> Candles:
    """Returns the bars that have only the prices since the latest jump."""
    jumps = find_jumps(candles)
    return candles[jumps[-1].index + jumps[-1].inside_bar :] if jumps else candles


def without_mixed_bars(symbol: str, candles: Candles, timeframe: Timeframe) -> tuple[Candles, list[MarketBreak]]:
    """Returns the candles in that timeframe, and their jumps. A bar with prices from both sides of one is left out.

    The jumps are looked for before resampling too, which could hide one inside a longer bar.
    """
    bars, length = candles.resample(timeframe), SECONDS[timeframe]
    starts: dict[int, Jump] = {}
    for source in (candles,) if bars is candles else (candles, bars):
        for jump in find_jumps(source):
            if (start := _first_clean_bar(jump, source, timeframe)) > jump.time:
                bars = bars[bars.time != start - length]
            starts.setdefault(start, jump)
    breaks = {}
    for start, jump in sorted(starts.items()):
        if 0 < (row := int(np.searchsorted(bars.time, start))) < len(bars):
            last, first = exact(bars.close.item(row - 1)), exact(first_new_price(bars, row))
            opened = bars.time.item(row)
            breaks[row] = MarketBreak(symbol, utc(opened), utc(opened + length), last, first, jump.describe(symbol))
    return bars, list(breaks.values())


def end_of_candles(symbol: str, candles: Candles) -> MarketBreak:
    time, price = utc(candles.close_time.item(-1)), exact(candles.close.item(-1))
    description = f"The candles of {symbol} end on {time:%F %H:%M} at {plain(price)}, so it counts as delisted."
    return MarketBreak(symbol, time, time, price, None, description)


async def jump_between(
    market: Market, symbol: str, old: Decimal, new: Decimal, timeframe: Timeframe, now: datetime
) -> MarketBreak | None:
    """Returns the jump that lies between two prices of a live market, or None, once two readings of its bars agree."""
    readings: list[MarketBreak | None] = []
    for _ in range(_MOST_READINGS):
        if (found := await _read_jump(market, symbol, old, new, timeframe, now)) in readings:
            return found
        readings.append(found)
    raise Unavailable("the readings of its candles disagree")


async def _read_jump(
    market: Market, symbol: str, old: Decimal, new: Decimal, timeframe: Timeframe, now: datetime
) -> MarketBreak | None:
    searches: dict[Timeframe, int] = {timeframe: _BARS_SEARCHED, "1m": _MINUTES_SEARCHED}
    for searched, count in reversed(searches.items()):
        bars = await market.candles(symbol, searched, now + timedelta(seconds=SECONDS[searched]), count)
        for jump in reversed(find_jumps(bars)):
            middle = sqrt(jump.before * jump.after)
            if (old < middle < new) if jump.after > jump.before else (new < middle < old):
                start = _first_clean_bar(jump, bars, timeframe)
                return MarketBreak(
                    symbol, utc(start), now, exact(jump.before), exact(jump.after), jump.describe(symbol)
                )
    return None


def _first_clean_bar(jump: Jump, candles: Candles, timeframe: Timeframe) -> int:
    """Returns the earliest open of a bar in that timeframe which has no price from before the jump."""
    length = SECONDS[timeframe]
    start = jump.time // length * length
    return start + length if jump.inside_bar or candles.time[jump.index - 1] >= start else start
