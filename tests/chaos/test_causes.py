"""The audit of causes finds what it is there to find."""

import time

from tests.chaos.causes import Causes
from tests.exchanges.engine import Engine


def enter(engine):
    time.sleep(0.002)
    engine.place("ETHUSDT", "buy", 1, by="api")
    stop = engine.place("ETHUSDT", "sell", 1, trigger=1900, by="api")
    time.sleep(0.002)
    return stop


def leave(engine, stop):
    engine.cancel(stop)
    engine.place("ETHUSDT", "sell", 1, by="api")


def test_a_close_explains_its_own_position_and_no_later_one():
    engine = Engine()
    causes = Causes(engine)
    causes.buys["ETHUSDT"] = 1
    stop = enter(engine)
    with causes.to_close("ETHUSDT"):
        leave(engine, stop)
    assert causes.findings() == {}
    leave(engine, enter(engine))
    assert {kind: len(cases) for kind, cases in causes.findings().items()} == {
        "sales without a cause": 1,
        "stops cancelled without a cause": 1,
        "entries that nobody asked for": 1,
    }
