"""Users' strategies that trade and fail at random. Each draw follows from the seed and the bar."""

import sys
from random import Random

from steadyhand import Parameter, Strategy
from steadyhand.strategies.agent import Agent
from steadyhand.strategies.technical import Technical

SEED = {"seed": Parameter(default=0, low=0, high=1000, step=1)}


def dice(agent, *occasion):
    return Random(repr((agent.name, agent.values["seed"], *occasion)))


def sometimes_fail(agent, method, bar, chance=0.02):
    draw = dice(agent, method, bar).random()
    if draw < chance / 3:
        sys.exit(0)
    if draw < chance:
        raise ValueError(f"{method} fails on bar {bar:.0f}")


def columns(history):
    return {"close": history.candles.close, "bar": history.candles.time // 3600}


class FlakyAnalyst(Agent):
    """It has a memory, which shows whether it took in each bar exactly once."""

    name = "flaky_analyst"
    parameters = SEED
    lookback = 3
    warmup = 2

    def analyze(self, history):
        return columns(history)

    def remember(self, previous, reading):
        sometimes_fail(self, "remember", reading["bar"])
        return reading | {"count": previous["count"] + 1 if previous else 0}


class RandomTrader(Strategy):
    """It opens, adds, cuts, reverses and closes. What it does also depends on every reading that it is given."""

    name = "random_trader"
    parameters = SEED
    lookback = 3
    needs = (FlakyAnalyst, Technical)

    def analyze(self, history):
        return columns(history)

    def describe(self, reading):
        sometimes_fail(self, "describe", reading["bar"])
        return "at random"

    def propose(self, view):
        sometimes_fail(self, f"propose {view.symbol}", view.reading["bar"])
        counts = [float(each.get("count", -1)) for each in (view.reading, view.others.get("flaky_analyst", {}))]
        random = dice(self, view.symbol, view.reading["bar"], *counts)
        if random.random() < 0.6:
            return None
        held = view.position.direction if view.position else random.choice((1, -1))
        direction = random.choice((held, held, held, held, -held, 0))
        return self.signal(
            view,
            direction,
            "at random",
            exposure=random.choice((0.25, 0.5, 0.75, 1.0)),
            strength=random.random(),
            stop=view.close * (1 - direction * random.uniform(-0.005, 0.08)) if random.random() < 0.7 else None,
            target=view.close * (1 + direction * 0.03) if random.random() < 0.2 else None,
        )


class RandomTraderWithMemory(RandomTrader):
    name = "random_with_memory"
    warmup = 4
    needs = ()

    def remember(self, previous, reading):
        sometimes_fail(self, "remember", reading["bar"], chance=0.01)
        return reading | {"count": previous["count"] + 1 if previous else 0}


class RandomTraderWithBadBars(RandomTrader):
    """Its `analyze` fails while a bad bar is in the history, and so on the whole history of a backtest."""

    name = "random_with_bad_bars"
    needs = ()

    def analyze(self, history):
        for bar in columns(history)["bar"].tolist():
            sometimes_fail(self, "analyze", bar)
        return columns(history)
