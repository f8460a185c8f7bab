"""All that decides a study's result, apart from the candles and the code."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import checked_span
from steadyhand.research.search import MAX_CONCURRENCY, MAX_TRIALS, Goal
from steadyhand.research.study.sampler import Sampler
from steadyhand.research.study.space import Space
from steadyhand.settings.desk import Settings

Span = tuple[datetime, datetime]
_HOLDOUT_SHARE = 0.2
_LEAST_SEARCHED_DAYS = 2


@dataclass(frozen=True, slots=True)
class StudyPlan:
    settings: Settings
    space: Space
    goal: Goal
    searched: Span
    holdout: Span | None
    trials: int
    seed: int
    concurrency: int
    """How many trials may be under way at once."""

    def __post_init__(self) -> None:
        if not (isinstance(self.trials, int) and 1 <= self.trials <= MAX_TRIALS):
            raise UserError(f"the number of trials must be a whole number from 1 to {MAX_TRIALS:,}")
        if not (isinstance(self.concurrency, int) and 1 <= self.concurrency <= MAX_CONCURRENCY):
            raise UserError(f"the concurrency must be a whole number from 1 to {MAX_CONCURRENCY:,}")
        if not isinstance(self.seed, int):
            raise UserError("the seed must be a whole number")

    @property
    def most_trials(self) -> int:
        """The trials that were asked for, or fewer if the grid has fewer sets of values."""
        return min(self.trials, self.space.size)

    def sampler(self) -> Sampler:
        """Returns a new sampler. It begins with the config's own values, if they lie on the grid."""
        own = self.space.own and self.space.point_of(self.space.own)
        return Sampler(self.space, self.seed, self.concurrency, self.space.values_at(own) if own else None)


def split_span(market: RecordedMarket, start: datetime, end: datetime, days: int | None) -> tuple[Span, Span | None]:
    """Divides a span from `checked_span` into the days to search and the last `days`, by default a fifth."""
    whole = (end - start) / timedelta(days=1)
    days = int(whole * _HOLDOUT_SHARE) if days is None else days
    if not (isinstance(days, int) and days >= 0):
        raise UserError("the days of the holdout must be a whole number, 0 or more")
    if days > whole - _LEAST_SEARCHED_DAYS:
        raise UserError(
            f"{start:%F} to {end:%F} is {int(whole)} days, and a holdout of {days:,} leaves fewer than "
            f"{_LEAST_SEARCHED_DAYS} to search; give more data or a shorter holdout"
        )
    if not days:
        return (start, end), None
    split = end - timedelta(days=days)
    searched = checked_span(market, start, split)
    return searched, checked_span(market, max(split, searched[1]), end)


def refuse_models(settings: Settings) -> None:
    if settings.models:
        raise UserError(
            "a study does not run language models, since each trial would pay for its own calls; "
            "leave out the [[models]] tables, and the traders follow their rules"
        )
