"""What a ledger's models have cost, and which of its lessons have been of use."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from steadyhand.council.lessons.bank import RecalledLesson, RecalledLessons
from steadyhand.store.database import Database, decode

_USAGE = """
SELECT model, coalesce(calls, 0), coalesce(failed, 0), median, cost FROM (
    SELECT model, sum(cost_usd) AS cost FROM llm_calls WHERE ledger_id = $1 GROUP BY model
) AS ever LEFT JOIN (
    SELECT model, count(*) AS calls, count(*) FILTER (WHERE outcome <> 'ok') AS failed,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY latency_seconds) FILTER (WHERE outcome = 'ok') AS median
    FROM llm_calls WHERE ledger_id = $1 AND time >= $2 AND outcome <> 'over_budget' GROUP BY model
) AS lately USING (model)
"""


@dataclass(frozen=True, slots=True)
class ModelUsage:
    calls: int = 0
    failed: int = 0
    median_seconds: float | None = None
    cost_usd: Decimal = Decimal(0)
    """The cost over the ledger's whole life. The other fields cover only recent calls."""


@dataclass(frozen=True, slots=True)
class StoredLesson:
    trade: str
    time: datetime
    used: datetime
    text: str


@dataclass(frozen=True, slots=True)
class _BriefingOutput:
    recall: RecalledLessons


async def model_usage(database: Database, ledger_id: str, since: datetime) -> dict[str, ModelUsage]:
    return {model: ModelUsage(*usage) for model, *usage in await database.fetch(_USAGE, ledger_id, since)}


async def stored_lessons(database: Database, ledger_id: str) -> list[StoredLesson]:
    """Returns the ledger's lessons, newest first."""
    query = "SELECT trade, time, used, text FROM lessons WHERE ledger_id = $1 ORDER BY time DESC, trade"
    return [StoredLesson(*row) for row in await database.fetch(query, ledger_id)]


async def latest_recalls(database: Database, ledger_id: str, count: int) -> list[tuple[RecalledLesson, ...]]:
    """Returns the lessons that each of the latest briefings showed the traders."""
    query = "SELECT body FROM agent_outputs WHERE ledger_id = $1 AND agent = 'briefing' ORDER BY time DESC LIMIT $2"
    return [decode(_BriefingOutput, row[0]).recall.lessons for row in await database.fetch(query, ledger_id, count)]
