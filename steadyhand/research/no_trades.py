"""Why a run traded nothing."""

from collections import Counter

from steadyhand.research.run import Run

_MOST_CODES = 3


def why_nothing_traded(run: Run) -> list[str]:
    """Returns one note with every cause that the run shows, or none if an order filled."""
    if run.journal.bookings:
        return []
    causes = _empty_universe(run) or [*_without_answers(run), *_without_orders(run)]
    if causes:
        return [f"Nothing was traded: {'; '.join(causes)}."]
    if run.settings.strategies:
        return ["Nothing was traded: the strategies had readings, and none of them asked for a position."]
    if run.settings.rebalancing.capital_pct:
        return ["Nothing was traded: the core holdings never drifted far enough from their targets."]
    return ["Nothing was traded: the desk has no strategy."]


def _empty_universe(run: Run) -> list[str]:
    if run.settings.universe is None or run.symbols:
        return []
    reasons = Counter(run.market.selection(run.end).passed_over.values())
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    return [f"the universe never had a member{f' (of the candidates at the end, {counts})' if counts else ''}"]


def _without_answers(run: Run) -> list[str]:
    causes = [f"{agent} failed ({error})" for agent, error in run.errors.items()]
    bars = max(candles.count_closed(run.end) for candles in run.market.series.values())
    return causes + [
        f"{strategy} never had a reading, since on every bar {_column_of(strategy, run)} was NaN or infinite, as in a "
        f"warm-up that takes more than the {bars:,} bars which the data has"
        for strategy in run.without_readings
        if strategy not in run.errors
    ]


def _column_of(strategy: str, run: Run) -> str:
    return f"its column {run.empty_columns[strategy]!r}" if strategy in run.empty_columns else "one of its columns"


def _without_orders(run: Run) -> list[str]:
    causes = []
    if run.vetoes:
        causes.append(f"risk vetoed the orders ({_most_common(run.vetoes)})")
    if run.skips:
        causes.append(f"the signals were skipped ({_most_common(run.skips)})")
    if ends := Counter(intent.note or intent.state for intent in run.journal.intents.values()):
        causes.append(f"the approved orders did not fill ({_most_common(ends)})")
    return causes


def _most_common(counts: Counter[str]) -> str:
    return ", ".join(f"{code} {count:,}×" for code, count in counts.most_common(_MOST_CODES))
