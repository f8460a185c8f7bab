"""Users' strategies that trade and fail at random. Each draw follows from the seed and the bar."""

import sys
from random import Random

from steadyhand import Parameter, Strategy, Target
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


class RandomAdjuster(Strategy):
    """It moves its levels and its size by what its position says of itself."""

    name = "random_adjuster"
    parameters = SEED
    lookback = 3

    def analyze(self, history):
        return columns(history)

    def propose(self, view):
        position, random = view.position, dice(self, view.symbol, view.reading["bar"])
        if position is None:
            return self.signal(view, 1, "at random", exposure=0.5, tag="entry") if random.random() < 0.5 else None
        tag = f"{position.fills} {position.bars_held} {position.best_price}"
        stop = float(position.best_price) * random.uniform(0.88, 0.995) if random.random() < 0.5 else None
        target = view.close * random.uniform(0.995, 1.1) if random.random() < 0.2 else None
        return self.adjust(view, "at random", stop, target, random.choice((None, None, None, 0.3, 0.6, 0.9)), tag)


class RandomWeights(Strategy):
    """It wants more than there is room for, on both sides."""

    name = "random_weights"
    parameters = SEED
    lookback = 3

    def analyze(self, history):
        return columns(history)

    def targets(self, views):
        random, targets = dice(self, *(view.reading["bar"] for view in views.values())), {}
        for symbol, view in views.items():
            weight = random.choice((0.05, 0.1, 0.15, 0.3, -0.1))
            stop = view.close * (1 - random.uniform(0.01, 0.06) * (1 if weight > 0 else -1))
            if random.random() < 0.8:
                targets[symbol] = Target(weight, random.choice((stop, None)), tag=symbol)
        return targets if random.random() < 0.4 else None
