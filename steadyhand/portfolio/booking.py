"""Books the venue's fills and charges into the ledger. Booking the same thing again changes nothing."""

from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.model.intent import Intent, Proposal
from steadyhand.model.journal import Booking
from steadyhand.model.money import SATOSHI, ZERO, plain, round_down, rounded_price
from steadyhand.model.orders import Fill, OrderReport, Payment
from steadyhand.model.position import PRICE_PRECISION, Position, TrackRecord, Trade, average_entry, funding_of
from steadyhand.model.records import changed
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.portfolio.manual_stop import report_replaced_manual_stop

_SPANS_KEPT = 20
LATE_CHARGE = timedelta(seconds=5)
"""A liquidation's own fee is stamped a moment after its trade."""


def changes_intent(intent: Intent, report: OrderReport) -> bool:
    return report.status != intent.state or report.filled != intent.filled or report.triggered != intent.triggered


def book_report(ledger: Ledger, intent: Intent, report: OrderReport) -> Intent:
    """Books a report's fills and updates the intent. It ends only once every fill that the venue counts is booked."""
    for fill in report.fills:
        intent = book_fill(ledger, intent, fill)
    venue_id = report.venue_id or intent.venue_id
    triggered = report.triggered or (intent.triggered and intent.filled > 0)
    state = report.status if intent.filled >= report.filled else "open"
    return ledger.transition(intent, state, venue_id=venue_id, triggered=triggered)


def book_fill(ledger: Ledger, intent: Intent, fill: Fill) -> Intent:
    """Books the fill if it is new, and returns the updated intent for the caller to save."""
    if fill.trade_id in intent.trade_ids:
        return intent
    if not (intent.filled or intent.proposal.fallbacks):
        _count_order(ledger, intent.proposal)
    _book_fill(ledger, intent.proposal, fill)
    _book_progress(ledger, intent.proposal, intent.filled + fill.quantity)
    if shortfalls := ledger.risk.shortfall_since:
        for key in ledger.instruments[fill.symbol].balance_keys:
            shortfalls.pop(key, None)
    return changed(intent, filled=intent.filled + fill.quantity, trade_ids=(*intent.trade_ids, fill.trade_id))


def charge_key(charge: Fill | Payment) -> str:
    return f"{charge.symbol} {charge.payment_id if isinstance(charge, Payment) else charge.trade_id}"


def book_charge(ledger: Ledger, charge: Fill | Payment) -> None:
    """Books a funding payment or a liquidation, if it concerns a position of the desk."""
    if (key := charge_key(charge)) in ledger.cursors.booked_charges:
        return
    position = ledger.positions.get(charge.symbol)
    if position and charge.time < position.opened:
        position = None
    spans = ledger.cursors.closed_position_spans.get(charge.symbol, ())
    if not position and not any(opened <= charge.time <= closed + LATE_CHARGE for opened, closed in spans):
        return
    ledger.cursors.booked_charges[key] = charge.time
    if isinstance(charge, Payment):
        if position and (whole := ledger.account.netted_positions.get(charge.symbol)):
            charge = replace(charge, amount=(charge.amount * position.quantity / whole).quantize(SATOSHI))
        credit(ledger.cash, ledger.instruments[charge.symbol].quote, charge.amount)
        if position:
            ledger.positions[charge.symbol] = position.with_changes(cash_flow=position.cash_flow + charge.amount)
        ledger.journal.append(charge)
    elif position and position.direction != charge.direction:
        if (share := abs(position.quantity) / charge.quantity) < 1:
            value, fee = ((amount * share).quantize(SATOSHI) for amount in (charge.value, charge.fee))
            charge = replace(
                charge, quantity=abs(position.quantity), value=value, fee=fee, fee_value=charge.fee_value * share
            )
        ledger.journal.append(Booking(charge, "exit", position.strategy, ledger.rate(charge.symbol)))
        reduce_position(ledger, charge, "liquidation")
        ledger.log_event(
            charge.time, "liquidation", f"{charge.symbol} was liquidated at {plain(charge.price)}", alert=True
        )


