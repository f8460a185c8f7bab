"""Sending, looking up and cancelling one order. Each may be repeated, or run by two workers at once, without harm."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from steadyhand.clock import wall_time
from steadyhand.errors import Refused, Throttled, TimestampRefused, Unavailable, UserError
from steadyhand.execution.desk import Desk
from steadyhand.model.intent import Intent, Proposal
from steadyhand.model.orders import OrderReport
from steadyhand.model.records import changed
from steadyhand.model.risk_state import EntryBlock
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.booking import book_report, changes_intent, sellable
from steadyhand.portfolio.capital import core_can_pay
from steadyhand.portfolio.late_orders import ORDER_UNKNOWN, await_order, stop_awaiting
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import on_tick
from steadyhand.risk.approval import approval_problem
from steadyhand.risk.evidence import report_needs_confirming
from steadyhand.risk.review import denials_for
from steadyhand.risk.rules import halt_or_pause

OUT_OF_STEP = "out_of_step"
MOST_SENDS = 4
POLL_SECONDS = 0.25
_CANCEL_TRIES = 8
_ABOUT_STEPS = re.compile(
    "(?i)filter|precision|decimal|tick|step|size|qty|price invalid|minimum|lower limit|notional|volume"
)
"""Only a refusal that matches this has the markets read again, which takes seconds on Binance."""


async def load(desk: Desk, order_id: str) -> Intent:
    return (await desk.store.read(order_id)).intents[order_id]


async def record(desk: Desk, proposal: Proposal) -> Intent:
    """Store the intent, checking the limits again under the lock, since other orders may have been approved."""
    order, now = proposal.order, desk.clock.now()
    async with desk.store.edit(order.client_id) as ledger:
        if known := ledger.intents.get(order.client_id):
            return known
        if not proposal.reduces and (denials := denials_for(proposal, Book(ledger, desk.settings), now)):
            vetoed = Intent(proposal, order, vetoes=tuple(denial.code for denial in denials))
            return _abandon(ledger, vetoed, "; ".join(f"{denial.code}: {denial.message}" for denial in denials), now)
        intent = Intent(proposal, order)
        if other := ledger.working(order.symbol, proposal.role):
            return _abandon(ledger, intent, f"order {other.id} is already doing this", now)
        held = ledger.positions.get(order.symbol)
        if held and proposal.position_id not in (None, held.entry_id):
            return _abandon(ledger, intent, "the position that it was meant for has closed", now)
        if proposal.role == "rebalance" and not core_can_pay(ledger, proposal):
            return _abandon(ledger, intent, "the core holdings no longer have what it would spend", now)
        if proposal.role == "entry":
            ledger.risk.entries_today += 1
            ledger.risk.last_entry[order.symbol] = now
        elif proposal.role == "rebalance":
            ledger.allocation.last_rebalance, ledger.allocation.rebalance_unfinished = proposal.time, proposal.sliced
        return ledger.save_intent(intent)


async def send(desk: Desk, order_id: str) -> Intent:
    """Claim the intent and send the order once. If the outcome is unknown, the intent stays `sending`."""
    async with desk.store.edit(order_id) as ledger:
        intent = ledger.intents[order_id]
        if intent.state != "recorded":
            return intent
        intent = _mark_sending(desk, ledger, intent)
    if intent.not_after is None or intent.state != "sending":
        return intent
    try:
        return await _book(desk, intent, await desk.venue.submit(intent.order, intent.not_after))
    except Unavailable:
        return intent
    except Refused as refusal:
        return await _handle_refusal(desk, intent, refusal)


async def sync(desk: Desk, intent: Intent) -> Intent:
    """Ask the venue, and book what it says."""
    asked = wall_time() if intent.state == "sending" else None
    report = await _lookup(desk, intent)
    if report is not None and report_needs_confirming(intent, report):
        report = await _lookup(desk, intent) or replace(report, status="open", triggered=intent.triggered)
    if report is not None:
        return await _book(desk, intent, report) if changes_intent(intent, report) else intent
    if intent.not_after is None or (asked or wall_time()) <= intent.not_after + desk.venue.read_lag:
        return intent
    if intent.state == "open":
        return await _end_vanished_order(desk, intent)
    if desk.venue.may_arrive_late(intent.order):
        return await _release_or_give_up(desk, intent)
    return await _release(desk, intent, "the request never reached the venue")


async def resolve(desk: Desk, intent: Intent) -> Intent:
    """Wait until a send is known to have arrived, or known never to arrive."""
    while intent.state == "sending":
        try:
            intent = await sync(desk, intent)
        except (Unavailable, Refused) as error:
            if intent.not_after is None or wall_time() > intent.not_after + desk.venue.read_lag:
                await _alert_unknown_outcome(desk, intent, error)
                raise Unavailable(f"the outcome of order {intent.id} is unknown: {error}") from error
        if intent.state == "sending":
            await asyncio.sleep(POLL_SECONDS)
            intent = await load(desk, intent.id)
    return intent


async def cancel(desk: Desk, order_id: str, *, for_shortfall: bool = False) -> Intent:
    """End an order, whatever its state, and book what filled before the cancel arrived."""
    for attempt in range(_CANCEL_TRIES):
        async with desk.store.edit(order_id) as ledger:
            intent = ledger.intents[order_id]
            if intent.state == "recorded":
                intent = ledger.transition(intent, "abandoned", "withdrawn before it was sent")
            elif intent.working and not intent.withdrawn:
                intent = ledger.save_intent(changed(intent, withdrawn=True))
                if not for_shortfall:
                    # The order has spoken against any shortfall so far, so that has to last anew without it.
                    for key in ledger.instruments[intent.order.symbol].balance_keys:
                        ledger.risk.shortfall_since.pop(key, None)
        intent = await resolve(desk, intent)
        if intent.state == "open":
            try:
                await desk.venue.cancel(intent.order)
            except (Unavailable, Refused):
                await asyncio.sleep(POLL_SECONDS)
            intent = await sync(desk, intent)
        if not intent.working:
            return intent
        await asyncio.sleep(POLL_SECONDS * attempt)
    raise Unavailable(f"order {order_id} could not be cancelled")


async def block_out_of_step(desk: Desk, error: TimestampRefused) -> None:
    """Block entries, since the venue's clock or nonce is still off after a retry. The guard lifts the block."""
    async with desk.store.edit() as ledger:
        ledger.block_entries(OUT_OF_STEP, EntryBlock(OUT_OF_STEP, f"no entries while {error}"), desk.clock.now())


