"""Applies a change of an open position's stop or target, which its strategy or the operator has asked for."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from steadyhand.execution.desk import Desk
from steadyhand.execution.saga import OrderProgress
from steadyhand.execution.stop_loss import current_price, is_breached, record_exit
from steadyhand.model.intent import Proposal
from steadyhand.model.money import ZERO, plain
from steadyhand.model.position import MANUAL, Position
from steadyhand.model.records import changed
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.booking import sellable
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.manual_stop import manual_stop_at, manual_stop_objection, report_replaced_manual_stop
from steadyhand.risk.approval import approval_problem
from steadyhand.risk.review import denials_for


async def adjust(desk: Desk, proposal: Proposal) -> None:
    """Store the new levels in the position, and record its exit if the price has already passed one of them."""
    symbol, now = proposal.order.symbol, desk.clock.now()
    async with desk.store.edit() as ledger:
        position = _position_of(ledger, proposal)
        if position and not _is_applied(position, proposal):
            problem = _problem(desk, ledger, position, proposal)
            position = None if problem else _apply(ledger, position, proposal, now)
        else:
            problem = None if position else "the position has closed"
        if problem:
            ledger.log_event(now, "order_abandoned", f"not done: {proposal}: {problem}")
        mark = ledger.marks[symbol]
    if position is None:
        return
    price = await desk.pricing.order_price(symbol, now)
    if price is None and _level_reached(position, mark):
        price = await current_price(desk, symbol)
    if price and _level_reached(position, price):
        await _exit_at_level(desk, proposal, price)


def adjustment_progress(ledger: Ledger, proposal: Proposal) -> OrderProgress:
    position, following = _position_of(ledger, proposal), ledger.working(proposal.order.symbol, "exit")
    next_order = (
        following.proposal if following and following.proposal.reason in ("stop", "target", "unprotected") else None
    )
    if position and _is_applied(position, proposal):
        return OrderProgress("adjusted", ZERO, next_order=next_order)
    note = "it no longer passes the risk rules, or is out of date" if position else "the position has closed"
    return OrderProgress("abandoned", ZERO, note, next_order=next_order)


def _position_of(ledger: Ledger, proposal: Proposal) -> Position | None:
    """Return the position that the change was decided for, and never a later one in the same symbol."""
    position = ledger.positions.get(proposal.order.symbol)
    return position if position and position.entry_id == proposal.position_id else None


def _is_applied(position: Position, proposal: Proposal) -> bool:
    if proposal.reason == MANUAL:
        return position.manual_stop is not None and position.manual_stop.time >= proposal.time
    stop, target = proposal.order.trigger, proposal.terms and proposal.terms.target
    if position.adjusted is None or position.adjusted < proposal.time:
        return False
    # A saga that is run again after a later decision must not undo it.
    return position.adjusted > proposal.time or (
        _has_stop(position, stop, proposal) and target in (None, position.target)
    )


def _has_stop(position: Position, stop: Decimal | None, proposal: Proposal) -> bool:
    return stop in (None, position.stop) or (
        proposal.reduces and (position.stop - (stop or ZERO)) * position.direction > 0
    )


def _problem(desk: Desk, ledger: Ledger, position: Position, proposal: Proposal) -> str | None:
    """Check a wider stop again under the lock. Any other change needs no approval."""
    stop = proposal.order.trigger
    if stop and proposal.reason != MANUAL and (objection := manual_stop_objection(position, stop)):
        return objection
    if proposal.reduces:
        return None
    now = desk.clock.now()
    denials = denials_for(proposal, Book(ledger, desk.settings), now)
    failed = "; ".join(f"{denial.code}: {denial.message}" for denial in denials)
    return failed or approval_problem(proposal, desk.settings, desk.signing_key, now)


def _apply(ledger: Ledger, position: Position, proposal: Proposal, now: datetime) -> Position:
    stop, target = proposal.order.trigger, proposal.terms and proposal.terms.target
    position = replace(position, adjusted=max(proposal.time, position.adjusted or proposal.time))
    if stop and proposal.reason == MANUAL:
        position = replace(position, manual_stop=manual_stop_at(position, stop, proposal.time))
    if stop and not _has_stop(position, stop, proposal):
        if proposal.reason == MANUAL:
            move = f"from {plain(position.stop)} to {plain(stop)}"
            ledger.log_event(now, "stop_moved", f"the operator moved the stop of {position.symbol} {move}")
        else:
            report_replaced_manual_stop(ledger, position, stop, proposal.strategy, now)
        position = replace(position, stop=stop, stop_tag=proposal.tag)
        if not proposal.reduces and (resting := ledger.working(position.symbol, "stop")):
            ledger.save_intent(changed(resting, superseded=True))
    if target:
        position = replace(position, target=target, target_tag=proposal.tag)
    ledger.positions[position.symbol] = position
    return position


def _level_reached(position: Position, price: Decimal) -> str | None:
    if is_breached(position, price):
        return "stop"
    return "target" if position.target and (price - position.target) * position.direction >= 0 else None


async def _exit_at_level(desk: Desk, proposal: Proposal, price: Decimal) -> None:
    async with desk.store.edit() as ledger:
        symbol, position = proposal.order.symbol, _position_of(ledger, proposal)
        if position is None or ledger.working(symbol, "exit") or not sellable(ledger, symbol, price):
            return
        if reason := _level_reached(position, price):
            record_exit(ledger, position, reason, desk.clock.now())
