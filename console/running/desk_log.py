"""Logs a running desk's new fills, events and cycles, as it finds them in Postgres."""

import logging
from dataclasses import dataclass
from typing import Self

from steadyhand.alerts.digest import fill_event
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger

log = logging.getLogger(__name__)

_LATEST = """
SELECT (SELECT coalesce(max(seq), 0) FROM events WHERE ledger_id = $1),
       (SELECT coalesce(max(seq), 0) FROM fills WHERE ledger_id = $1)
"""
_CYCLE_OF_ORDER = "SELECT cycle FROM intents WHERE ledger_id = $1 AND client_id = $2"


@dataclass(slots=True)
class DeskLog:
    database: Database
    desk: StoredDesk
    last_event: int
    last_fill: int
    last_cycle: str | None = None

    @classmethod
    async def from_now(cls, database: Database, desk: StoredDesk) -> Self:
        [latest] = await database.fetch(_LATEST, desk.ledger_id)
        return cls(database, desk, *latest)

    async def log_new(self) -> None:
        ledger = PostgresLedger(self.database, self.desk.ledger_id)
        for number, booking in await ledger.bookings_after(self.last_fill):
            order = booking.fill.client_id
            cycle = await self.database.fetchval(_CYCLE_OF_ORDER, ledger.ledger_id, order)
            self._log(logging.INFO, fill_event(booking).message, kind="fill", order=order, cycle=cycle)
            self.last_fill = number
        for number, event in await ledger.events(self.last_event):
            level = logging.WARNING if event.alert else logging.INFO
            self._log(level, event.message, kind=event.kind, alert=event.alert)
            self.last_event = number
        for cycle in await CycleStore(self.database, ledger.ledger_id).logs(1):
            if cycle.outcome != "running" and cycle.id != self.last_cycle:
                self._log(logging.INFO, f"{cycle.id}: {cycle.outcome}", kind="cycle", cycle=cycle.id)
                self.last_cycle = cycle.id

    def _log(self, level: int, message: str, **labels: object) -> None:
        log.log(level, message, extra={"about": {"desk": self.desk.settings.name, **labels}})
