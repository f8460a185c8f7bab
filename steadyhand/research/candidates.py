"""The sets of parameters that a search tries."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import inf, prod
from random import Random

from steadyhand.config import amend
from steadyhand.cycle.roster import assemble
from steadyhand.errors import UserError
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Parameter

Values = dict[str, dict[str, float]]
"""Parameter values by strategy and then by name, as in the config's `[parameters]`."""

_DRAWS_PER_CANDIDATE = 20


@dataclass(frozen=True, slots=True)
class Candidate:
    values: Values
    settings: Settings


def candidates(settings: Settings, limit: int, seed: int) -> tuple[list[Candidate], int]:
    """Returns up to `limit` candidates, the config's own and then a sample of the grid, and the grid's size."""
    axes = [
        (strategy, name, parameter, _steps(f"{strategy.name}.{name}", parameter))
        for strategy in assemble(settings).strategies
        for name, parameter in strategy.parameters.items()
        if parameter.low != parameter.high
    ]
    if not axes:
        raise UserError(
            "no strategy of this desk has a parameter to search; "
            'declare one like parameters = {"fast": Parameter(default=20, low=10, high=30, step=5)}'
        )
    own: Values = {}
    for strategy, name, _, _ in axes:
        own.setdefault(strategy.name, {})[name] = float(strategy.values[name])
    found, counts = [Candidate(own, settings)], [count for *_, count in axes]
    for point in _points(counts, limit * _DRAWS_PER_CANDIDATE, Random(seed)):
        if len(found) >= limit:
            break
        values: Values = {}
        for (strategy, name, parameter, _), step in zip(axes, point, strict=True):
            values.setdefault(strategy.name, {})[name] = float(f"{parameter.low + step * parameter.step:.12g}")
        if values != own and (amended := _settings_if_valid(settings, values)):
            found.append(Candidate(values, amended))
    return found, prod(counts)


def _steps(name: str, parameter: Parameter) -> int:
    if not (-inf < parameter.low < parameter.high < inf and 0 < parameter.step < inf):
        raise UserError(f"the parameter {name} needs a low below its high and a step above zero")
    return int((parameter.high - parameter.low) / parameter.step + 1e-9) + 1


def _points(counts: list[int], draws: int, random: Random) -> Iterator[tuple[int, ...]]:
    if prod(counts) > draws:
        return iter(dict.fromkeys(tuple(map(random.randrange, counts)) for _ in range(draws)))
    grid = list(product(*map(range, counts)))
    random.shuffle(grid)
    return iter(grid)


def _settings_if_valid(settings: Settings, values: Values) -> Settings | None:
    """Returns the settings with these values, or None if a strategy refuses them together."""
    amended = amend(settings, {"parameters": values})
    try:
        assemble(amended)
    except UserError:
        return None
    return amended