def _mark_sending(desk: Desk, ledger: Ledger, intent: Intent) -> Intent:
    proposal, order, now = intent.proposal, intent.order, desk.clock.now()
    problem: str | None = None
    if intent.withdrawn:
        problem = "withdrawn before it was sent"
    elif intent.sends - intent.throttled >= MOST_SENDS:
        problem = f"gave up after {intent.sends} attempts: {intent.note}"
    elif proposal.reduces:
        position = ledger.positions.get(order.symbol)
        at_most = proposal.order.quantity if proposal.role == "stop" or proposal.exposure else None
        quantity = sellable(ledger, order.symbol, ledger.marks[order.symbol], at_most)
        if position is None or position.direction == order.direction or not quantity:
            return ledger.transition(intent, "abandoned", "nothing is left to close")
        order = changed(order, quantity=quantity, reduce_only=True)
    elif denial := halt_or_pause(ledger.risk):
        problem = denial.message
    else:
        problem = approval_problem(proposal, desk.settings, desk.signing_key, now)
    if problem:
        return _abandon(ledger, intent, problem, now)
    not_after = wall_time() + desk.venue.request_life
    return ledger.transition(intent, "sending", order=order, sends=intent.sends + 1, not_after=not_after)


def _abandon(ledger: Ledger, intent: Intent, problem: str, now: datetime) -> Intent:
    ledger.log_event(now, "order_abandoned", f"not sent: {intent.proposal}: {problem}", alert=intent.sends > 0)
    return ledger.transition(intent, "abandoned", problem)


async def _lookup(desk: Desk, intent: Intent) -> OrderReport | None:
    return await desk.venue.lookup(intent.order, intent.venue_id)


async def _book(desk: Desk, intent: Intent, report: OrderReport) -> Intent:
    async with desk.store.edit(order_id := intent.id) as ledger:
        booked = book_report(ledger, ledger.intents[order_id], report)
        # Only the search watches an order that was given up, until it has ended and its fills are booked.
        if booked.state not in ("abandoned", "refused"):
            stop_awaiting(ledger, order_id)
        return booked


