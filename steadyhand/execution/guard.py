"""The guard: reads the venue, and makes the ledger and the stops true. It runs in every state."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from steadyhand.execution.account import reconcile
from steadyhand.execution.desk import Desk
from steadyhand.execution.filter_checks import learn_filters
from steadyhand.execution.identity import require_own_account
from steadyhand.execution.observation import Problem, observe, problems_of
from steadyhand.execution.protection import (
    Unprotectable,
    close_unprotected,
    is_breached,
    protect,
    protects,
    record_exit,
)
from steadyhand.execution.recovery import catch_up_or_go_on, search_what_is_due
from steadyhand.model.instrument import Bar
from steadyhand.model.intent import WORKING, Intent, Proposal
from steadyhand.model.position import Position
from steadyhand.portfolio.booking import sellable
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.trailing import trailed_stop
from steadyhand.settings.desk import Settings


@dataclass(slots=True)
class GuardResult:
    unfinished: list[Proposal]
    """The orders that need a saga, if they have none running."""
    problems: list[Problem]


async def guard(desk: Desk) -> GuardResult:
    """Trouble with one symbol does not keep it from the others."""
    problems = await (_round(desk) if desk.recorded else _live_round(desk))
    intents = (await desk.store.read()).intents.values()
    return GuardResult([intent.proposal for intent in intents if intent.proposal.role != "stop"], problems)


async def _live_round(desk: Desk) -> list[Problem]:
    if problems := await problems_of("the account", require_own_account(desk)):
        return problems
    problems = await problems_of("the desk's own orders", catch_up_or_go_on(desk))
    problems += await _round(desk)
    # These come last, so that no stop waits for them. They may find a position, or take away a stop.
    ledger = await desk.store.read()
    tried = _unsettled(ledger, _stops(ledger))
    problems += await problems_of("the desk's own orders", search_what_is_due(desk))
    problems += await problems_of("the market", learn_filters(desk))
    if await desk.venue.has_room_for("account"):
        problems += await problems_of("the account", reconcile(desk))
    ledger = await desk.store.read()
    return problems + await _protect_all(desk, [s for s in _unsettled(ledger, _stops(ledger)) if s not in tried])


async def _round(desk: Desk) -> list[Problem]:
    problems = await observe(desk)
    ledger = await desk.store.read()
    if not (ledger.positions or ledger.intents or ledger.risk.flattening):
        return problems
    stops = _stops(ledger)
    if (due := _watched(ledger, desk.settings, stops)) or ledger.risk.flattening:
        now = desk.clock.now()
        bars = {position.symbol: await _since_last_look(desk, ledger, position, now) for position in due}
        async with desk.store.edit() as ledger:
            for symbol, seen in bars.items():
                if position := ledger.positions.get(symbol):
                    _watch(desk, ledger, position, seen, now)
            if not (ledger.positions or any(intent.working for intent in ledger.intents.values())):
                ledger.risk.flattening = False
        stops = _stops(ledger)

    if symbols := _unsettled(ledger, stops):
        problems += await _protect_all(desk, symbols)
    return problems


def at_rest(ledger: Ledger, settings: Settings) -> bool:
    """Whether a round would only take stock, until an order is sent or the price reaches a stop."""
    stops = _stops(ledger)
    if settings.perpetual or ledger.risk.flattening or len(stops) < len(ledger.intents):
        return False
    return not (_watched(ledger, settings, stops) or _unsettled(ledger, stops))


def _watched(ledger: Ledger, settings: Settings, stops: Mapping[str, Intent]) -> list[Position]:
    """The positions that need more than their stop at the venue."""
    everything = ledger.risk.flattening or settings.sizing.trailing_pct
    return [
        held
        for symbol, held in ledger.positions.items()
        if everything or held.target or held.close_by or _stop_failed(ledger, held, stops.get(symbol))
    ]


async def _protect_all(desk: Desk, symbols: Sequence[str]) -> list[Problem]:
    """At a real venue side by side, since one symbol's stop may take many seconds to settle."""
    tries = (problems_of(symbol, _protect_or_close(desk, symbol), of_one_symbol=True) for symbol in symbols)
    found = [await each for each in tries] if desk.recorded else await asyncio.gather(*tries)
    return [problem for problems in found for problem in problems]


async def _protect_or_close(desk: Desk, symbol: str) -> None:
    try:
        await protect(desk, symbol)
    except Unprotectable:
        await close_unprotected(desk, symbol)


async def _since_last_look(desk: Desk, ledger: Ledger, position: Position, now: datetime) -> Sequence[Bar]:
    if desk.bars_between is None:
        return [Bar.at(now, ledger.marks[position.symbol])]
    since = max(position.opened, now - timedelta(seconds=desk.settings.bar_seconds))
    if bars := await desk.bars_between(position.symbol, since, now):
        return bars
    # After a gap in the data, the last bar is older than that, and nothing could be done about it at its close.
    return (await desk.bars_between(position.symbol, position.opened, now))[-1:]


def _stop_failed(ledger: Ledger, position: Position, stop: Intent | None) -> bool:
    """The price has been at the stop, and the position is still there."""
    return is_breached(position, ledger.marks[position.symbol]) or (stop is not None and stop.triggered)


def _watch(desk: Desk, ledger: Ledger, position: Position, bars: Sequence[Bar], now: datetime) -> None:
    symbol, direction = position.symbol, position.direction
    if ledger.working(symbol, "exit") or not sellable(ledger, symbol, ledger.marks[symbol]):
        return
    for bar in bars:
        if position.target and (price := bar.first_at(position.target, direction)):
            record_exit(ledger, position, "target", now, price if desk.recorded else None)
            return
        trailing_pct, instrument = desk.settings.sizing.trailing_pct, ledger.instruments[symbol]
        if trailing_pct and (stop := trailed_stop(position, bar.best(direction), trailing_pct, instrument)):
            position = ledger.positions[symbol] = replace(position, stop=stop)
    if ledger.risk.flattening:
        record_exit(ledger, position, "flatten", now)
    elif _stop_failed(ledger, position, ledger.working(symbol, "stop")):
        record_exit(ledger, position, "stop", now)
    elif position.close_by and now >= position.close_by:
        record_exit(ledger, position, "time_limit", now)


def _stops(ledger: Ledger) -> dict[str, Intent]:
    """Each symbol's working stop, in one pass however many positions there are."""
    stops: dict[str, Intent] = {}
    for intent in ledger.intents.values():
        if intent.proposal.role == "stop" and intent.state in WORKING:
            stops.setdefault(intent.order.symbol, intent)
    return stops


def _unsettled(ledger: Ledger, stops: Mapping[str, Intent]) -> list[str]:
    """The symbols with a position that lacks its stop, or a stop that lacks its position."""
    symbols = []
    for symbol, position in ledger.positions.items():
        if not protects(ledger, stops.get(symbol), position):
            symbols.append(symbol)
    for symbol in stops:
        if symbol not in ledger.positions:
            symbols.append(symbol)
    return symbols
