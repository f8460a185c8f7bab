"""A desk's daily measurement of its own drift, and the alert for a gap that lasts."""

import logging
from datetime import date, datetime, timedelta

from steadyhand.errors import UserError
from steadyhand.model.text import desk_command
from steadyhand.research.drift.measure import desk_window, measure_drift
from steadyhand.research.drift.result import Drift
from steadyhand.research.drift.tables import headline
from steadyhand.research.drift.window import Span, TooNew
from steadyhand.store.database import Database, decode, encode
from steadyhand.store.desks import StoredDesk
from steadyhand.store.drift_reports import DriftReport, DriftReports
from steadyhand.store.ledger import PostgresLedger

log = logging.getLogger(__name__)

DAILY_SPAN = Span(most_candles=100_000)
_AFTER_MIDNIGHT = timedelta(minutes=15)
"""Every desk has a cycle at midnight, which is to end first."""


async def measure_if_due(database: Database, desk: StoredDesk, now: datetime) -> None:
    """Measures once in a UTC day, however many workers ask, and only if the desk has decided since the last time."""
    if desk.retired or not desk.settings.drift.daily:
        return
    reports, day = DriftReports(database, desk.ledger_id), (now - _AFTER_MIDNIGHT).date()
    try:
        window, before = await desk_window(database, desk, DAILY_SPAN), await reports.latest()
    except TooNew:
        return
    if (before.body and window.end <= decode(Drift, before.body).end) or not await reports.claim(day, now):
        return
    try:
        drift = await measure_drift(database, desk, window, {})
    except UserError as error:
        log.warning("The drift of %s was not measured: %s", desk.settings.name, error)
        await reports.save_problem(day, str(error))
    else:
        await store_measurement(database, desk, drift, day, now)


async def store_measurement(database: Database, desk: StoredDesk, drift: Drift, day: date, now: datetime) -> None:
    """Stores a claimed day's drift. The owner is told once, and again only after the gap has closed in between."""
    reports, limits = DriftReports(database, desk.ledger_id), desk.settings.drift
    before = await reports.latest()
    streak = before.streak + 1 if _gap_to_alert_on(drift) >= limits.alert_pct else 0
    is_known = bool(streak) and before.alerted
    is_due = 0 < limits.alert_days <= streak and not is_known
    report = DriftReport(encode(drift), streak, is_known or is_due, None)
    async with PostgresLedger(database, desk.ledger_id).transaction() as (ledger, connection):
        if await reports.save(connection, day, report) and is_due:
            message = (
                f"the desk has been {limits.alert_pct}% or more away from its backtest for {streak} "
                f"{'day' if streak == 1 else 'days'}. {headline(drift)} "
                f"{desk_command(desk.settings.name, 'research', 'drift')} gives the details"
            )
            ledger.log_event(now, "drift", message, alert=True)


def _gap_to_alert_on(drift: Drift) -> float:
    """Returns the gap's size in percent, less what it owes to the desk's first bar.

    The backtest buys at that bar's open, before the desk existed. The price may have moved by several percent since.
    """
    share = abs(1 - drift.parts["start"] / drift.gap) if drift.parts["start"] and drift.gap else 1
    return abs(drift.gap_pct) * float(min(share, 1))