def sellable(ledger: Ledger, symbol: str, price: Decimal, at_most: Decimal | None = None) -> Decimal:
    """Returns how much of the position one order at this price can close. A perpetual's exit has no minimum."""
    position, instrument = ledger.positions.get(symbol), ledger.instruments[symbol]
    if position is None:
        return ZERO
    held = abs(position.quantity)
    quantity = round_down(held if at_most is None else min(held, at_most), instrument.step)
    return quantity if instrument.perpetual or instrument.tradable(quantity, price) else ZERO


def sweep_dust(ledger: Ledger, symbol: str, now: datetime, venue_price: Decimal | None) -> None:
    """Closes a position that is too small to sell, at its mark or at the venue's price. Its coins stay in equity."""
    position = ledger.positions.get(symbol)
    if position is None:
        return
    price = min(ledger.marks[symbol], venue_price or ledger.marks[symbol])
    if sellable(ledger, symbol, price):
        return
    if ledger.working(symbol, "entry") or ledger.working(symbol, "stop") or ledger.working(symbol, "exit"):
        return
    ledger.log_event(now, "dust", f"{plain(position.quantity)} of {symbol} is too small to sell", alert=True)
    _close(ledger, position, price, now, "dust")


def _book_fill(ledger: Ledger, proposal: Proposal, fill: Fill) -> None:
    ledger.journal.append(Booking(fill, proposal.role, proposal.strategy, ledger.rate(fill.symbol)))
    if proposal.role == "rebalance":
        quantity, _ = _settle(ledger, ledger.core, fill)
        credit(ledger.core, ledger.instruments[fill.symbol].base, quantity)
    elif proposal.role == "entry":
        _increase(ledger, proposal, fill)
    else:
        reduce_position(ledger, fill, proposal.reason, proposal.tag)


def _count_order(ledger: Ledger, proposal: Proposal) -> None:
    if proposal.role != "rebalance" and (position := ledger.positions.get(proposal.order.symbol)):
        ledger.positions[position.symbol] = position.with_changes(fills=position.fills + 1)


def _book_progress(ledger: Ledger, proposal: Proposal, filled: Decimal) -> None:
    """Notes in the position which exposure it trades to and what is missing, so that a later cycle can finish it."""
    if proposal.exposure and (position := ledger.positions.get(proposal.order.symbol)):
        missing = (proposal.cut.wanted if proposal.cut else proposal.order.quantity) - filled
        unfilled = -missing if proposal.reduces else missing
        if (position.exposure, position.unfilled) != (proposal.exposure, unfilled):
            ledger.positions[position.symbol] = position.with_changes(exposure=proposal.exposure, unfilled=unfilled)


def _settle(ledger: Ledger, cash: dict[str, Decimal], fill: Fill) -> tuple[Decimal, Decimal]:
    """Moves the cash, and returns the change in the base asset and the cash flow in the quote, both after the fee."""
    instrument = ledger.instruments[fill.symbol]
    direction = fill.direction
    quantity, flow = direction * fill.quantity, -direction * fill.value
    credit(cash, instrument.quote, flow)
    if fill.fee_asset == instrument.base and not instrument.perpetual:
        return quantity - fill.fee, flow
    if fill.fee:
        credit(cash, fill.fee_asset, -fill.fee)
        if fill.fee_asset not in ledger.prices:
            # The owner's coins paid. The desk owes them, at the price of the first such fee.
            ledger.prices[fill.fee_asset] = fill.fee_value / fill.fee * ledger.rate(fill.symbol)
    return quantity, flow - fill.fee_value


