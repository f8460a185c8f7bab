from dataclasses import replace

import pytest

from steadyhand.council.styles import AGGRESSIVE, CONSERVATIVE, FLAT, NEUTRAL, STYLES, next_stance, rule_based_pitch
from tests.support.council import CLOSE, HOLD, RISING, long, short

HELD, _, _ = next_stance(NEUTRAL, FLAT, long(), 100)


def test_the_plain_rules_stop_two_atr_away_and_aim_past_their_least_reward():
    stances = [next_stance(style, FLAT, rule_based_pitch(style, 100, RISING, "up"), 100)[0] for style in STYLES]

    assert [(each.exposure, each.stop, each.target) for each in stances] == [
        (0.5, 98, 107.5),
        (0.75, 98, 105),
        (1, 98, 103.75),
    ]


def test_the_conservative_rule_waits_for_the_regime_and_the_aggressive_one_for_nothing():
    assert rule_based_pitch(CONSERVATIVE, 100, RISING, "range").action == "CLOSE"
    assert rule_based_pitch(NEUTRAL, 100, RISING, "down").action == "LONG"
    assert rule_based_pitch(AGGRESSIVE, 100, RISING | {"ema_fast": 98}, "up").action == "SHORT"


@pytest.mark.parametrize(
    ("pitch", "code"),
    [
        (long(stop=None), "no_stop"),
        (long(stop=-5), "no_stop"),
        (long(stop=105, target=120), "stop_wrong_side"),
        (long(stop=50, target=101), "reward_to_risk"),
        (long(stop=1, target=1e300), "no_target"),
        (long(target=None), "no_target"),
        (long(confidence=0.59), "confidence"),
        (long(size=-1), "no_size"),
    ],
)
def test_an_impossible_pitch_is_vetoed_against_the_real_price(pitch, code):
    stance, fresh, veto = next_stance(NEUTRAL, FLAT, pitch, 100)

    assert (stance, fresh, veto.split(":")[0]) == (FLAT, False, code)


def test_no_size_gets_past_the_styles_position():
    assert next_stance(CONSERVATIVE, FLAT, long(size=471), 100)[0].exposure == 0.5


@pytest.mark.parametrize("pitch", [HOLD, None, long(confidence=0.1)])
def test_holding_abstaining_and_a_vetoed_renewal_keep_the_stance(pitch):
    assert next_stance(NEUTRAL, HELD, pitch, 101)[:2] == (HELD, False)


@pytest.mark.parametrize(
    ("pitch", "price"), [(CLOSE, 100), (replace(short(), stop=None), 100), (HOLD, 89), (None, 141)]
)
def test_a_stance_ends_when_closed_or_turned_against_or_past_its_levels(pitch, price):
    assert next_stance(NEUTRAL, HELD, pitch, price)[0] == FLAT
