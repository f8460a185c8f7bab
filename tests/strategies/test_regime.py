from decimal import Decimal

import numpy as np
import pytest

from steadyhand.strategies.regime import (
    DOWN,
    HIGH,
    LOW,
    NORMAL,
    RANGE,
    UNKNOWN,
    UP,
    Regime,
    mood,
    size_factor,
    trend_of,
)
from tests.strategies.markets import market, readings, walk


def last(closes):
    return readings(Regime("4h"), market(closes))[-1]


def swings(*sizes):
    """A market that goes nowhere, by steps of the given sizes."""
    steps = np.concatenate(sizes)
    return 100 + steps * (-1) ** np.arange(len(steps))


def test_it_tells_trends_from_a_range():
    assert trend_of(last(walk(300, drift=0.01))) == "up"
    assert trend_of(last(walk(300, drift=-0.01))) == "down"
    assert trend_of(last(swings(np.ones(300)))) == "range"
    assert trend_of(None) == "unknown"


def test_volatility_is_judged_against_its_own_median():
    assert last(swings(np.ones(300)))["volatility"] == NORMAL
    assert last(swings(np.ones(300), np.full(20, 4)))["volatility"] == HIGH
    assert last(swings(np.ones(300), np.full(30, 0.1)))["volatility"] == LOW
    assert last(swings(np.ones(80)))["volatility"] == UNKNOWN


@pytest.mark.parametrize(
    ("key", "seen", "expected"),
    [
        ("trend", [UP, UP, DOWN, UP, DOWN, DOWN], [UNKNOWN, UP, UP, UP, UP, DOWN]),
        ("trend", [UP, UP, UNKNOWN, UNKNOWN, RANGE, RANGE], [UNKNOWN, UP, UP, UP, UP, RANGE]),
        ("volatility", [LOW, LOW, HIGH, LOW, HIGH, HIGH], [UNKNOWN, LOW, LOW, LOW, LOW, HIGH]),
    ],
)
def test_a_change_must_hold_two_bars(key, seen, expected):
    memory, states = None, []
    for value in seen:
        memory = Regime("4h").remember(memory, {"trend_seen": UP, "volatility_seen": NORMAL, f"{key}_seen": value})
        states.append(memory[key])
    assert states == expected


@pytest.mark.parametrize(
    ("trend", "volatility", "factor", "expected_mood"),
    [
        (UP, NORMAL, "1", "risk_on"),
        (DOWN, LOW, "1", "risk_off"),
        (RANGE, NORMAL, "0.75", "transition"),
        (UP, HIGH, "0.5", "stressed"),
        (RANGE, HIGH, "0.375", "stressed"),
        (UP, UNKNOWN, "0.5", "risk_on"),
        (UNKNOWN, UNKNOWN, "0.5", "transition"),
    ],
)
def test_size_and_mood_follow_the_regime(trend, volatility, factor, expected_mood):
    reading = {"trend": trend, "volatility": volatility}
    assert (size_factor(reading), mood(reading)) == (Decimal(factor), expected_mood)


def test_no_reading_halves_the_size():
    assert (size_factor(None), mood(None)) == (Decimal("0.5"), "transition")


def test_a_regime_that_does_not_exist_is_rejected():
    assert not Regime("4h").sound({"trend": 7.0, "volatility": NORMAL})
