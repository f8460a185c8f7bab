"""The overview's card on the desk's drift, from what the desk has stored."""

from console.dashboard.desk import DeskView
from steadyhand.model.records import record
from steadyhand.research.drift.result import Drift
from steadyhand.research.drift.tables import headline, parts_table
from steadyhand.research.tables import Table
from steadyhand.store.database import decode
from steadyhand.store.drift_reports import DriftReports


@record
class DriftCard:
    drift: Drift | None = None
    headline: str = ""
    parts: Table | None = None
    problem: str | None = None


async def drift_card(desk: DeskView) -> DriftCard | None:
    """Returns None for a replay, and for a desk that does not measure its drift or was retired before it did."""
    if desk.stored.kind == "replay" or not desk.settings.drift.daily:
        return None
    report = await DriftReports(desk.database, desk.stored.ledger_id).latest()
    if report.body is None:
        return None if desk.stored.retired else DriftCard(problem=report.problem)
    drift = decode(Drift, report.body)
    return DriftCard(drift, headline(drift), parts_table(drift), report.problem)
