"""A desk's state just before a cycle, kept once a day and after each change of its config or its universe."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from steadyhand.council.panel import PANELS
from steadyhand.model.intent import Intent
from steadyhand.model.records import record
from steadyhand.model.timeframe import last_close
from steadyhand.portfolio.ledger import Ledger
from steadyhand.store.database import Database
from steadyhand.store.desks import Setup

# One statement sees the ledger and its journal at one moment, and takes no lock that an order would wait for.
_SAVE = """
INSERT INTO checkpoints
SELECT id, $2, revision, $4, setup, state,
    (SELECT coalesce(json_agg(body ORDER BY seq), '[]')
     FROM intents WHERE ledger_id = $1 AND working AND role = 'stop'),
    (SELECT coalesce(json_agg(json_build_array(agent, symbol, bar, reading::text, parameters)), '[]')
     FROM agent_memory WHERE ledger_id = $1),
    (SELECT body FROM council_memory WHERE ledger_id = $1 AND agent = ANY($5) AND time < $2 ORDER BY time DESC LIMIT 1),
    (SELECT coalesce(max(seq), 0) FROM fills WHERE ledger_id = $1),
    (SELECT coalesce(max(seq), 0) FROM payments WHERE ledger_id = $1),
    (SELECT coalesce(max(seq), 0) FROM transfers WHERE ledger_id = $1)
FROM ledgers WHERE id = $1 AND NOT EXISTS (
    SELECT FROM (SELECT time, revision, members FROM checkpoints WHERE ledger_id = $1 ORDER BY time DESC LIMIT 1) last
    WHERE last.time >= $3 AND last.revision = ledgers.revision AND last.members = $4
)
ON CONFLICT DO NOTHING
"""
# A later checkpoint matters only where the config or the members differ from those of the one before it.
_CHANGES = """
SELECT row_to_json(checkpoints)::text FROM checkpoints WHERE ledger_id = $1 AND time IN (
    SELECT time FROM (
        SELECT time, (revision, members) IS DISTINCT FROM (lag(revision) OVER each, lag(members) OVER each) AS differs
        FROM checkpoints WHERE ledger_id = $1 AND time >= $2 AND time < $3 WINDOW each AS (ORDER BY time)
    ) AS compared WHERE differs
) ORDER BY time
"""


@record
class Checkpoint:
    time: datetime
    revision: int
    setup: Setup
    state: Ledger
    stops: list[Intent]
    memories: list[tuple[str, str, int, str, str]]
    """The rows of `agent_memory`: the agent, the symbol, the bar, the reading and the parameters."""
    council: str | None
    """The council's memory as JSON, which may be corrupt, as it may on the desk."""
    last_fill: int
    last_payment: int
    last_transfer: int


@dataclass(frozen=True, slots=True)
class CheckpointStore:
    database: Database
    ledger_id: str

    async def save_if_due(self, time: datetime, members: Sequence[str]) -> None:
        """Keeps the state before the cycle of this bar, unless the day has a checkpoint of this config and universe."""
        await self.database.execute(_SAVE, self.ledger_id, time, last_close(time, "1d"), members, list(PANELS))

    async def times(self) -> list[datetime]:
        query = "SELECT time FROM checkpoints WHERE ledger_id = $1 ORDER BY time"
        return [time for (time,) in await self.database.fetch(query, self.ledger_id)]

    async def changes(self, start: datetime, end: datetime) -> list[str]:
        """Returns as JSON the first `Checkpoint` of the span, and each later one with another config or universe."""
        return [document for (document,) in await self.database.fetch(_CHANGES, self.ledger_id, start, end)]
