import tracemalloc
from math import sqrt

import numpy as np
import pytest

from steadyhand.research.luck.returns import ReturnStats
from steadyhand.research.luck.verdict import confidence_text, judge

DAYS = 730
NOISE = np.random.default_rng(0).normal(0, 0.01, (3, 100))


def judged(returns, holdout=None):
    trials = [ReturnStats.of(np.asarray(row, float)) for row in returns]
    best = max(trials, key=lambda trial: trial.sharpe)
    return judge(trials, best, None if holdout is None else ReturnStats.of(np.asarray(holdout, float)))


def independent(random, trials=40):
    return random.normal(0, 0.01, (trials, DAYS))


def correlated(random):
    return 0.01 * (sqrt(0.9) * random.standard_t(4, DAYS) + sqrt(0.1) * random.standard_t(4, (40, DAYS)))


def crowded(random):
    """Most trials are near copies of the luckiest one, as a guided search leaves them."""
    returns = independent(random, 20)
    return [*returns, *(returns[returns.mean(axis=1).argmax()] + random.normal(0, 0.001, (100, DAYS)))]


def climbing(random):
    """Each of 20 switches reverses a bet of its own. After 10 random trials, the search keeps each flip that gains."""
    bets, tried = independent(random, 20) / sqrt(20), random.choice([-1, 1], (10, 20))
    for flip in 1 - 2 * np.eye(20):
        tried = np.vstack([tried, tried[(tried @ bets.sum(axis=1)).argmax()] * flip])
    return tried @ bets


@pytest.mark.parametrize("game", [independent, correlated, crowded, climbing])
def test_at_most_two_of_twenty_fair_games_are_called_an_edge(game):
    called = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        called += judged(game(random), holdout=random.normal(0, 0.01, 180)).is_edge

    assert called <= 2


def test_an_edge_at_a_few_values_is_found_though_it_spreads_the_trials():
    random = np.random.default_rng(0)
    luck = judged(independent(random) + 0.003 * (np.arange(40) < 10)[:, None], random.normal(0.003, 0.01, 180))

    assert luck.is_edge and luck.deflated_sharpe > 0.95 > luck.published_deflated_sharpe
    assert luck.overfit_probability < 0.05
    assert luck.verdict.startswith("This looks like an edge") and luck.verdict.endswith("gained in the holdout.")


def test_an_edge_that_all_trials_share_is_found_though_their_order_means_nothing():
    lucks = [judged(correlated(np.random.default_rng(seed)) + 0.003) for seed in range(10)]

    assert all(luck.is_edge and "no holdout has tested it" in luck.verdict for luck in lucks)
    assert 0.3 < np.mean([luck.overfit_probability for luck in lucks]) < 0.7
    assert "other trials' parameters may do as well" in max(lucks, key=lambda luck: luck.overfit_probability).verdict


@pytest.mark.parametrize("holdout", [[-0.001] * 90, [0.0] * 90, [0.5, -0.4] * 45])
def test_a_winner_that_makes_no_gain_in_the_holdout_is_no_edge(holdout):
    luck = judged(independent(np.random.default_rng(0)) + 0.003, holdout)

    assert luck.deflated_sharpe > 0.95 and not luck.is_edge
    assert "made no gain in the holdout" in luck.verdict


@pytest.mark.parametrize(
    ("holdout", "is_edge", "words"),
    [
        (None, False, "there is no holdout to rule that out"),
        ([0.011, -0.01] * 45, False, "too small or too brief"),
        ([0.01, 0.02] * 5, False, "too small or too brief"),
        ([0.02, -0.01] * 45, True, "looks like an edge"),
    ],
)
def test_an_edge_that_only_the_guided_trials_show_needs_a_clear_holdout(holdout, is_edge, words):
    luck = judged(independent(np.random.default_rng(0)) + 0.003 * (np.arange(40) >= 30)[:, None], holdout)

    assert luck.deflated_sharpe > 0.95
    assert luck.is_edge == is_edge and words in luck.verdict


def test_a_winner_that_fails_in_the_holdout_is_no_edge():
    luck = judged(independent(np.random.default_rng(0)) + 0.003, [])

    assert not luck.is_edge and "failed with an error in the holdout" in luck.verdict


def test_a_gain_in_the_holdout_alone_is_no_edge():
    luck = judged(independent(np.random.default_rng(0)), [0.001] * 90)

    assert not luck.is_edge
    assert luck.verdict.startswith("This may be luck") and "though it gained in the holdout" in luck.verdict


def test_trials_that_reliably_lose_less_than_others_are_no_edge():
    luck = judged(independent(np.random.default_rng(0)) - np.linspace(0.002, 0.02, 40)[:, None])

    assert luck.overfit_probability == 0 and not luck.is_edge
    assert luck.verdict.startswith("No edge was found")


def test_the_winner_of_another_objective_is_judged_on_its_own_returns():
    returns = independent(np.random.default_rng(0)) + 0.003 * (np.arange(40) < 10)[:, None]
    trials = [ReturnStats.of(row) for row in returns]

    assert not judge(trials, trials[-1], None).is_edge


def test_repeated_trials_change_nothing():
    assert judged([*NOISE, *[NOISE[0]] * 20]) == judged(NOISE)


@pytest.mark.parametrize(
    ("returns", "reason"),
    [
        ([NOISE[0] + 0.01], "nothing to compare"),
        ([NOISE[0] + 0.01] * 5, "nothing to compare"),
        ([[0.0] * 100] * 3, "only 0 of 100 days"),
        ([[0.01] * 100, [0.02] * 100], "same return on every day"),
        (NOISE[:, :10] + 0.05, "only 10 of 10 days"),
        (NOISE[:, :1], "only 1 of 1 days"),
        ([[], []], "only 0 of 0 days"),
        ([[0.05] * 5 + [0.0] * 95, [0.0] * 100], "only 5 of 100 days"),
    ],
)
def test_too_little_evidence_is_said_to_tell_nothing(returns, reason):
    luck = judged(returns, [0.01] * 30)

    assert not luck.is_edge
    assert luck.verdict.startswith("Nothing can be told") and reason in luck.verdict
    for figure in (luck.deflated_sharpe, luck.published_deflated_sharpe, luck.overfit_probability):
        assert 0 <= figure <= 1


def test_trials_over_different_days_are_refused():
    with pytest.raises(ValueError, match="same days"):
        judged([NOISE[0], NOISE[1, :50]])


def test_a_confidence_is_never_rounded_up_to_the_mark():
    assert [confidence_text(value) for value in (0.9499, 0.95, 0.29, 1.0)] == ["0.94", "0.95", "0.29", "1.00"]


@pytest.mark.slow
def test_five_thousand_trials_take_little_memory():
    trials = [ReturnStats.of(row) for row in np.random.default_rng(0).normal(0, 0.01, (5000, 64))]
    tracemalloc.start()
    try:
        luck = judge(trials, trials[0], None)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert luck.distinct_trials == 5000 and peak < 100e6
