"""The answer to a desk's `status` query."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from temporalio import workflow

from activities.messages import DeskRef
from steadyhand.cycle.log import CycleLog
from steadyhand.portfolio.snapshot import Snapshot
from steadyhand.portfolio.universe import UniverseStatus
from steadyhand.risk.entry_status import EntryStatus, stopped_by
from steadyhand.risk.health import LEVELS, Breaker, Health

DeskState = Literal["idle", "deciding", "paused", "halted", "error", "retired"]
LATER_SNAPSHOT = "steadyhand_later_snapshot"
"""The name under which a worker gives workflows its function for reading a ledger."""
LATEST_ENTRIES = "steadyhand_latest_entries"
"""Likewise for its function that says whether the desk may open a position, by the ledger that it last read."""
_NOT_REPORTED = EntryStatus(False, "A worker of an earlier version does not say whether it may open", None, ())


@dataclass(frozen=True, slots=True)
class Status(Snapshot):
    desk: str
    mode: str
    state: DeskState
    """While it is `deciding`, the running cycle's own query gives the phase."""
    degradation: int
    degradation_means: str
    breakers: dict[str, Breaker]
    running_cycle: str | None
    last_cycle: CycleLog | None
    next_bar: datetime | None
    stale: bool = False
    """No worker answered, so this is what Postgres holds."""
    universe: UniverseStatus | None = None
    """The client adds this from Postgres, so that no workflow carries the members."""
    entries: EntryStatus = _NOT_REPORTED
    """Whether the desk may open a position now and, if not, why. It covers all that `restrictions` does."""


def latest_snapshot(desk: DeskRef, known: Snapshot) -> Snapshot:
    """Return the ledger as of the guard's last round, unless `known` is later. Only a query may call this."""
    read = workflow.extern_functions().get(LATER_SNAPSHOT)
    return (read and read(desk.ledger_id, known.taken)) or known


def latest_entries(desk: DeskRef, snapshot: Snapshot, health: Health) -> EntryStatus:
    """Return whether the desk may open a position. Only a query may call this, after `latest_snapshot`."""
    ask = workflow.extern_functions().get(LATEST_ENTRIES)
    found: EntryStatus | None = ask(desk.ledger_id, snapshot, health) if ask else None
    return found or stopped_by(desk.name, "unknown", "the worker could not read the ledger from Postgres in time")


def status_of(
    name: str,
    mode: str,
    snapshot: Snapshot,
    health: Health,
    entries: EntryStatus,
    last_cycle: CycleLog | None,
    running_cycle: str | None = None,
    next_bar: datetime | None = None,
) -> Status:
    state: DeskState = "idle"
    if snapshot.retired:
        state = "retired"
    elif snapshot.halted_by:
        state = "halted"
    elif snapshot.paused:
        state = "paused"
    elif running_cycle:
        state = "deciding"
    elif health.level == 3 or (last_cycle and last_cycle.outcome == "failed"):
        state = "error"
    return Status(
        **{field.name: getattr(snapshot, field.name) for field in fields(Snapshot)},
        desk=name,
        mode=mode,
        state=state,
        degradation=health.level,
        degradation_means=LEVELS[health.level],
        breakers=health.breakers,
        running_cycle=running_cycle,
        last_cycle=last_cycle,
        next_bar=next_bar,
        entries=entries,
    )
