"""The guard: reads the venue, and makes the ledger and the stops true. It runs in every state."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.errors import Refused, Unavailable
from steadyhand.execution import orders
from steadyhand.execution.account import reconcile
from steadyhand.execution.desk import Desk, prices
from steadyhand.execution.protection import (
    Unprotectable,
    close_unprotected,
    is_breached,
    protect,
    protects,
    record_exit,
)
from steadyhand.execution.recovery import catch_up
from steadyhand.model.instrument import Bar
from steadyhand.model.intent import WORKING, Intent, Proposal
from steadyhand.model.journal import EquityPoint
from steadyhand.model.position import Position
from steadyhand.model.timeframe import epoch
from steadyhand.portfolio.booking import book_charge, sellable
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import on_tick
from steadyhand.risk.losses import watch_losses
from steadyhand.settings.desk import Settings

_CHARGE_OVERLAP = timedelta(hours=2)
"""A venue may list a charge some time after its stamp."""
_LEAST_TRAIL = Decimal("0.1")
"""A stop is moved only by this share of its distance or more: each move leaves it away from the venue for a moment."""


@dataclass(frozen=True, slots=True)
class Problem:
    subject: str
    cause: str
    of_one_symbol: bool = False

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}"


@dataclass(slots=True)
class Round:
    unfinished: list[Proposal]
    """The orders that need a saga, if they have none running."""
    problems: list[Problem]


async def guard(desk: Desk) -> Round:
    """Trouble with one symbol does not keep it from the others."""
    problems = await (_round(desk) if desk.recorded else _live_round(desk))
    intents = (await desk.store.read()).intents.values()
    return Round([intent.proposal for intent in intents if intent.proposal.role != "stop"], problems)


async def _live_round(desk: Desk) -> list[Problem]:
    problems = await _problems("the desk's own orders", catch_up(desk))
    problems += await _round(desk)
    # These come last, so that no stop waits for them. They may find a position, or take away a stop.
    ledger = await desk.store.read()
    tried = _unsettled(ledger, _stops(ledger))
    problems += await _problems("the desk's own orders", catch_up(desk, regularly=True))
    problems += await _problems("the account", reconcile(desk))
    ledger = await desk.store.read()
    return problems + await _protect_all(desk, [s for s in _unsettled(ledger, _stops(ledger)) if s not in tried])


async def _round(desk: Desk) -> list[Problem]:
    problems = await observe(desk)
    ledger = await desk.store.read()
    if not (ledger.positions or ledger.intents or ledger.standing.flattening):
        return problems
    stops = _stops(ledger)
    if (due := _watched(ledger, desk.settings, stops)) or ledger.standing.flattening:
        now = desk.clock.now()
        bars = {position.symbol: await _since_last_look(desk, ledger, position, now) for position in due}
        async with desk.store.edit() as ledger:
            for symbol, seen in bars.items():
                if position := ledger.positions.get(symbol):
                    _watch(desk, ledger, position, seen, now)
            if not (ledger.positions or any(intent.working for intent in ledger.intents.values())):
                ledger.standing.flattening = False
        stops = _stops(ledger)

    if symbols := _unsettled(ledger, stops):
        problems += await _protect_all(desk, symbols)
    return problems


def at_rest(ledger: Ledger, settings: Settings) -> bool:
    """Whether a round would only take stock, until an order is sent or the price reaches a stop."""
    stops = _stops(ledger)
    if settings.perpetual or ledger.standing.flattening or len(stops) < len(ledger.intents):
        return False
    return not (_watched(ledger, settings, stops) or _unsettled(ledger, stops))


def _watched(ledger: Ledger, settings: Settings, stops: Mapping[str, Intent]) -> list[Position]:
    """The positions that need more than their stop at the venue."""
    everything = ledger.standing.flattening or settings.sizing.trailing_pct
    return [
        held
        for symbol, held in ledger.positions.items()
        if everything or held.target or held.close_by or _stop_failed(ledger, held, stops.get(symbol))
    ]


async def _protect_all(desk: Desk, symbols: Sequence[str]) -> list[Problem]:
    """At a real venue side by side, since one symbol's stop may take many seconds to settle."""
    tries = (_problems(symbol, _protect_or_close(desk, symbol), of_one_symbol=True) for symbol in symbols)
    found = [await each for each in tries] if desk.recorded else await asyncio.gather(*tries)
    return [problem for problems in found for problem in problems]


async def _protect_or_close(desk: Desk, symbol: str) -> None:
    try:
        await protect(desk, symbol)
    except Unprotectable:
        await close_unprotected(desk, symbol)


async def _problems(subject: str, work: Awaitable[None], *, of_one_symbol: bool = False) -> list[Problem]:
    try:
        await work
    except (Unavailable, Refused) as error:
        return [Problem(subject, str(error), of_one_symbol)]
    return []


async def observe(desk: Desk) -> list[Problem]:
    """Book what has happened at the venue, and take stock. It sends nothing."""
    settings, problems = desk.settings, []
    for intent in list((await desk.store.read()).intents.values()):
        if intent.state == "open":
            try:
                await orders.sync(desk, intent)
            except (Unavailable, Refused) as error:
                problems.append(Problem(intent.order.symbol, str(error), of_one_symbol=True))
    if settings.perpetual:
        problems += await _problems("funding and liquidations", _book_charges(desk))

    now, current = desk.clock.now(), await prices(desk.market, settings.symbols, desk.clock)
    if not current:
        problems.append(Problem("the market", "it gives no prices"))
    async with desk.store.edit() as ledger:
        take_stock(ledger, settings, current, now)
    return problems


def take_stock(ledger: Ledger, settings: Settings, current: Mapping[str, Decimal], now: datetime) -> None:
    """Value the books at the current prices, and check the loss limits."""
    for symbol, price in current.items():
        ledger.mark(symbol, price)
    equity = ledger.book_equity()
    watch_losses(ledger, settings, equity, now)
    if (bar := epoch(now) // settings.bar_seconds) > ledger.equity_bar:
        ledger.equity_bar = bar
        whole = equity + ledger.value(ledger.core) + ledger.withdrawn
        ledger.journal.append(EquityPoint(now, whole, bool(ledger.positions) or len(ledger.core) > 1))


async def _book_charges(desk: Desk) -> None:
    ledger, now = await desk.store.read(), desk.clock.now()
    overlap = _CHARGE_OVERLAP + timedelta(seconds=desk.settings.bar_seconds)
    since = max(ledger.opened, (ledger.charged_until or ledger.opened) - overlap)
    charges = await desk.venue.charges(desk.settings.symbols, since)
    async with desk.store.edit() as ledger:
        for charge in charges:
            book_charge(ledger, charge)
        ledger.charged_until = now
        ledger.charges = {key: time for key, time in ledger.charges.items() if time >= since - overlap}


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
        if trailing_pct := desk.settings.sizing.trailing_pct:
            distance = bar.best(direction) * trailing_pct / 100
            stop = on_tick(bar.best(direction) - direction * distance, direction, ledger.instruments[symbol])
            if (stop - position.stop) * direction >= distance * _LEAST_TRAIL:
                position = ledger.positions[symbol] = replace(position, stop=stop)
    if ledger.standing.flattening:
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
