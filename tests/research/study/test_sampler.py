"""The search itself, on made-up scores."""

from concurrent.futures import ThreadPoolExecutor
from random import Random
from statistics import mean
from time import sleep

import pytest

from steadyhand.research.study.local_search import search_locally
from steadyhand.research.study.sampler import Sampler
from steadyhand.research.study.space import Dimension, Space
from steadyhand.research.study.trial import Trial, best_of

pytestmark = pytest.mark.slow

HILL = Space(
    (
        Dimension("parameters", "s", "x", 200),
        Dimension("sizing", "sizing", "y", 200, 0, 0.5),
        Dimension("parameters", "s", "kind", 3, choices=("a", "b", "c")),
    )
)


def on_a_hill(number, values):
    x, y = values["s"]["x"], values["sizing"]["y"]
    if x < 20:
        return Trial(number, values, "failed", shortfall=1000)
    return Trial(number, values, "scored", -abs(x - 150) - abs(2 * y - 40) - 50 * (values["s"]["kind"] != "b"))


def search(count, seed=0, jobs=1, earlier=None, space=HILL, score=on_a_hill, concurrency=4, ran=None):
    class Runner:
        def trial(self, number, values, *span):
            sleep(Random(number).random() / 200 * (jobs > 1))
            return score(number, values)

    class Pool(ThreadPoolExecutor):
        def submit(self, work):
            return super().submit(work, Runner())

    with Pool(jobs) as pool:
        return search_locally(
            pool, Sampler(space, seed, concurrency), count, (), [].append if ran is None else ran.append, earlier
        )


def test_a_seed_gives_the_same_trials_whatever_the_order_in_which_they_finish():
    alone = search(40)
    assert search(40, jobs=4) == alone != search(40, seed=1)
    assert [trial.number for trial in alone] == list(range(40))


@pytest.mark.parametrize("seed", range(3))
def test_a_search_that_resumes_with_gaps_runs_only_what_it_lacks_and_ends_the_same(seed):
    whole, random, ran = search(45, seed), Random(seed), []
    earlier = {trial.number: trial for trial in whole[:35] if random.random() < 0.85}
    assert search(45, seed, earlier=earlier, ran=ran) == whole
    assert sorted(trial.number for trial in ran) == sorted(set(range(45)) - set(earlier))


def test_guidance_finds_better_values_than_as_many_random_ones():
    guided, blind = ([best_of(search(80, seed, concurrency=most)).score for seed in range(5)] for most in (4, 80))
    assert mean(guided) > mean(blind) / 2


def test_rejected_trials_lead_the_search_to_the_few_that_meet_the_limits():
    def narrow(number, values):
        miss = abs(values["s"]["x"] - 150) + abs(2 * values["sizing"]["y"] - 40) - 10
        return Trial(number, values, "rejected", shortfall=miss) if miss > 0 else Trial(number, values, "scored", 1.0)

    assert sum(trial.state == "scored" for trial in search(100, score=narrow)) > 5  # At random it is 1 in 180.


def test_a_small_grid_is_tried_once_in_full():
    space = Space((Dimension("parameters", "s", "x", 6), Dimension("parameters", "s", "y", 5)))
    trials = search(500, space=space, score=lambda number, values: Trial(number, values, "scored", values["s"]["x"]))
    assert sorted(space.point_of(trial.parameters) for trial in trials) == [(x, y) for x in range(6) for y in range(5)]


def test_a_huge_grid_is_sampled_without_being_built():
    space = Space(tuple(Dimension("parameters", "s", name, 10**9) for name in "abcdef"))
    assert len(search(20, space=space, score=lambda number, values: Trial(number, values, "scored", 0.0))) == 20


def test_a_search_whose_first_trials_all_fail_ends_early():
    assert len(search(5000, score=lambda number, values: Trial(number, values, "failed", shortfall=1))) == 35


def test_a_tie_goes_to_the_earliest_trial():
    assert best_of([Trial(number, {}, "scored", score) for number, score in enumerate([0.0, 1.0, 1.0])]).number == 1
