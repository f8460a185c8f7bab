"""The reading half of the guard's round, which books what has happened at the venue and values the books."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain

from steadyhand.clock import wall_time
from steadyhand.errors import Refused, Unavailable
from steadyhand.execution import orders
from steadyhand.execution.desk import Desk, Problem, problems_of
from steadyhand.execution.market_breaks import is_real_move, settle_break
from steadyhand.execution.pricing import Prices, book_prices
from steadyhand.execution.recovery import recover_lost_orders
from steadyhand.execution.stop_loss import is_breached
from steadyhand.execution.wakes import Wake
from steadyhand.model.intent import Intent, client_id_prefix
from steadyhand.model.journal import EquityPoint
from steadyhand.model.orders import VenueOrder
from steadyhand.model.timeframe import epoch
from steadyhand.model.universe_state import MarketBreak
from steadyhand.portfolio.booking import book_charge, charge_key
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.shared_account import note_other_desks, stops_of_new_desks
from steadyhand.portfolio.universe import traded_symbols
from steadyhand.portfolio.write_downs import missing
from steadyhand.risk.evidence import charge_needs_confirming, rests_unchanged
from steadyhand.risk.losses import check_loss_limits
from steadyhand.settings.desk import Settings

_CHARGE_OVERLAP = timedelta(hours=2)
"""A venue may list a charge some time after its stamp."""
_PROBES = 4
"""If the list of open orders and this many lookups all fail, the venue is down, and the rest are not tried."""


async def observe(desk: Desk) -> list[Problem]:
    """Book what has happened at the venue, value the books and check the loss limits.

    Its only order closes a paper position whose market has ended or jumped.
    """
    settings, now = desk.settings, desk.clock.now()
    # Prices come first, since the paper venue judges its own reading of them by these.
    current = await desk.pricing.current(await desk.store.read(), now)
    ledger = await desk.store.read()
    intents = ledger.intents.values()
    problems = await desk.book_open_orders([intent for intent in intents if intent.state == "open"])
    if settings.perpetual:
        problems += await problems_of("funding and liquidations", _book_charges(desk))
    for found in current.breaks:
        if failed := await problems_of(found.symbol, _settle_or_believe(desk, found, current), of_one_symbol=True):
            problems += failed
            current.believed.pop(found.symbol, None)
    if not (current.believed or current.disputed or current.breaks) and traded_symbols(ledger, settings):
        problems.append(Problem("the market", "it gives no prices"))
    problems += [Problem(symbol, why, of_one_symbol=True) for symbol, why in current.disputed.items()]
    async with desk.store.edit() as ledger:
        mark_to_market(ledger, settings, current.still_current(ledger), desk.clock.now())
    return problems


async def observe_early(desk: Desk, wake: Wake) -> tuple[list[Problem], set[str]]:
    """Ask the REST API about what a stream has said, and book the answer. Jumps and disputes wait for a whole round.

    Return the problems, and the symbols that have got a new price.
    """
    ledger, priced = await desk.store.read(), set[str]()
    if wake.prices or wake.revalue:
        only = None if wake.revalue else sorted(wake.prices)
        current = await book_prices(desk.market, ledger, desk.settings, desk.clock.now(), only)
        priced.update(current.believed)
        async with desk.store.edit() as ledger:
            # The loss limits need all prices of one moment, or the new half of a hedge would count as a loss.
            if wake.revalue and current.believed:
                mark_to_market(ledger, desk.settings, current.still_current(ledger), desk.clock.now())
            else:
                for symbol, price in current.still_current(ledger).items():
                    ledger.mark(symbol, price)
    breached = {symbol for symbol, held in ledger.positions.items() if is_breached(held, ledger.marks[symbol])}
    changed = [
        intent
        for intent in ledger.intents.values()
        if intent.state == "open"
        and (intent.id in wake.order_ids or (intent.proposal.role == "stop" and intent.order.symbol in breached))
    ]
    problems = list(chain.from_iterable(await asyncio.gather(*(book_order(desk, intent) for intent in changed))))
    if changed and desk.settings.perpetual:
        problems += await problems_of("funding and liquidations", _book_liquidations(desk))
    return problems, priced


async def _book_liquidations(desk: Desk) -> None:
    """A venue cancels the stop of a position that it liquidates, and that stop must not be put back."""
    ledger = await desk.store.read()
    is_bare = any(not ledger.working(symbol, "stop") for symbol in ledger.positions)
    if is_bare and (desk.settings.mode != "live" or await _shrunken_positions(desk, ledger)):
        await _book_charges(desk)


async def _settle_or_believe(desk: Desk, found: MarketBreak, current: Prices) -> None:
    if await is_real_move(desk, found):
        current.believed[found.symbol] = current.after_jumps[found.symbol]
    else:
        await settle_break(desk, found)


def mark_to_market(ledger: Ledger, settings: Settings, current: Mapping[str, Decimal], now: datetime) -> None:
    """Value the books at the current prices, and check the loss limits."""
    for symbol, price in current.items():
        ledger.mark(symbol, price)
    equity = ledger.book_equity()
    check_loss_limits(ledger, settings, equity, now)
    if (bar := epoch(now) // settings.bar_seconds) > ledger.cursors.last_equity_bar:
        ledger.cursors.last_equity_bar = bar
        whole = ledger.unit_value(equity + ledger.value(ledger.core))
        ledger.journal.append(EquityPoint(now, whole, bool(ledger.positions) or len(ledger.core) > 1))


async def book_changed_orders(desk: Desk, intents: Sequence[Intent]) -> list[Problem]:
    """Read one list of open orders, which shows which of these have changed, and look up only those."""
    changed, state = [intent for intent in intents if not _is_being_read(desk, intent)], desk.recovery_state
    is_needed = changed or state.unknown_orders or not state.has_listed_open_orders
    if not (is_needed and await desk.venue.has_room_for("open_orders")):
        return []
    symbols = [intent.order.symbol for intent in changed] or traded_symbols(await desk.store.read(), desk.settings)
    try:
        listed = await desk.venue.open_orders(symbols)
    except (Unavailable, Refused):
        listed = None
    else:
        state.has_listed_open_orders = True
    by_id = {seen.order.client_id: seen for seen in listed or ()}
    # An order that its saga has ended meanwhile needs no lookup.
    ledger = await desk.store.read()
    still_open = (now for each in changed if (now := ledger.intents.get(each.id)) and now.state == "open")
    changed = [intent for intent in still_open if not rests_unchanged(intent, by_id.get(intent.id))]
    problems: list[Problem] = []
    for group in (changed[:_PROBES], changed[_PROBES:]) if listed is None else (changed,):
        if len(problems) < _PROBES:
            problems += chain.from_iterable(await asyncio.gather(*(book_order(desk, intent) for intent in group)))
    if listed is not None:
        problems += await problems_of("the desk's own orders", _check_unknown_orders(desk, ledger, listed))
    return problems


def _is_being_read(desk: Desk, intent: Intent) -> bool:
    """Tell whether the order's saga is reading it now, so that a second reader would only use up the rate limit."""
    is_new = intent.not_after is not None and wall_time() < intent.not_after + desk.venue.read_lag
    return is_new and intent.order.kind in ("market", "ioc")


