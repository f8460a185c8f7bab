"""A softmax gate that gives the most weight to the largest score, whether positive or negative."""

from collections.abc import Sequence
from math import dist, exp, tanh
from operator import mul

LEAST_TEMPERATURE = 0.1


def gate(scores: Sequence[float], weights: Sequence[float]) -> tuple[float, list[float]]:
    """Returns the combined z-score, from -1 to 1, and each score's share in it. Weights must be above zero.

    Shares follow the size of a score and not its sign, so that a short is as easy to reach as a long.
    """
    count = len(scores)
    if not count:
        return 0.0, []
    # The standard deviation over the root of the count.
    temperature = max(LEAST_TEMPERATURE, dist(scores, [sum(scores) / count] * count) / count)
    largest = max(map(abs, scores))
    priorities = [
        weight * exp((abs(score) - largest) / temperature) for score, weight in zip(scores, weights, strict=True)
    ]
    total = sum(priorities)
    shares = [priority / total for priority in priorities]
    return tanh(sum(map(mul, shares, scores))), shares
