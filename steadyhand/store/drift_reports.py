"""What a desk has measured of its own drift: the latest measurement, and any attempt that has failed since."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from steadyhand.model.records import record
from steadyhand.store.database import Connection, Database, storable

_ABANDONED_AFTER = timedelta(hours=1)
_CLAIM = """
INSERT INTO drift_reports (ledger_id, day, claimed) VALUES ($1, $2, $3)
ON CONFLICT (ledger_id, day) DO UPDATE SET claimed = $3
WHERE drift_reports.body IS NULL AND drift_reports.problem IS NULL AND drift_reports.claimed < $4
RETURNING true
"""
_LATEST = """
SELECT body, coalesce(streak, 0), coalesce(alerted, false),
    (SELECT problem FROM drift_reports WHERE ledger_id = $1 AND problem IS NOT NULL ORDER BY day DESC LIMIT 1)
FROM (SELECT) AS always LEFT JOIN drift_reports ON ledger_id = $1 AND body IS NOT NULL
"""
_SAVE = """
WITH older AS (DELETE FROM drift_reports WHERE ledger_id = $1 AND day < $2)
UPDATE drift_reports SET (body, streak, alerted) = ($3, $4, $5) WHERE ledger_id = $1 AND day = $2 AND body IS NULL
RETURNING true
"""


@record
class DriftReport:
    body: str | None
    """The measurement as JSON, if there has been one."""
    streak: int
    """On how many measurements in a row the gap has been past its limit."""
    alerted: bool
    """Whether the owner has been told of this streak."""
    problem: str | None
    """Why a later measurement failed."""


@dataclass(frozen=True, slots=True)
class DriftReports:
    database: Database
    ledger_id: str

    async def latest(self) -> DriftReport:
        [row] = await self.database.fetch(_LATEST, self.ledger_id)
        return DriftReport(*row)

    async def claim(self, day: date, now: datetime) -> bool:
        """Returns whether this worker is to measure the day. Another may take over from one that never finished."""
        return bool(await self.database.fetchval(_CLAIM, self.ledger_id, day, now, now - _ABANDONED_AFTER))

    async def save(self, connection: Connection, day: date, report: DriftReport) -> bool:
        """Stores the day's measurement in place of the earlier days', and returns False if the day already has one."""
        return bool(await connection.fetchval(_SAVE, self.ledger_id, day, report.body, report.streak, report.alerted))

    async def save_problem(self, day: date, problem: str) -> None:
        query = "UPDATE drift_reports SET problem = $3 WHERE ledger_id = $1 AND day = $2"
        await self.database.execute(query, self.ledger_id, day, storable(problem))
