"""Users' strategies for tests, named in a config as `tests.support.strategies:AlwaysLong`."""

import logging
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


class Blocked(AlwaysLong):
    name = "blocked"

    def propose(self, view):
        threading.Event().wait()


class Talking(AlwaysLong):
    name = "talking"

    def propose(self, view):
        logging.getLogger("mine").warning("odd volume")
        print("100% sure")


class InAndOut(AlwaysLong):
    name = "in_and_out"

    def propose(self, view):
        return self.signal(view, 0, "enough") if view.position else super().propose(view)


def named(*kinds):
    return [f"{__name__}:{kind.__name__}" for kind in kinds]
