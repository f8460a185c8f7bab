"""Reads the agents' outputs over many cycles, for the dashboard."""

from dataclasses import dataclass, field
from datetime import datetime

from steadyhand.store.database import Database, decode

_SAMPLE = """
SELECT time, body FROM agent_outputs WHERE ledger_id = $1 AND agent = $2 AND time = ANY(ARRAY(
    SELECT time FROM (
        SELECT time, row_number() OVER (ORDER BY time DESC) - 1 AS age, count(*) OVER () AS total
        FROM cycles WHERE ledger_id = $1 AND ended IS NOT NULL AND NOT pruned
    ) AS numbered WHERE age % (total / $3 + 1) = 0
)) ORDER BY time
"""


@dataclass(frozen=True, slots=True)
class SignalNumbers:
    direction: int
    exposure: float


@dataclass(frozen=True, slots=True)
class AgentNumbers:
    """The numbers of an `Analysis`. Leaving its words and prices unread makes thousands of them quick to load."""

    readings: dict[str, dict[str, float]] = field(default_factory=dict)
    signals: dict[str, SignalNumbers] = field(default_factory=dict)


async def outputs_since(
    database: Database, ledger_id: str, agents: list[str], since: datetime
) -> dict[str, dict[datetime, AgentNumbers]]:
    query = "SELECT agent, time, body FROM agent_outputs WHERE ledger_id = $1 AND time >= $2 AND agent = ANY($3)"
    outputs: dict[str, dict[datetime, AgentNumbers]] = {agent: {} for agent in agents}
    for agent, time, body in await database.fetch(f"{query} ORDER BY time", ledger_id, since, agents):
        outputs[agent][time] = decode(AgentNumbers, body)
    return outputs


async def sampled_outputs(database: Database, ledger_id: str, agent: str, most: int) -> dict[datetime, AgentNumbers]:
    """Returns the outputs of at most `most` evenly spaced cycles that are not pruned, the latest included."""
    return {time: decode(AgentNumbers, body) for time, body in await database.fetch(_SAMPLE, ledger_id, agent, most)}
