"""A desk's current state as the pages show it, read from Postgres alone."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Depends, HTTPException

from console.dashboard.connections import Postgres
from console.dashboard.rendering import duration
from steadyhand.clock import wall_time
from steadyhand.council.panel import panel_of
from steadyhand.execution.stop_loss import is_protected
from steadyhand.model.money import money_for
from steadyhand.model.timeframe import epoch, utc
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.settings.desk import Settings
from steadyhand.store.candles import StoredMarket
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import Database, storable
from steadyhand.store.desks import StoredDesk, find_desk
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.ledger_history import LedgerHistory
from workflows.status import Status, status_of

_SLOW_ROUND_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Notice:
    severe: bool
    title: str
    detail: str


@dataclass(frozen=True, slots=True)
class DeskView:
    database: Database
    stored: StoredDesk
    ledger: Ledger
    status: Status

    @classmethod
    async def of(cls, database: Database, stored: StoredDesk) -> "DeskView":
        ledger = await PostgresLedger(database, stored.ledger_id).read()
        logs = await CycleStore(database, stored.ledger_id).logs(2)
        running = logs[0].id if logs and logs[0].outcome == "running" else None
        ended = next((log for log in logs if log.outcome != "running"), None)
        seen = snapshot(ledger, wall_time())
        entries = stored.entries(ledger, seen.taken)
        status = status_of(stored.settings.name, stored.kind, seen, stored.health, entries, ended, running)
        return cls(database, stored, ledger, status)

    @property
    def settings(self) -> Settings:
        return self.stored.settings

    @property
    def url(self) -> str:
        return f"/desks/{self.settings.name}"

    @property
    def history(self) -> LedgerHistory:
        return LedgerHistory(self.database, self.ledger.id)

    @property
    def market(self) -> StoredMarket:
        return StoredMarket(self.database, self.stored.setup.source)

    @property
    def money(self) -> Callable[..., str]:
        return money_for(self.ledger.capital)

    @property
    def return_pct(self) -> float:
        return self.ledger.return_pct()

    @property
    def is_replay(self) -> bool:
        return self.stored.kind == "replay"

    @property
    def has_council(self) -> bool:
        return panel_of(self.settings.strategies) is not None

    @property
    def synthetic(self) -> bool:
        recording = self.stored.setup.recording
        return recording is not None and recording.folder is None

    @property
    def valued_at(self) -> datetime:
        """The market time of the ledger's prices."""
        if self.is_replay:
            return max(self.ledger.opened, utc(self.ledger.cursors.last_equity_bar * self.settings.bar_seconds))
        return self.stored.last_guard_round or self.ledger.opened

    @property
    def chart_version(self) -> str:
        """A key that changes when the charts should be redrawn: with each bar, each order and each minute."""
        last = self.status.last_cycle
        orders = ".".join(f"{intent.id[-4:]}{intent.state[0]}" for intent in self.ledger.intents.values())
        return f"{epoch(self.valued_at) // 60}-{epoch(last.time) if last else 0}-{orders}"

    @property
    def guard_age(self) -> float:
        """Seconds since the guard's last round, or since the desk was made if it has had none."""
        return max(0.0, (self.status.taken - (self.stored.last_guard_round or self.stored.created)).total_seconds())

    @property
    def unguarded(self) -> bool:
        """Whether the guard is so overdue that no worker can be up. A new desk counts from its creation."""
        since = self.stored.last_guard_round or self.stored.created
        return not self.is_replay and not self.stored.is_guarded(self.status.taken, grace_from=since)

    @property
    def guard_is_late(self) -> bool:
        return self.guard_age > self.settings.guard_seconds + _SLOW_ROUND_SECONDS

    @property
    def next_bar_seconds(self) -> int:
        return -epoch(self.status.taken) % self.settings.bar_seconds

    @property
    def unprotected(self) -> list[str]:
        return [symbol for symbol, held in self.ledger.positions.items() if not is_protected(self.ledger, held)]

    @property
    def state(self) -> str:
        """The status in one word, for a reader who wants to know whether it is trading."""
        if self.stored.finished:
            return "finished"
        if self.status.state in ("halted", "paused"):
            return self.status.state
        if self.is_replay:
            return "unfinished"
        if self.unguarded:
            return "offline"
        if self.guard_is_late:
            return "late"
        if self.status.state != "idle":
            return self.status.state
        return "running" if self.stored.last_guard_round else "starting"

    @property
    def notices(self) -> list[Notice]:
        """The warnings that are shown at the top of the desk's pages."""
        if self.is_replay:
            return []
        status, found = self.status, []
        if self.unguarded:
            detail = (
                f"The guard has not run for {duration(self.guard_age)}, so this page may be stale. Nothing takes "
                "targets, trails stops or checks the loss limits until a worker runs the desk again."
            )
            found.append(Notice(True, "No worker is guarding this desk", detail))
        elif self.guard_is_late:
            detail = f"It last ran {duration(self.guard_age)} ago, so its worker may be down and this page stale."
            found.append(Notice(False, "The guard is late", detail))
        if unprotected := self.unprotected:
            detail = "The guard places a missing stop in its next round, or closes the position."
            found.append(Notice(True, f"No stop rests for {', '.join(unprotected)}", detail))
        if status.halted_by:
            detail = "It opens nothing until you run “steadyhand reset”. The stops stay."
            found.append(Notice(True, f"Halted by the {status.halted_by}", detail))
        if (last := status.last_cycle) and last.outcome == "failed":
            found.append(Notice(True, "The last cycle failed", last.error or ""))
        if status.degradation:
            down = "; ".join(f"{name} is down: {status.breakers[name].error}" for name in self.stored.health.down)
            title = f"Degraded to level {status.degradation}: {status.degradation_means}"
            found.append(Notice(status.degradation > 1, title, down))
        if status.paused:
            found.append(Notice(False, "Paused", "It opens nothing new. The guard, stops and exits go on."))
        return found + [Notice(False, "Entries are restricted", why) for why in status.restrictions]


async def _desk_from_path(name: str, database: Postgres) -> DeskView:
    if stored := await find_desk(database, storable(name)):
        return await DeskView.of(database, stored)
    raise HTTPException(404, f"There is no desk named {name}.")


Desk = Annotated[DeskView, Depends(_desk_from_path)]
