from math import exp, tanh

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyhand.strategies.swarm.softmax import gate

voices = st.lists(st.tuples(st.floats(-1e3, 1e3), st.floats(0.05, 1)), min_size=1, max_size=6)


@given(voices)
@settings(derandomize=True, deadline=None, max_examples=60)
def test_negating_every_score_negates_the_output_and_keeps_the_shares(voices):
    scores, weights = zip(*voices, strict=True)
    combined, shares = gate(scores, weights)
    assert gate([-score for score in scores], weights) == (-combined, shares)
    assert sum(shares) == pytest.approx(1)
    assert -1 <= combined <= 1


def test_one_mild_long_among_strong_shorts_is_a_short():
    assert gate([0.5, -3, -3, -3], [1] * 4)[0] < -0.99


def test_shares_follow_weight_and_size_at_the_scores_own_temperature():
    temperature = 1.5 / 2**0.5
    first, second = 0.2 * exp(2 / temperature), 0.6 * exp(1 / temperature)
    share = first / (first + second)
    combined, shares = gate([2, -1], [0.2, 0.6])
    assert shares == pytest.approx([share, 1 - share])
    assert combined == pytest.approx(tanh(2 * share - (1 - share)))


def test_equal_scores_are_shared_by_weight_alone():
    assert gate([900, 900], [0.1, 0.3])[1] == pytest.approx([0.25, 0.75])


def test_no_scores_give_no_direction():
    assert gate([], []) == (0, [])
