"""A desk's current state as the pages show it. It is read from Postgres, so no page waits for Temporal."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from console.dashboard.connections import Connections, Postgres, connections_of
from console.dashboard.notices import Notice, health_notices, stop_notices
from console.dashboard.rendering import duration
from steadyhand.clock import wall_time
from steadyhand.council.panel import panel_of
from steadyhand.execution.stop_loss import is_protected
from steadyhand.model.money import money_for
from steadyhand.model.timeframe import epoch, utc
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.risk.obstacles import Obstacle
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
class DeskView:
    database: Database
    stored: StoredDesk
    ledger: Ledger
    status: Status
    decided: datetime | None
    """When the last cycle ended. Its bar may have closed long before the desk was made."""
    temporal_down: bool

    @classmethod
    async def of(cls, database: Database, stored: StoredDesk, connections: Connections | None = None) -> "DeskView":
        """With `connections`, the view also takes in what the dashboard has heard from Temporal."""
        ledger = await PostgresLedger(database, stored.ledger_id).read()
        cycles = CycleStore(database, stored.ledger_id)
        logs = await cycles.logs(2)
        running = logs[0].id if logs and logs[0].outcome == "running" else None
        ended = next((log for log in logs if log.outcome != "running"), None)
        seen = snapshot(ledger, wall_time())
        entries = stored.entries(
            ledger, seen.taken, worker_answers=not connections or connections.worker_answers(stored)
        )
        status = status_of(stored.settings.name, stored.kind, seen, stored.health, entries, ended, running)
        temporal_down = connections is not None and connections.temporal_up is False
        return cls(database, stored, ledger, status, await cycles.ended(ended.id) if ended else None, temporal_down)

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
        """Whether no worker can be up."""
        return any(obstacle.code == "no_worker" for obstacle in self.status.entries.obstacles)

    @property
    def guard_is_late(self) -> bool:
        return not self.ledger.retired and self.guard_age > self.settings.guard_seconds + _SLOW_ROUND_SECONDS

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
        if self.status.state in ("retired", "halted", "paused"):
            return self.status.state
        if self.is_replay:
            return "unfinished"
        if self.unguarded:
            return "offline"
        if self.guard_is_late:
            return "late"
        if self.status.state == "error":
            return "error"
        if not (entries := self.status.entries).may_open:
            return "waiting" if all(each.severity == "routine" for each in entries.obstacles) else "no entries"
        if self.temporal_down:
            return "unknown"
        if self.status.state == "deciding":
            return "deciding"
        return "running" if self.stored.last_guard_round else "starting"

    @property
    def notices(self) -> list[Notice]:
        """The warnings that are shown at the top of the desk's pages, the severe ones first."""
        if self.is_replay or self.ledger.retired:
            return []
        found = [Notice.of(each) for each in self.status.entries.obstacles if each.severity != "routine"]
        if self.guard_is_late and not self.unguarded:
            reason = f"It last ran {duration(self.guard_age)} ago, so its worker may be down and this page stale."
            found.insert(0, Notice(False, "The guard is late", reason))
        found += stop_notices(self.ledger, has_worker=not self.unguarded)
        found += health_notices(self.status, self.stored.health, self.settings.exchange.id)
        return sorted(found, key=lambda notice: not notice.severe)

    @property
    def routine_obstacles(self) -> list[Obstacle]:
        return [each for each in self.status.entries.obstacles if each.severity == "routine"]


async def _desk_from_path(request: Request, name: str, database: Postgres) -> DeskView:
    if stored := await find_desk(database, storable(name)):
        return await DeskView.of(database, stored, connections_of(request))
    raise HTTPException(404, f"There is no desk named {name}.")


Desk = Annotated[DeskView, Depends(_desk_from_path)]
