"""The record of who was in a run's universe, and when."""

from collections.abc import Sequence
from datetime import datetime

from steadyhand.clock import MarketClock
from steadyhand.execution.desk import new_ledger
from steadyhand.execution.membership import refresh_members
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.timeframe import utc
from steadyhand.model.universe_state import Membership
from steadyhand.portfolio.universe import note_break
from steadyhand.settings.desk import Settings


def note_members(memberships: list[Membership], members: Sequence[str], now: datetime) -> None:
    """Adds the members to the list, unless they are those of its last entry."""
    if not memberships or {*memberships[-1].members} != {*members}:
        memberships.append(Membership(now, tuple(members)))


async def recorded_memberships(
    settings: Settings, market: RecordedMarket, start: datetime, end: datetime
) -> list[Membership]:
    """Returns the memberships of any run over this span. They follow from the candles alone, whatever is traded."""
    memberships: list[Membership] = []
    if settings.universe:
        clock, breaks = MarketClock(start), market.breaks[::-1]
        ledger = await new_ledger("", settings, market, clock)
        for second in market.timeline(start, end):
            clock.market_time = now = utc(second)
            while breaks and breaks[-1].known_at <= now:
                note_break(ledger, breaks.pop())
            await refresh_members(ledger, settings, market, clock)
            note_members(memberships, ledger.universe.members, now)
    return memberships
