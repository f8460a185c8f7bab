"""Tracks which alerts and fills each destination has been sent.

A ledger's events and fills are written under its row lock, so their numbers rise in the order of their commits, and one
number says how far a channel has come.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from steadyhand.alerts.digest import LastSent, fill_event
from steadyhand.model.journal import Event
from steadyhand.store.database import Database, decode, encode
from steadyhand.store.ledger import PostgresLedger

ALERTS_PER_READ = 5000

# A new channel is sent the last hour, and not the ledger's whole past.
_OPEN = """
INSERT INTO alert_channels (ledger_id, channel, last_event, last_fill)
SELECT $1, $2,
    (SELECT coalesce(max(seq), 0) FROM events WHERE ledger_id = $1 AND time < now() - interval '1 hour'),
    (SELECT coalesce(max(seq), 0) FROM fills
     WHERE ledger_id = $1 AND (body -> 'fill' ->> 'time')::timestamptz < now() - interval '1 hour')
ON CONFLICT DO NOTHING
"""
_CHANNELS = """
SELECT ledger_id, channel, last_event, last_fill, told, failures, problem FROM alert_channels AS c
WHERE ledger_id = ANY($1) AND ($2 OR not_before <= now()) AND (
    EXISTS (SELECT FROM events WHERE ledger_id = c.ledger_id AND seq > last_event AND alert)
    OR EXISTS (SELECT FROM fills WHERE ledger_id = c.ledger_id AND seq > last_fill)
)
"""
_THIS = "ledger_id = $1 AND channel = $2 AND last_event = $3 AND last_fill = $4"


@dataclass(frozen=True, slots=True)
class Channel:
    database: Database
    ledger_id: str
    name: str
    last_event: int
    last_fill: int
    last_sent: dict[str, LastSent]
    failures: int
    problem: str | None

    async def alerts(self) -> list[tuple[int, Event]]:
        rows = await self.database.fetch(
            "SELECT seq, time, kind, message, alert FROM events WHERE ledger_id = $1 AND seq > $2 AND alert "
            "ORDER BY seq LIMIT $3",
            *(self.ledger_id, self.last_event, ALERTS_PER_READ),
        )
        return [(seq, Event(*columns)) for seq, *columns in rows]

    async def fills(self) -> list[tuple[int, Event]]:
        bookings = await PostgresLedger(self.database, self.ledger_id).bookings_after(self.last_fill)
        return [(seq, fill_event(booking)) for seq, booking in bookings]

    async def claim(self, duration: timedelta) -> bool:
        """Reserves the channel for this worker. Of the workers that read it in this state, only one succeeds."""
        update = f"UPDATE alert_channels SET not_before = now() + $5 WHERE {_THIS} AND not_before <= now()"
        return bool(await self.database.fetchval(f"{update} RETURNING true", *self._state, duration))

    async def advance(
        self, last_event: int, last_fill: int, last_sent: Mapping[str, LastSent], delay: timedelta
    ) -> None:
        await self.database.execute(
            "UPDATE alert_channels SET (last_event, last_fill, told, not_before, failures, problem) "
            f"= ($5, $6, $7, now() + $8, 0, NULL) WHERE {_THIS}",
            *(*self._state, last_event, last_fill, encode(last_sent, dict[str, LastSent]), delay),
        )

    async def fail(self, problem: str, delay: timedelta) -> None:
        await self.database.execute(
            f"UPDATE alert_channels SET (failures, problem, not_before) = (failures + 1, $5, now() + $6) WHERE {_THIS}",
            *(*self._state, problem, delay),
        )

    @property
    def _state(self) -> tuple[str, str, int, int]:
        return self.ledger_id, self.name, self.last_event, self.last_fill


async def open_channel(database: Database, ledger_id: str, name: str) -> None:
    await database.execute(_OPEN, ledger_id, name)


async def channels_with_backlog(
    database: Database, ledger_ids: Sequence[str], *, including_delayed: bool = False
) -> list[Channel]:
    """Returns the channels with something to send. A delayed one is claimed by a worker, or waits for a retry."""
    rows = await database.fetch(_CHANNELS, ledger_ids, including_delayed)
    return [
        Channel(database, ledger_id, name, last_event, last_fill, decode(dict[str, LastSent], sent), failures, problem)
        for ledger_id, name, last_event, last_fill, sent, failures, problem in rows
    ]