async def _handle_refusal(desk: Desk, intent: Intent, refusal: Refused) -> Intent:
    if isinstance(refusal, TimestampRefused):
        await block_out_of_step(desk, refusal)
    if isinstance(refusal, Throttled) and intent.proposal.role == "stop":
        await _stop_throttled(desk, intent, refusal)
        raise refusal
    if refusal.transient:
        await asyncio.sleep(POLL_SECONDS * 2**intent.sends)
        return await _release(desk, intent, str(refusal))
    # An earlier attempt that was slower to show than the venue's read lag may be the reason for this refusal.
    if intent.sends > 1 and (report := await desk.venue.lookup(intent.order)):
        return await _book(desk, intent, report)
    if _ABOUT_STEPS.search(str(refusal)):
        await _reload_instrument_filters(desk, intent.order.symbol)
    async with desk.store.edit(intent.id) as ledger:
        current = ledger.intents[intent.id]
        if current.state != "sending" or current.sends != intent.sends:
            return current
        ledger.log_event(desk.clock.now(), "order_refused", f"refused: {intent.proposal}: {refusal}", alert=True)
        # Only a perpetual's shortfall goes by its symbol. A spot exit is sent after its stop has been cancelled.
        if intent.proposal.role == "exit" and intent.order.symbol in ledger.risk.shortfall_since:
            ledger.account.exits_refused.append(intent.order.symbol)
        return ledger.transition(current, "refused", str(refusal))


async def _stop_throttled(desk: Desk, stop: Intent, limit: Throttled) -> None:
    """Leave a throttled stop to be sent again, however often, since a rate limit is no reason to sell."""
    async with desk.store.edit(stop.id) as ledger:
        current = ledger.intents[stop.id]
        if (current.state, current.sends) == ("sending", stop.sends):
            ledger.transition(replace(current, throttled=current.throttled + 1), "recorded", str(limit))
            if not current.throttled:
                message = f"{stop.order.symbol} has no stop until a rate limit has passed: {limit}"
                ledger.log_event(desk.clock.now(), "stop_delayed", message, alert=True)


async def _reload_instrument_filters(desk: Desk, symbol: str) -> None:
    with suppress(Unavailable, UserError):
        instrument = (await desk.market.instruments([symbol]))[symbol]
        async with desk.store.edit() as ledger:
            if instrument != ledger.instruments[symbol]:
                ledger.instruments[symbol] = instrument
                ledger.log_event(desk.clock.now(), "steps", f"the venue has changed the steps or minimums of {symbol}")
                if held := ledger.positions.get(symbol):
                    ledger.positions[symbol] = replace(held, stop=on_tick(held.stop, held.direction, instrument))


async def _release(desk: Desk, intent: Intent, why: str) -> Intent:
    """Let the intent be sent again, unless somebody else has got further with it."""
    async with desk.store.edit(intent.id) as ledger:
        current = ledger.intents[intent.id]
        same_send = (current.state, current.sends) == ("sending", intent.sends)
        return ledger.transition(current, "recorded", why) if same_send else current


async def _release_or_give_up(desk: Desk, intent: Intent) -> Intent:
    """Let an order whose request could still arrive be sent again only if the venue refuses a repeat.

    It is awaited either way, since a second send may never follow, as after a halt.
    """
    async with desk.store.edit(intent.id) as ledger:
        current, now = ledger.intents[intent.id], desk.clock.now()
        if (current.state, current.sends) != ("sending", intent.sends):
            return current
        await_order(ledger, intent, now)
        if desk.venue.may_send_again(intent.order):
            return ledger.transition(current, "recorded", "the venue does not show it")
        why = "the venue does not show it, and can neither expire its request nor refuse a repeat"
        ledger.log_event(now, ORDER_UNKNOWN, f"not sent again: {intent.proposal}: {why}", alert=True)
        return ledger.transition(current, "refused", why)


async def _end_vanished_order(desk: Desk, intent: Intent) -> Intent:
    """End an accepted order that the venue no longer knows, if a second lookup and the open orders agree."""
    await asyncio.sleep(min(desk.venue.read_lag, timedelta(seconds=3)).total_seconds())
    if (report := await _lookup(desk, intent)) is None:
        if any(seen.order.client_id == intent.id for seen in await desk.venue.open_orders([intent.order.symbol]) or ()):
            return intent
        await desk.venue.cancel(intent.order)
        report = await _lookup(desk, intent) or OrderReport("", "cancelled", intent.filled)
    return await _book(desk, intent, report)


async def _alert_unknown_outcome(desk: Desk, intent: Intent, error: Exception) -> None:
    async with desk.store.edit(intent.id) as ledger:
        current = ledger.intents[intent.id]
        if current.state == "sending" and not current.note:
            ledger.save_intent(replace(current, note="unknown"))
            message = f"cannot tell whether {intent.proposal} was placed, so nothing is sent again: {error}"
            ledger.log_event(desk.clock.now(), ORDER_UNKNOWN, message, alert=True)
