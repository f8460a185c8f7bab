"""The alerts that run on a timer: the daily summary, and the warning that the guard has stopped running."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from steadyhand.model.money import ZERO, money_for, plain
from steadyhand.model.position import Trade
from steadyhand.model.text import config_command, one_line
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.store.database import Connection, Database, decode
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger, profit_after

_DAY = timedelta(days=1)
_REPORTED = "SELECT EXISTS (SELECT FROM events WHERE ledger_id = $1 AND alert AND kind = $2 AND time >= $3)"
_DAYS_FIGURES = """
SELECT
    ARRAY(SELECT body::text FROM trades WHERE ledger_id = $1 AND (body ->> 'closed')::timestamptz > $2) AS trades,
    count(*) AS cycles, count(*) FILTER (WHERE outcome = 'failed') AS failed
FROM cycles WHERE ledger_id = $1 AND time > $2
"""


async def log_daily_summary(database: Database, desk: StoredDesk, now: datetime) -> None:
    alerts, exchange = desk.settings.alerts, desk.settings.exchange.id
    due = now.replace(hour=alerts.summary_hour_utc, minute=0, second=0, microsecond=0)
    if due > now:
        due -= _DAY

    async def summary(ledger: Ledger, connection: Connection) -> str:
        # Each bar's equity is noted a moment after its close.
        [day] = await connection.fetch(_DAYS_FIGURES, ledger.id, now - _DAY + timedelta(minutes=1))
        seen, trades = snapshot(ledger, now), [decode(Trade, body) for body in day["trades"]]
        change = await profit_after(connection, ledger, now - _DAY + timedelta(minutes=1))
        entries = desk.entries(ledger, now)
        shown = (each.heading for each in entries.obstacles if each.severity != "routine" or not entries.may_open)
        states = [entries.summary, *shown, *(one_line(outage, 100) for outage in desk.health.outages(exchange))]
        money = money_for(ledger.capital)
        lines = [
            f"equity {money(seen.equity)} {seen.currency}: {money(change, True)} in a day, "
            f"{money(seen.pnl, True)} in all, drawdown {seen.drawdown_pct:.1f}%",
            f"state: {'; '.join(states)}",
            f"cycles: {day['cycles']}, of which {day['failed']} failed",
            f"trades closed: {len(trades)}, for {money(sum((trade.pnl for trade in trades), ZERO), True)}",
        ]
        for held in seen.positions:
            stop = f"stop {plain(held.stop)}" if held.stop else "NO STOP"
            lines.append(f"holds {plain(held.quantity)} {held.symbol}: {money(held.pnl, True)}, {stop}")
        return "\n".join(lines)

    if alerts.daily_summary and not desk.retired and desk.created < due:
        await _report_once(database, desk, "summary", due, now, summary)


async def alert_if_unguarded(database: Database, desk: StoredDesk, now: datetime) -> None:
    async def warning(ledger: Ledger, _: Connection) -> str:
        since, count = f"{desk.last_guard_round:%F %H:%M}", len(ledger.positions)
        doctor = config_command(desk.settings.name, "doctor")
        return f"the guard has not run since {since} UTC, with {count} open positions; {doctor} says why"

    if desk.last_guard_round and not desk.is_guarded(now):
        await _report_once(database, desk, "unguarded", desk.last_guard_round, now, warning)


async def _report_once(
    database: Database,
    desk: StoredDesk,
    kind: str,
    since: datetime,
    now: datetime,
    message: Callable[[Ledger, Connection], Awaitable[str]],
) -> None:
    """Logs an alert unless there is one since `since`. Every worker tries, so it checks again under the lock."""
    if await database.fetchval(_REPORTED, desk.ledger_id, kind, since):
        return
    async with PostgresLedger(database, desk.ledger_id).transaction() as (ledger, connection):
        if not await connection.fetchval(_REPORTED, desk.ledger_id, kind, since):
            ledger.log_event(now, kind, await message(ledger, connection), alert=True)
