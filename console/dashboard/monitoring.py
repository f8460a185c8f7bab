"""Serves `/healthz` and `/metrics`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import SupportsFloat, get_args

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from console.dashboard.connections import connections_of
from console.dashboard.desk import DeskView
from steadyhand.cycle.log import CycleOutcome
from steadyhand.errors import Unavailable
from steadyhand.store.database import DATABASE_ERRORS
from steadyhand.store.desks import all_desks
from workflows.status import DeskState

_GAUGES: dict[str, tuple[str, Callable[[DeskView], SupportsFloat]]] = {
    "equity": ("Both books, in the desk's currency.", lambda desk: desk.status.equity),
    "profit": ("Since the desk opened, in its currency.", lambda desk: desk.status.pnl),
    "put_in": ("The opening capital and the additions, less the removals.", lambda desk: desk.ledger.put_in()),
    "return_ratio": (
        "Since the desk opened, by units, so that no transfer moves it.",
        lambda desk: desk.return_pct / 100,
    ),
    "drawdown_ratio": (
        "How far the trading book is below its peak, from 0 to 1.",
        lambda desk: desk.status.drawdown_pct / 100,
    ),
    "may_open": (
        "1 if it may open a position now. Without Temporal no cycle runs, so it is 0.",
        lambda desk: desk.status.entries.may_open and not desk.temporal_down,
    ),
    "entries_resume_timestamp_seconds": (
        "When it may open again, or 0 if it may now or time alone does not lift what stops it.",
        lambda desk: until.timestamp() if (until := desk.status.entries.until) else 0,
    ),
    "degradation_level": ("From 0, all agents up, to 3, no decisions.", lambda desk: desk.status.degradation),
    "open_breakers": ("Circuit breakers that are open or half open.", lambda desk: len(desk.stored.health.down)),
    "positions": ("Open positions.", lambda desk: len(desk.status.positions)),
    "unprotected_positions": ("Positions without their stop at the venue.", lambda desk: len(desk.unprotected)),
    "guard_age_seconds": ("Since the guard's last round.", lambda desk: desk.guard_age),
    "guard_interval_seconds": ("How often the guard should run.", lambda desk: desk.settings.guard_seconds),
}
"""Each gauge of a desk has a name, a description and a function that reads it."""

router = APIRouter()


@dataclass(frozen=True)
class _FixedCollector(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


@router.get("/healthz")
async def healthz(request: Request) -> Response:
    """Answers 200 while Postgres answers, since the pages need nothing else."""
    connections, postgres = connections_of(request), False
    with suppress(Unavailable):
        postgres = await connections.database() is not None
    answer = {"status": "ok" if postgres else "down", "postgres": postgres, "temporal": bool(connections.temporal_up)}
    return JSONResponse(answer, 200 if postgres else 503)


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    """Serves the Prometheus metrics. Replays are only counted, so that a past drawdown raises no alarm."""
    connections, measured = connections_of(request), []
    with suppress(Unavailable, *DATABASE_ERRORS):
        database = await connections.database()
        stored = await all_desks(database)
        desks = [await DeskView.of(database, each, connections) for each in stored if each.kind != "replay"]
        outcomes = [await desk.history.outcomes() for desk in desks]
        measured = [_desk_counts(Counter(each.kind for each in stored)), *_desk_metrics(desks, outcomes)]
    reachable = [
        GaugeMetricFamily("steadyhand_postgres_up", "Whether the dashboard can read Postgres.", bool(measured)),
        GaugeMetricFamily("steadyhand_temporal_up", "Whether Temporal answers it.", bool(connections.temporal_up)),
    ]
    return Response(generate_latest(_FixedCollector([*reachable, *measured])), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _desk_counts(kinds: Counter[str]) -> Metric:
    family = GaugeMetricFamily("steadyhand_desks", "The desks and replays in the database.", labels=["mode"])
    for mode in ("paper", "live", "replay"):
        family.add_metric([mode], kinds[mode])
    return family


def _desk_metrics(desks: list[DeskView], outcomes: list[dict[str, int]]) -> Iterator[Metric]:
    labels, active = ["desk", "mode"], [desk for desk in desks if not desk.ledger.retired]
    for name, (description, read) in _GAUGES.items():
        gauge = GaugeMetricFamily(f"steadyhand_desk_{name}", description, labels=labels)
        for desk in active:
            gauge.add_metric([desk.settings.name, desk.stored.kind], float(read(desk)))
        yield gauge
    states = GaugeMetricFamily("steadyhand_desk_state", "1 for the state that it is in.", labels=[*labels, "state"])
    cycles = CounterMetricFamily("steadyhand_desk_cycles", "Cycles that have ended.", labels=[*labels, "outcome"])
    for desk, counts in zip(desks, outcomes, strict=True):
        own = [desk.settings.name, desk.stored.kind]
        for state in get_args(DeskState):
            states.add_metric([*own, state], desk.status.state == state)
        for outcome in get_args(CycleOutcome):
            if outcome != "running":
                cycles.add_metric([*own, outcome], counts.get(outcome, 0))
    yield from (states, cycles, _obstacles(active))


def _obstacles(desks: list[DeskView]) -> Metric:
    labels = ["desk", "mode", "code", "scope", "severity", "strategy", "symbol"]
    family = GaugeMetricFamily("steadyhand_desk_entry_obstacle", "1 for each thing that stops entries.", labels=labels)
    for desk in desks:
        # Two blocks can have the same labels, and Prometheus refuses a repeated series.
        series = {
            (each.code, each.scope, each.severity, each.strategy or "", symbol)
            for each in desk.status.entries.obstacles
            for symbol in each.symbols or ("",)
        }
        for values in sorted(series):
            family.add_metric([desk.settings.name, desk.stored.kind, *values], 1)
    return family