def _increase(ledger: Ledger, proposal: Proposal, fill: Fill) -> None:
    terms = proposal.terms
    assert terms is not None, "an entry was recorded without a stop"
    quantity, flow = _settle(ledger, ledger.cash, fill)
    position = ledger.positions.get(fill.symbol)
    if position is None:
        close_by = fill.time + timedelta(minutes=terms.time_limit_minutes) if terms.time_limit_minutes else None
        position = Position(
            fill.symbol,
            proposal.strategy,
            fill.time,
            fill.client_id,
            ZERO,
            ZERO,
            terms.stop,
            terms.stop,
            None,
            close_by,
            tag=proposal.tag,
            best_price=fill.price,
        )
        ledger.allocation.owner_scores[fill.symbol] = terms.score
    stop = (max if fill.side == "buy" else min)(position.stop, terms.stop)
    report_replaced_manual_stop(ledger, position, stop, "an add", fill.time)
    ledger.positions[fill.symbol] = position.with_changes(
        quantity=position.quantity + quantity,
        cost=position.cost + fill.direction * fill.value,
        stop=stop,
        target=terms.target or position.target,
        exposure=proposal.exposure,
        cash_flow=position.cash_flow + flow,
        fees=position.fees + fill.fee_value,
        entered=position.entered + fill.quantity,
        entered_value=position.entered_value + fill.value,
    )


def reduce_position(ledger: Ledger, fill: Fill, reason: str, tag: str = "") -> None:
    instrument = ledger.instruments[fill.symbol]
    quantity, flow = _settle(ledger, ledger.cash, fill)
    position = ledger.positions.get(fill.symbol)
    if position is None:
        credit(ledger.dust, instrument.base, quantity)
        ledger.log_event(fill.time, "oversold", f"{fill.symbol} filled after its position had closed", alert=True)
        return
    left = position.quantity + quantity
    position = ledger.positions[fill.symbol] = position.with_changes(
        quantity=left,
        cost=(position.cost * left / position.quantity).quantize(SATOSHI),
        cash_flow=position.cash_flow + flow,
        fees=position.fees + fill.fee_value,
        exited=position.exited + fill.quantity,
        exited_value=position.exited_value + fill.value,
        unfilled=min(position.unfilled, ZERO),  # After a sale by a stop or by the owner, nothing is topped up.
    )
    if -fill.direction * left < instrument.step:
        tag = {"stop": position.stop_tag, "target": position.target_tag}.get(reason, tag)
        _close(ledger, position, fill.price, fill.time, reason, -fill.direction, tag)


def _close(
    ledger: Ledger, position: Position, price: Decimal, now: datetime, reason: str, direction: int = 1, tag: str = ""
) -> None:
    symbol = position.symbol
    del ledger.positions[symbol]
    ledger.allocation.owner_scores.pop(symbol, None)
    if ledger.instruments[symbol].perpetual:
        ledger.cursors.closed_position_spans[symbol] = [
            *ledger.cursors.closed_position_spans.get(symbol, [])[-_SPANS_KEPT:],
            (position.opened, now),
        ]
    if position.quantity:
        credit(ledger.dust, ledger.instruments[symbol].base, position.quantity)
    rate = ledger.rate(symbol)
    profit = position.cash_flow + position.quantity * price
    trade = Trade(
        symbol,
        position.strategy,
        direction,
        position.opened,
        now,
        position.entry_id,
        position.entered,
        average_entry(position),
        rounded_price(position.exited_value / position.exited, PRICE_PRECISION) if position.exited else price,
        position.first_stop,
        profit * rate,
        position.fees * rate,
        float(profit / position.entered_value * 100),
        reason,
        position.tag,
        tag,
        funding_of(position, direction) if ledger.instruments[symbol].perpetual else ZERO,
        rate,
    )
    ledger.journal.append(trade)
    so_far = ledger.records.get(trade.strategy) or TrackRecord()
    ledger.records[trade.strategy] = _record_with_trade(so_far, trade, ledger)
    risk = ledger.risk
    risk.losses_in_a_row = risk.losses_in_a_row + 1 if profit < 0 else 0


def _record_with_trade(record: TrackRecord, trade: Trade, ledger: Ledger) -> TrackRecord:
    pnl, fraction, equity = record.pnl + trade.pnl, trade.return_pct / 100, ledger.book_equity()
    best = max(record.best_pnl, pnl)
    return TrackRecord(
        record.trades + 1,
        record.wins + (trade.pnl > 0),
        pnl,
        record.return_sum + fraction,
        record.return_squares + fraction * fraction,
        float((best - pnl) / equity) if equity > 0 else 1.0,
        best,
    )
