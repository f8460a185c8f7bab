"""Users' strategies for tests, named in a config as `tests.support.strategies:AlwaysLong`."""

import threading

from steadyhand import Strategy


class AlwaysLong(Strategy):
    name = "always_long"
    lookback = 5

    def analyze(self, history):
        return {"close": history.candles.close}

    def propose(self, view):
        return self.signal(view, 1, "it is a test", confidence=0.9, stop=0.9 * view.close)


class Raising(AlwaysLong):
    name = "raising"

    def propose(self, view):
        raise ZeroDivisionError("a user's mistake")


class Spinning(AlwaysLong):
    name = "spinning"

    def analyze(self, history):
        while True:
            threading.Event().wait(0.01)


class Blocked(AlwaysLong):
    name = "blocked"

    def propose(self, view):
        threading.Event().wait()


def named(*kinds):
    return [f"{__name__}:{kind.__name__}" for kind in kinds]
