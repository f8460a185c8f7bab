"""What a desk decided, traded, paid and was given in a span of time, in the little detail that its drift needs.

Postgres writes the JSON and another process reads it, so that a worker spends next to no time on it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from steadyhand.council.recorded_pitches import BarPitches
from steadyhand.cycle.log import CycleOutcome
from steadyhand.model.intent import Intent
from steadyhand.model.journal import Booking, Transfer
from steadyhand.model.orders import Payment
from steadyhand.model.records import record
from steadyhand.store.checkpoints import Checkpoint
from steadyhand.store.database import Database, decode

_CYCLES_AT_ONCE = 200

# Postgres cannot take apart JSON that holds a NUL, as a thesis or an error may.
_DECISIONS = r"""
SELECT coalesce(json_agg(decided ORDER BY time), '[]') FROM (
    SELECT time, outcome, pruned, level, vetoes, seen.*,
        ARRAY(SELECT key FROM json_each(replace(results::text, '\u0000', '\ufffd')::json)
              WHERE value ->> 'success' = 'false') AS failed,
        ARRAY(SELECT body FROM intents WHERE cycle = cycles.id AND role <> 'stop') AS intents,
        (SELECT body FROM pitches WHERE ledger_id = $1 AND time = cycles.time) AS pitches
    FROM cycles, LATERAL (
        WITH outputs AS MATERIALIZED (
            SELECT agent, replace(body::text, '\u0000', '\ufffd')::json AS body FROM agent_outputs
            WHERE ledger_id = $1 AND time = cycles.time
                AND (agent = ANY($4) OR agent IN ('market_data', 'position_tracker', 'risk'))
        )
        SELECT
            ARRAY(SELECT json_build_array(agent, key, value -> 'direction', value -> 'exposure', value -> 'weight')
                  FROM outputs, json_each(body -> 'signals') WHERE agent = ANY($4)) AS signals,
            (SELECT coalesce(json_object_agg(key, value -> 'close'), '{}')
             FROM outputs, json_each(body -> 'readings') WHERE agent = 'market_data') AS closes,
            ARRAY(SELECT value ->> 'symbol'
                  FROM outputs, json_array_elements(body -> 'positions') WHERE agent = 'position_tracker') AS held,
            (SELECT coalesce(json_object_agg(value #>> '{proposal,order,symbol}', value #> '{denials,0,code}'), '{}')
             FROM outputs, json_array_elements(body -> 'verdicts')
             WHERE agent = 'risk' AND value #> '{denials,0}' IS NOT NULL) AS vetoed
    ) AS seen
    WHERE ledger_id = $1 AND time >= $2 AND time < $3
) AS decided
"""
_JOURNAL = """
SELECT json_build_object(
    'fills', ARRAY(
        SELECT json_build_array(fills.body, intents.body) FROM fills LEFT JOIN intents USING (ledger_id, client_id)
        WHERE ledger_id = $1 AND fills.seq > $2 AND (fills.body #>> '{fill,time}')::timestamptz < $5 ORDER BY fills.seq
    ),
    'payments', ARRAY(
        SELECT body FROM payments WHERE ledger_id = $1 AND seq > $3 AND (body ->> 'time')::timestamptz < $5 ORDER BY seq
    ),
    'transfers', ARRAY(
        SELECT body FROM transfers WHERE ledger_id = $1 AND seq > $4 AND (body ->> 'time')::timestamptz < $5
        ORDER BY seq
    )
)
"""


@record
class Decision:
    """One cycle of a desk. A pruned one has no signals, closes, holdings or vetoes by symbol."""

    time: datetime
    outcome: CycleOutcome
    pruned: bool
    level: int
    vetoes: list[str]
    failed: list[str]
    intents: list[Intent]
    pitches: BarPitches | None
    signals: list[tuple[str, str, int, float, float | None]]
    """The strategy, the symbol, the direction, the exposure and the weight of each."""
    closes: dict[str, float | None]
    """The last close that it saw of each symbol."""
    held: list[str]
    vetoed: dict[str, str]
    """The first rule that each symbol's order failed."""


@record
class Movements:
    """All that changed a desk's holdings. A liquidation is a fill without an intent."""

    fills: list[tuple[Booking, Intent | None]]
    payments: list[Payment]
    transfers: list[Transfer]


@record
class DeskActivity:
    """The decisions and the movements, as JSON until they are asked for."""

    decision_lists: list[str]
    journal: str

    def decisions(self) -> dict[datetime, Decision]:
        return {each.time: each for document in self.decision_lists for each in decode(list[Decision], document)}

    def movements(self) -> Movements:
        return decode(Movements, self.journal)


async def activity_since(
    database: Database, first: Checkpoint, end: datetime, strategies: Sequence[str]
) -> DeskActivity:
    """Reads what happened from a checkpoint until `end`, in many short queries rather than one long one."""
    ledger_id, start, lists = first.state.id, first.time, []
    step = timedelta(seconds=_CYCLES_AT_ONCE * first.setup.settings.bar_seconds)
    while start < end:
        lists.append(await database.fetchval(_DECISIONS, ledger_id, start, min(start + step, end), strategies))
        start += step
    cursors = first.last_fill, first.last_payment, first.last_transfer
    return DeskActivity(lists, await database.fetchval(_JOURNAL, ledger_id, *cursors, end))
