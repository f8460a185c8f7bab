"""The guard books what happened at the venue, places missing stops and takes targets, in every state of the desk."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from steadyhand.execution.desk import Desk, Problem, problems_of
from steadyhand.execution.observation import observe
from steadyhand.execution.stop_loss import Unprotectable, close_unprotected, is_breached, protects, record_exit
from steadyhand.model.instrument import Bar
from steadyhand.model.intent import WORKING, Intent, Proposal
from steadyhand.model.position import Position
from steadyhand.portfolio.booking import sellable
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.manual_stop import manual_stop_objection, report_replaced_manual_stop
from steadyhand.portfolio.trailing import trailed_stop
from steadyhand.settings.desk import Settings


@dataclass(slots=True)
class GuardResult:
    unfinished: list[Proposal]
    """These orders need a saga, if they have none running."""
    problems: list[Problem]


async def guard(desk: Desk, *, is_early: bool = False) -> GuardResult:
    """Run one round. Trouble with one symbol does not keep it from the others."""
    problems = await (desk.early_round() if is_early else desk.guard_round())
    intents = (await desk.store.read()).intents.values()
    return GuardResult([intent.proposal for intent in intents if intent.proposal.role != "stop"], problems)


async def guard_positions(desk: Desk) -> list[Problem]:
    """Book what has happened, and then act on it."""
    return await observe(desk) + await manage_positions(desk)


async def manage_positions(
    desk: Desk, priced: Collection[str] | None = None, changed: Collection[str] = ()
) -> list[Problem]:
    """Record the exits that are due, trail stops and place those that are missing.

    An early round keeps to the symbols that it has `priced`. Those whose orders have `changed` only get their stops,
    since the ledger's price may be from before the position's entry filled.
    """
    ledger = await desk.store.read()
    if not (ledger.positions or ledger.intents or ledger.risk.flattening):
        return []
    stops = working_stops(ledger)
    due = [p for p in _positions_to_manage(ledger, desk.settings, stops) if priced is None or p.symbol in priced]
    if due or ledger.risk.flattening:
        now = desk.clock.now()
        bars = {position.symbol: await desk.pricing.bars_since_last_round(ledger, position, now) for position in due}
        async with desk.store.edit() as ledger:
            for symbol, seen in bars.items():
                if position := ledger.positions.get(symbol):
                    _manage_position(desk, ledger, position, seen, now)
            if not (ledger.positions or any(intent.working for intent in ledger.intents.values())):
                ledger.risk.flattening = False
        stops = working_stops(ledger)

    symbols = [s for s in symbols_with_wrong_stop(ledger, stops) if priced is None or s in priced or s in changed]
    return await place_stops(desk, symbols) if symbols else []


def only_needs_valuation(ledger: Ledger) -> bool:
    """Tell whether a round would only value the books, until something is ordered, charged, reached or due."""
    stops = working_stops(ledger)
    if ledger.risk.flattening or len(stops) < len(ledger.intents) or symbols_with_wrong_stop(ledger, stops):
        return False
    return not any(_stop_failed(ledger, held, stops.get(symbol)) for symbol, held in ledger.positions.items())


def _positions_to_manage(ledger: Ledger, settings: Settings, stops: Mapping[str, Intent]) -> list[Position]:
    """Return the positions that need more than their stop at the venue."""
    everything = ledger.risk.flattening or settings.sizing.trailing_pct
    return [
        held
        for symbol, held in ledger.positions.items()
        if everything or held.target or held.close_by or _stop_failed(ledger, held, stops.get(symbol))
    ]


async def place_stops(desk: Desk, symbols: Sequence[str]) -> list[Problem]:
    """Place these symbols' stops, on the wall clock side by side, since one may take many seconds to settle."""
    tries = (problems_of(symbol, _place_stop_or_close(desk, symbol), of_one_symbol=True) for symbol in symbols)
    return [problem for problems in await desk.clock.run_all(tries) for problem in problems]


async def _place_stop_or_close(desk: Desk, symbol: str) -> None:
    try:
        await desk.place_stop(symbol)
    except Unprotectable:
        await close_unprotected(desk, symbol)


def _stop_failed(ledger: Ledger, position: Position, stop: Intent | None) -> bool:
    """Tell whether the price has been at the stop while the position is still there."""
    return is_breached(position, ledger.marks[position.symbol]) or (stop is not None and stop.triggered)


def _manage_position(desk: Desk, ledger: Ledger, position: Position, bars: Sequence[Bar], now: datetime) -> None:
    symbol, direction = position.symbol, position.direction
    if ledger.working(symbol, "exit") or not sellable(ledger, symbol, ledger.marks[symbol]):
        return
    for bar in bars:
        if position.adjusted and bar.time < position.adjusted:
            continue  # The last bar before a gap in recorded prices, which the new levels came too late for.
        if position.target and (price := bar.first_at(position.target, direction)):
            record_exit(ledger, position, "target", now, desk.pricing.target_fill_price(price))
            return
        trailing_pct, instrument = desk.settings.sizing.trailing_pct, ledger.instruments[symbol]
        stop = trailing_pct and trailed_stop(position, bar.best(direction), trailing_pct, instrument)
        if stop and not manual_stop_objection(position, stop):
            report_replaced_manual_stop(ledger, position, stop, "the trailing stop", now)
            position = ledger.positions[symbol] = position.with_changes(stop=stop, stop_tag="")
    if ledger.risk.flattening:
        record_exit(ledger, position, "flatten", now)
    elif _stop_failed(ledger, position, ledger.working(symbol, "stop")):
        record_exit(ledger, position, "stop", now)
    elif position.close_by and now >= position.close_by:
        record_exit(ledger, position, "time_limit", now)


def working_stops(ledger: Ledger) -> dict[str, Intent]:
    """Return each symbol's working stop, in one pass however many positions there are."""
    stops: dict[str, Intent] = {}
    for intent in ledger.intents.values():
        if intent.proposal.role == "stop" and intent.state in WORKING:
            stops.setdefault(intent.order.symbol, intent)
    return stops


def symbols_with_wrong_stop(ledger: Ledger, stops: Mapping[str, Intent]) -> list[str]:
    """Return the symbols with a position that lacks its stop, or a stop that lacks its position."""
    symbols = []
    for symbol, position in ledger.positions.items():
        if not protects(ledger, stops.get(symbol), position):
            symbols.append(symbol)
    for symbol in stops:
        if symbol not in ledger.positions:
            symbols.append(symbol)
    return symbols
