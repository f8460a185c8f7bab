"""The operator's own orders."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from steadyhand.errors import Refused, Unavailable, UserError
from steadyhand.execution.desk import Desk
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.execution.pricing import known_prices
from steadyhand.execution.stop_loss import current_price
from steadyhand.market.history import correlations, depth_of, history_of
from steadyhand.model.intent import EntryTerms, MarketFacts, Proposal, client_id
from steadyhand.model.money import plain, round_down
from steadyhand.model.orders import Order
from steadyhand.model.position import MANUAL, Position
from steadyhand.model.records import changed
from steadyhand.model.timeframe import last_close
from steadyhand.portfolio.filters import allowed_stop
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import closing_side, on_tick, price_cap
from steadyhand.portfolio.universe import why_no_entry
from steadyhand.risk.evidence import could_be_a_jump
from steadyhand.risk.review import Verdict, review
from steadyhand.strategies.market_data import MarketData, facts_of
from steadyhand.strategies.reading import read_latest

_BAR_GRACE = timedelta(seconds=5)
"""An exchange takes a moment to serve the bar that has just closed."""
_PRICE_SECONDS = 5


async def review_manual(desk: Desk, request: ManualOrder, request_id: str, level: int) -> Verdict:
    """Judge a manual order by the risk rules. An entry keeps the size that was asked for, or is vetoed."""
    build = {"close": _exit, "move_stop": _stop_move}.get(request.action, _entry)
    proposal = await build(desk, request, request_id)
    return review([proposal], await desk.store.read(), desk.settings, desk.signing_key, desk.clock.now(), level)[0]


async def _exit(desk: Desk, request: ManualOrder, request_id: str) -> Proposal:
    ledger, symbol = await desk.store.read(), request.symbol
    position = _position_meant(ledger, request)
    side, quantity = closing_side(position.direction), abs(position.quantity)
    order = Order(client_id(ledger.id, MANUAL, request_id), symbol, side, quantity, reduce_only=True)
    return Proposal(
        order, "exit", position.strategy, MANUAL, desk.clock.now(), ledger.marks[symbol], position_id=position.entry_id
    )


async def _stop_move(desk: Desk, request: ManualOrder, request_id: str) -> Proposal:
    """Propose the new stop. A tighter one waits only briefly for a price, so an outage cannot hold it up."""
    assert request.stop
    ledger, symbol, now = await desk.store.read(), request.symbol, desk.clock.now()
    position, instrument, price = _position_meant(ledger, request), ledger.instruments[symbol], ledger.marks[symbol]
    direction, facts = position.direction, None
    stop = on_tick(request.stop, direction, instrument)
    if is_wider := (stop - position.stop) * direction < 0:
        if request.only_tighter:
            raise Refused(f"the stop of {symbol} is at {plain(position.stop)} by now, so {plain(stop)} would widen it")
        if allowed_stop(stop, direction, price, instrument) != stop:
            raise Refused(f"a stop at {plain(stop)} is outside the venue's price limits")
        facts = await _market_facts(desk, symbol)
    else:
        # The ledger's price is as old as the guard's last round, and the market may have passed the stop since.
        with suppress(Refused, Unavailable, UserError, TimeoutError):
            async with asyncio.timeout(_PRICE_SECONDS):
                price = await current_price(desk, symbol) or price
        if (price - stop) * direction <= 0:
            raise Refused(
                f"{symbol} is at {plain(price)}, so a stop at {plain(stop)} would close the position at once. "
                "If you want that, close it"
            )
    order_id, side = client_id(ledger.id, MANUAL, request_id), closing_side(direction)
    order = Order(order_id, symbol, side, abs(position.quantity), "stop", trigger=stop, reduce_only=True)
    return Proposal(
        order, "widen" if is_wider else "adjust", position.strategy, MANUAL, now, price,
        terms=EntryTerms(stop), facts=facts, tag=MANUAL, position_id=position.entry_id,
    )  # fmt: skip


def _position_meant(ledger: Ledger, request: ManualOrder) -> Position:
    if (position := ledger.positions.get(request.symbol)) is None:
        raise Refused(f"the desk has no position in {request.symbol}")
    if request.position_id not in (None, position.entry_id):
        raise Refused(f"that position in {request.symbol} has closed, and the one that is open now is a later one")
    return position


async def _market_facts(desk: Desk, symbol: str) -> MarketFacts:
    settings, now = desk.settings, desk.clock.now()
    agent = MarketData(settings.timeframe)
    bar, _ = read_latest(agent, await history_of(desk.market, symbol, depth_of([agent]), now), None)
    if bar is None:
        raise Refused(f"the market has no candles for {symbol}")
    return facts_of(bar, last_close(now - _BAR_GRACE, settings.timeframe), settings)


async def _entry(desk: Desk, request: ManualOrder, request_id: str) -> Proposal:
    assert request.notional and request.stop
    settings, symbol, now = desk.settings, request.symbol, desk.clock.now()
    if reason := why_no_entry(symbol, await desk.store.read(), settings):
        raise Refused(reason)
    facts = await _market_facts(desk, symbol)
    correlated = await correlations(desk.market, [symbol], await desk.store.read(), settings, now)
    facts = changed(facts, correlated=correlated.get(symbol, ()))
    quotes = await desk.market.quotes([symbol], now, known_prices(await desk.store.read(), settings))
    if symbol in quotes.disputed:
        raise Refused(f"the price of {symbol} is in doubt: {quotes.disputed[symbol]}")
    price = quotes.of(symbol).price
    async with desk.store.edit() as ledger:
        if could_be_a_jump(ledger.marks.get(symbol, price), price):
            raise Refused(f"the price of {symbol} has moved so far that the guard has to confirm it first")
        ledger.mark(symbol, price)
        ledger.unpriced = [other for other in ledger.unpriced if other != symbol]

    instrument, direction = ledger.instruments[symbol], 1 if request.action == "buy" else -1
    stop = on_tick(request.stop, direction, instrument)
    if (held := ledger.positions.get(symbol)) and held.direction == direction:
        stop = (max if direction > 0 else min)(stop, held.stop)
    quantity = round_down(request.notional / ledger.rate(symbol) / (request.limit or price), instrument.step)
    order_id, side = client_id(ledger.id, MANUAL, request_id), closing_side(-direction)
    if request.limit:
        order = Order(order_id, symbol, side, quantity, "limit", on_tick(request.limit, -direction, instrument))
        rest_until = now + timedelta(minutes=settings.sizing.limit_timeout_minutes)
    else:
        cap = price_cap(price, direction, settings.risk.price_cap_pct, instrument)
        order, rest_until = Order(order_id, symbol, side, quantity, "ioc", cap), None
    terms = EntryTerms(stop, request.target)
    return Proposal(order, "entry", MANUAL, MANUAL, now, price, 1.0, terms, facts, rest_until)