async def book_order(desk: Desk, intent: Intent) -> list[Problem]:
    return await problems_of(intent.order.symbol, orders.sync(desk, intent), of_one_symbol=True)


async def _check_unknown_orders(desk: Desk, ledger: Ledger, listed: Sequence[VenueOrder]) -> None:
    """Note other desks' orders, and recover one of this desk's that the ledger has lacked in two rounds."""
    if stops_of_new_desks(ledger, listed):
        others = await desk.store.other_live_ledgers()
        async with desk.store.edit() as edited:
            note_other_desks(edited, listed, others, desk.clock.now())
    unknown = {
        key: seen
        for seen in listed
        if (key := seen.order.client_id).startswith(client_id_prefix(ledger.id)) and key not in ledger.intents
    }
    before, desk.recovery_state.unknown_orders = desk.recovery_state.unknown_orders, set(unknown)
    if lasting := [seen for key, seen in unknown.items() if key in before]:
        await recover_lost_orders(desk, also=lasting)


async def _book_charges(desk: Desk) -> None:
    ledger, now = await desk.store.read(), desk.clock.now()
    overlap = _CHARGE_OVERLAP + timedelta(seconds=desk.settings.bar_seconds)
    since = max(ledger.opened, (ledger.cursors.charges_read_until or ledger.opened) - overlap)
    closed = (symbol for symbol, spans in ledger.cursors.closed_position_spans.items() if spans[-1][1] >= since)
    symbols = list(dict.fromkeys((*traded_symbols(ledger, desk.settings), *closed)))
    shrunk = await _shrunken_positions(desk, ledger) if desk.settings.mode == "live" else None
    listed = await desk.venue.charges(symbols, since, shrunk)
    charges = [charge for charge in listed if charge_key(charge) not in ledger.cursors.booked_charges]
    if charges and any(charge_needs_confirming(ledger, charge) for charge in charges):
        again = await desk.venue.charges(symbols, since, shrunk)
        charges = [charge for charge in charges if charge in again]
    async with desk.store.edit() as ledger:
        for charge in charges:
            book_charge(ledger, charge)
        ledger.cursors.charges_read_until = now
        ledger.cursors.booked_charges = {
            key: time for key, time in ledger.cursors.booked_charges.items() if time >= since - overlap
        }


async def _shrunken_positions(desk: Desk, ledger: Ledger) -> list[str]:
    """Return the positions that the account shows less of. Only these can have been liquidated."""
    if (
        not ledger.positions
        or desk.clock.now() - (ledger.cursors.charges_read_until or ledger.opened) > _CHARGE_OVERLAP / 2
    ):
        # A later round would not look back this far, so one stale reply must not decide it.
        return list(ledger.positions)
    account = await desk.venue.account()
    return [symbol for symbol, held in ledger.positions.items() if missing(ledger, symbol, held.quantity, account)]
