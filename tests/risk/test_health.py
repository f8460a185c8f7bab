from datetime import timedelta

import pytest

from steadyhand.risk.health import Breaker, degradation
from steadyhand.settings.health import HealthSettings
from tests.support.memory import START

RULES = HealthSettings()


def at(seconds):
    return START + timedelta(seconds=seconds)


def after(breaker, outcomes, seconds=0):
    """`x` is a failure and `.` a success."""
    for outcome in outcomes:
        breaker = breaker.after("boom" if outcome == "x" else None, at(seconds), RULES)
    return breaker


def test_only_five_failures_in_a_row_open_a_breaker():
    assert not after(Breaker(), "xxxx.xxxx").down
    assert after(Breaker(), "xxxxx") == Breaker("open", 0, START, "boom")


def test_an_open_breaker_admits_nothing_for_a_minute():
    breaker = after(Breaker(), "xxxxx")
    assert [breaker.allows_call(at(seconds), RULES) for seconds in (59, 60)] == [False, True]
    assert after(breaker, "...", 59) == breaker


def test_it_is_down_until_the_third_success():
    trying = after(after(Breaker(), "xxxxx"), "..", 60)
    assert (trying.state, trying.down) == ("half_open", True)
    assert after(trying, ".", 61) == Breaker()


def test_one_failure_while_half_open_starts_the_wait_again():
    breaker = after(after(Breaker(), "xxxxx"), "..x", 60)
    assert [breaker.allows_call(at(seconds), RULES) for seconds in (119, 120)] == [False, True]
    assert after(breaker, "..", 120).down


@pytest.mark.parametrize(
    ("down", "strategies", "level"),
    [
        ("", "trend", 0),
        ("", "", 0),
        ("regime", "", 1),
        ("rebalancer", "trend", 1),
        ("model_selector", "trend", 1),
        ("trend", "trend swarm", 1),
        ("trend swarm", "trend swarm", 2),
        ("technical regime", "trend", 2),
        ("risk trend", "trend", 3),
        ("executor", "trend", 3),
        ("position_tracker", "trend", 3),
    ],
)
def test_the_level_is_that_of_the_worst_agent_down(down, strategies, level):
    assert degradation(down.split(), strategies.split()) == level
