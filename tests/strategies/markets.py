"""Markets for the agents' tests, and the way a desk runs an agent over one."""

from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd

from steadyhand.model.candles import Candles, Funding, History
from steadyhand.model.position import Position, TrackRecord
from steadyhand.model.timeframe import DAY, SECONDS, utc
from steadyhand.strategies.strategy import View
from steadyhand.strategies.technical import HIGHER
from tests.support.shared import shared_data

START = 1_609_459_200


def market(closes, timeframe="4h", volume=None, funding=None):
    close = np.asarray(closes, dtype=float)
    opens = np.append(close[:1], close[:-1])
    time = START + SECONDS[timeframe] * np.arange(len(close))
    volume = 100.0 + 10 * (np.arange(len(close)) % 7) if volume is None else np.full(len(close), float(volume))
    candles = Candles(
        timeframe, time, opens, np.fmax(opens, close) * 1.001, np.fmin(opens, close) * 0.999, close, volume
    )
    if funding is None:
        settled = np.arange(START, START + SECONDS[timeframe] * len(close) + 1, 8 * 3600)
        funding = Funding(settled, np.random.default_rng(1).normal(0, 0.001, len(settled)))
    return history_of(candles, funding)


def history_of(candles, funding):
    longer = HIGHER.get(candles.timeframe)
    return History("BTC/USDT", candles, {longer: candles.resample(longer)} if longer else {}, funding)


def walk(bars, seed=0, drift=0.0, sigma=0.01):
    return 100 * np.exp(np.cumsum(np.random.default_rng(seed).normal(drift, sigma, bars)))


@cache
def real(name, timeframe="4h"):
    def table(kind):
        frame = pd.read_csv(shared_data("candles") / f"{name}-{kind}.csv.gz")
        time = pd.to_datetime(frame.pop("timestamp"), utc=True, format="ISO8601")
        return time.dt.as_unit("s").astype("int64").to_numpy(), frame.to_numpy(float)

    settled, rates = table("funding")
    candles = Candles.from_rows("1h", np.column_stack(table("1h")))
    return history_of(candles.resample(timeframe), Funding(settled, rates[:, 0]))


def as_the_desk_sees(history, agent, bar):
    now = utc(history.candles.close_time[bar])
    return History(
        history.symbol,
        history.candles.closed_by(now, agent.lookback),
        {timeframe: history.higher[timeframe].closed_by(now, count) for timeframe, count in agent.higher.items()},
        history.funding.between(utc(now.timestamp() - 3 * DAY), now),
    )


def rows(agent, history):
    """Each bar's row, or None where it has no reading."""
    columns = agent.columns(history)
    if not columns:
        return []
    table = np.column_stack(list(columns.values()))
    known = np.isfinite(table).all(axis=1).tolist()
    return [dict(zip(columns, row, strict=True)) if ok else None for row, ok in zip(table.tolist(), known, strict=True)]


def readings(agent, history):
    memory, result = None, []
    for row in rows(agent, history):
        if row is not None:
            row = memory = agent.remember(memory, row)
        result.append(row)
    return result


def view(reading, *, close=100.0, time=START, others=None, position=None, record=None):
    return View(
        "BTC/USDT", utc(time), close, reading, others or {}, position, record or TrackRecord(), 0.01, 1.0, "risk_on"
    )


def holding(exposure=1.0):
    return Position(
        "BTC/USDT", "any", utc(START), "id", Decimal(1), Decimal(100), Decimal(90), Decimal(90), exposure=exposure
    )


def signals(strategy, history):
    """What a strategy that holds nothing proposes at each bar."""
    others = {kind.name: rows(kind(strategy.timeframe), history) for kind in strategy.needs}
    closes, times = history.candles.close.tolist(), history.candles.close_time.tolist()
    return [
        reading
        and strategy.propose(
            view(reading, close=closes[bar], time=times[bar], others={n: r[bar] for n, r in others.items() if r[bar]})
        )
        for bar, reading in enumerate(readings(strategy, history))
    ]
