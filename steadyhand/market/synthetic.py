"""A made-up market for the demo and for tests.

A price depends on the seed, the asset and the instant alone, so any two spans agree where they overlap, and a cross
rate agrees with its two legs. The market rises and falls more tidily than a real one: results on it prove nothing.
"""

import math
import zlib
from datetime import datetime

import numpy as np

from steadyhand.model.candles import Candles, Floats, Funding, Times
from steadyhand.model.instrument import assets
from steadyhand.model.timeframe import DAY, SECONDS, Timeframe, epoch

CASH = {"USD": 1.0, "USDT": 1.0, "USDC": 1.0, "FDUSD": 1.0, "DAI": 1.0, "EUR": 1.1, "GBP": 1.25}
COINS = {"BTC": (30_000.0, 1.0), "ETH": (2_000.0, 1.15), "XRP": (0.5, 1.3), "SOL": (100.0, 1.4), "BNB": (300.0, 1.1)}
"""Each coin has a usual price in dollars, and a measure of how strongly it follows the whole market."""
REGIME = 28 * DAY
DAILY_VOLATILITY = 0.018
HOURLY_TURNOVER = 50e6
FUNDING_INTERVAL = 8 * 3_600
_SAMPLES = 6
_MOVES = np.array([(1, -1, 0), (1, 0, -1), (0, 1, -1), (-1, 1, 0), (-1, 0, 1), (0, -1, 1)])


def synthetic_candles(symbol: str, timeframe: Timeframe, start: datetime, end: datetime, seed: int) -> Candles:
    """Return the bars that open at or after `start` and have closed by `end`."""
    drawn: Timeframe = timeframe if SECONDS[timeframe] < SECONDS["1h"] else "1h"
    length = SECONDS[drawn]
    time = np.arange(-(-epoch(start) // length), epoch(end) // length, dtype=np.int64) * length
    if not len(time):
        return Candles.from_rows(timeframe, [])
    base, quote = assets(symbol)
    instants = time[0] + np.arange(len(time) * _SAMPLES + 1, dtype=np.int64) * (length // _SAMPLES)
    market = _regimes(instants, seed, "market") + _noise(instants, seed, "market")
    usual = _usual(base)[0] / _usual(quote)[0]
    price = usual * np.exp(_drift(base, market, instants, seed) - _drift(quote, market, instants, seed))
    price = price.round(max(2, 3 - math.floor(math.log10(usual))))
    inside, close = price[:-1].reshape(-1, _SAMPLES), price[_SAMPLES::_SAMPLES].copy()
    high, low = np.maximum(inside.max(axis=1), close), np.minimum(inside.min(axis=1), close)
    activity = 0.5 + _draw(time, seed, f"volume {base}") + 100 * np.log(high / low)
    volume = (activity * HOURLY_TURNOVER * length / 3_600 / _usual(base)[0]).round()
    return Candles(drawn, time, inside[:, 0].copy(), high, low, close, volume).resample(timeframe)


def synthetic_funding(symbol: str, start: datetime, end: datetime, seed: int) -> Funding:
    """Return the settlements from `start` to `end`, inclusive: near 0.01%, and for a day now and then, extreme."""
    first, last = -(-epoch(start) // FUNDING_INTERVAL), epoch(end) // FUNDING_INTERVAL
    time = np.arange(first, last + 1, dtype=np.int64) * FUNDING_INTERVAL
    base = assets(symbol)[0]
    mood = _draw(time // DAY, seed, f"crowd {base}")
    crowding = (mood > 0.95).astype(np.float64) - (mood < 0.05)
    size = _draw(time, seed, f"funding {base}")
    return Funding(time, np.where(crowding, crowding * (0.0006 + 0.0016 * size), 0.0003 * size - 0.00005).round(8))


def _usual(asset: str) -> tuple[float, float]:
    if asset in CASH:
        return CASH[asset], 0.0
    return COINS.get(asset, (1.0 + zlib.crc32(asset.encode()) % 200, 1.3))


def _drift(asset: str, market: Floats, instants: Times, seed: int) -> Floats:
    """Return the logarithm of the asset's price over its usual price."""
    if asset in CASH:
        return np.zeros(len(instants))
    return _usual(asset)[1] * (market + 0.25 * _regimes(instants, seed, asset) + 0.5 * _noise(instants, seed, asset))


def _regimes(instants: Times, seed: int, name: str) -> Floats:
    """Make seasons of three regimes, one up, one down and one sideways, in any order. Each ends where it began."""
    shifted = instants + int(_draw(np.zeros(1, np.int64), seed, f"phase {name}")[0] * 3 * REGIME)
    seasons = np.arange(shifted[0] // (3 * REGIME) - 1, shifted[-1] // (3 * REGIME) + 2)
    moves = _MOVES[(_draw(seasons, seed, f"order {name}") * len(_MOVES)).astype(np.intp)]
    levels = moves.cumsum(axis=1) * (0.25 + 0.2 * _draw(seasons, seed, f"size {name}"))[:, None]
    regimes = np.arange(3 * seasons[0], 3 * seasons[-1] + 3)
    ends = (regimes + 0.75 + 0.5 * _draw(regimes, seed, f"length {name}")) * REGIME
    path: Floats = np.interp(shifted, ends, levels.ravel())
    return path


def _noise(instants: Times, seed: int, name: str) -> Floats:
    """Sum layers of noise from a minute to days long, each as large as a random walk is over that time."""
    path = np.zeros(len(instants))
    for length in (70 * 3**layer for layer in range(9)):
        knot, into = np.divmod(instants, length)
        before, after = (_draw(knot + step, seed, f"{name} {length}") - 0.5 for step in (0, 1))
        path += (before + (after - before) * into / length) * 1.6 * DAILY_VOLATILITY * math.sqrt(length / DAY)
    return path


def _draw(index: Times, seed: int, name: str) -> Floats:
    """Return a number in [0, 1) for each index, the same in every process: SplitMix64 of the index."""
    bits = (index.astype(np.uint64) + np.uint64(zlib.crc32(f"{seed} {name}".encode()) << 32)) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    fraction: Floats = ((bits ^ (bits >> 31)) >> 11) / 2.0**53
    return fraction
