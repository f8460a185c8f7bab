"""Each cycle's record, and what the agents remember between cycles."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import asyncpg

from steadyhand.council.panel import PANELS
from steadyhand.cycle.log import AgentResult, CycleLog
from steadyhand.cycle.outcomes import outcomes_of
from steadyhand.cycle.outputs import TRANSCRIPT, Analysis, Outputs
from steadyhand.cycle.record import CycleRecord, output_type
from steadyhand.errors import UserError
from steadyhand.model.intent import Intent
from steadyhand.store.database import Database, decode, encode, storable
from steadyhand.store.llm_calls import PostgresCallLog
from steadyhand.strategies.agent import Agent
from steadyhand.strategies.reading import Memory

_LOGS = "SELECT id, time, outcome, error, level, vetoes, results::text, pruned FROM cycles WHERE ledger_id = $1"


@dataclass(frozen=True, slots=True)
class CycleStore:
    database: Database
    ledger_id: str

    async def begin(self, cycle: str, time: datetime) -> None:
        """Records a cycle's start. A cycle that never ended may begin again, and one that has ended may not."""
        await self.database.execute(
            "INSERT INTO cycles (id, ledger_id, time) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            *(cycle, self.ledger_id, time),
        )
        if await self.database.fetchval("SELECT ended FROM cycles WHERE id = $1", cycle):
            raise UserError(f"the bar that closed at {time:%F %H:%M} has been decided already")

    async def end(self, log: CycleLog) -> None:
        """Records a cycle's outcome, unless one is already recorded."""
        await self.database.execute(
            "INSERT INTO cycles (id, ledger_id, time, outcome, error, level, vetoes, results, ended) "
            "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, now()) ON CONFLICT (id) DO UPDATE SET "
            "(outcome, error, level, vetoes, results, ended) = ($4, $5, $6, $7, $8, now()) WHERE cycles.ended IS NULL",
            *(log.id, self.ledger_id, log.time, log.outcome, log.error and storable(log.error), log.level),
            *(list(log.vetoes), encode(log.results, dict[str, AgentResult])),
        )

    async def logs(self, limit: int | None = None, before: datetime | None = None) -> list[CycleLog]:
        """Returns the cycles' logs, newest first."""
        query = f"{_LOGS} AND time < coalesce($3, 'infinity'::timestamptz) ORDER BY time DESC LIMIT $2"
        return [_log(row) for row in await self.database.fetch(query, self.ledger_id, limit, before)]

    async def ended(self, cycle: str) -> datetime | None:
        """Returns when the cycle ended, by the wall clock."""
        time: datetime | None = await self.database.fetchval("SELECT ended FROM cycles WHERE id = $1", cycle)
        return time

    async def count(self) -> int:
        query = "SELECT count(ended) FROM cycles WHERE ledger_id = $1"
        return int(await self.database.fetchval(query, self.ledger_id))

    async def last_finished(self) -> CycleRecord | None:
        latest = next((log for log in await self.logs(2) if log.outcome != "running"), None)
        return await self.record(latest.id) if latest else None

    async def record(self, cycle: str) -> CycleRecord | None:
        row = await self.database.fetchrow(f"{_LOGS} AND id = $2", self.ledger_id, cycle)
        if row is None:
            return None
        log = _log(row)
        answered = [agent for agent, result in log.results.items() if result.success] if log.results else None
        if answered and PANELS.keys() & answered:
            answered.append(TRANSCRIPT)
        bodies = await self.database.fetch("SELECT body FROM intents WHERE cycle = $1 ORDER BY seq", cycle)
        intents, outputs = [decode(Intent, body) for (body,) in bodies], await self.outputs(log.time, answered)
        outcomes = outcomes_of(outputs, log.failed_agents, intents)
        call_log = PostgresCallLog(self.database, self.ledger_id)
        # In this order, a call that ends between the two reads is not taken for one that was given up.
        under_way, calls = await call_log.under_way(log.time), await call_log.at(log.time)
        return CycleRecord(log, outputs, intents, calls, row["pruned"], outcomes, under_way)

    async def save_output(self, time: datetime, agent: str, output: object) -> None:
        await self.database.execute(
            "INSERT INTO agent_outputs VALUES ($1, $2, $3, $4) "
            "ON CONFLICT (ledger_id, time, agent) DO UPDATE SET body = excluded.body",
            *(self.ledger_id, time, agent, encode(output, output_type(agent))),
        )

    async def outputs(self, time: datetime, agents: Sequence[str] | None) -> Outputs:
        """Returns the outputs of `agents` in that order, or all. Naming them leaves out answers that came too late."""
        rows = await self.database.fetch(
            "SELECT agent, body FROM agent_outputs WHERE ledger_id = $1 AND time = $2 "
            "AND ($3::text[] IS NULL OR agent = ANY($3)) ORDER BY array_position($3, agent)",
            *(self.ledger_id, time, agents),
        )
        outputs = Outputs()
        for agent, body in rows:
            outputs.add(agent, decode(output_type(agent), body))
        return outputs

    async def previous(self, time: datetime, agent: str) -> Analysis:
        body = await self.database.fetchval(
            "SELECT body FROM agent_outputs WHERE ledger_id = $1 AND time < $2 AND agent = $3 "
            "ORDER BY time DESC LIMIT 1",
            *(self.ledger_id, time, agent),
        )
        return decode(Analysis, body or "{}")

    async def memories(self, agent: Agent) -> dict[str, Memory]:
        """Returns the agent's stored memories by symbol. The caller checks that they are valid."""
        rows = await self.database.fetch(
            "SELECT symbol, bar, reading, parameters FROM agent_memory WHERE ledger_id = $1 AND agent = $2",
            *(self.ledger_id, agent.name),
        )
        return usable_memories(agent, map(tuple, rows))

    async def save_memories(self, agent: Agent, memories: Mapping[str, Memory]) -> None:
        await self.database.executemany(
            "INSERT INTO agent_memory VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (ledger_id, agent, symbol) "
            "DO UPDATE SET (parameters, bar, reading) = ($4, $5, $6)",
            [
                (self.ledger_id, agent.name, symbol, json.dumps(agent.values), memory.bar, json.dumps(memory.reading))
                for symbol, memory in memories.items()
            ],
        )


def usable_memories(agent: Agent, rows: Iterable[tuple[str, int, str, str]]) -> dict[str, Memory]:
    """Returns the memories made with the agent's parameters. A row has the symbol, bar, reading and parameters."""
    # Release 0.1.0 wrote a whole number from a config as 20.0.
    own = json.dumps(json.loads(json.dumps(agent.values), parse_int=float))
    return {
        symbol: Memory(bar, json.loads(reading))
        for symbol, bar, reading, parameters in rows
        if json.dumps(json.loads(parameters, parse_int=float)) == own
    }


async def find_cycle(database: Database, workflow_id: str) -> tuple[str, str] | None:
    """Returns the ledger id and the cycle id for a cycle's workflow id, or for that of an order which it made."""
    row = await database.fetchrow(
        "SELECT ledger_id, id FROM cycles WHERE id = $1 "
        "UNION ALL SELECT ledger_id, cycle FROM intents WHERE client_id = $2 AND cycle IS NOT NULL",
        storable(workflow_id),
        storable(workflow_id.removeprefix("order-")),
    )
    return (row[0], row[1]) if row else None


def _log(row: asyncpg.Record) -> CycleLog:
    results = decode(dict[str, AgentResult], row["results"])
    return CycleLog(row["id"], row["time"], row["outcome"], row["error"], row["level"], tuple(row["vetoes"]), results)
