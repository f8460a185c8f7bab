"""The operator's own orders."""

from datetime import timedelta

from steadyhand.errors import Refused
from steadyhand.execution.desk import Desk
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.execution.pricing import known_prices
from steadyhand.market.history import correlations, depth_of, history_of
from steadyhand.model.intent import EntryTerms, Proposal, client_id
from steadyhand.model.money import round_down
from steadyhand.model.orders import Order
from steadyhand.model.position import MANUAL
from steadyhand.model.timeframe import last_close
from steadyhand.portfolio.stops import closing_side, on_tick, price_cap
from steadyhand.portfolio.universe import why_no_entry
from steadyhand.risk.evidence import could_be_a_jump
from steadyhand.risk.review import Verdict, review
from steadyhand.strategies.market_data import MarketData, facts_of
from steadyhand.strategies.reading import read_latest

_BAR_GRACE = timedelta(seconds=5)
"""An exchange takes a moment to serve the bar that has just closed."""


async def review_manual(desk: Desk, request: ManualOrder, request_id: str, level: int) -> Verdict:
    """Judge a manual order by the risk rules. An entry keeps the size that was asked for, or is vetoed."""
    if request.notional and request.stop:
        proposal = await _entry(desk, request, request_id)
    else:
        proposal = await _exit(desk, request.symbol, request_id)
    return review([proposal], await desk.store.read(), desk.settings, desk.signing_key, desk.clock.now(), level)[0]


async def _exit(desk: Desk, symbol: str, request_id: str) -> Proposal:
    ledger = await desk.store.read()
    position = ledger.positions.get(symbol)
    if position is None:
        raise Refused(f"the desk has no position in {symbol}")
    side, quantity = closing_side(position.direction), abs(position.quantity)
    order = Order(client_id(ledger.id, MANUAL, request_id), symbol, side, quantity, reduce_only=True)
    return Proposal(order, "exit", position.strategy, MANUAL, desk.clock.now(), ledger.marks[symbol])


async def _entry(desk: Desk, request: ManualOrder, request_id: str) -> Proposal:
    assert request.notional and request.stop
    settings, symbol, now = desk.settings, request.symbol, desk.clock.now()
    if reason := why_no_entry(symbol, await desk.store.read(), settings):
        raise Refused(reason)
    agent = MarketData(settings.timeframe)
    bar, _ = read_latest(agent, await history_of(desk.market, symbol, depth_of([agent]), now), None)
    if bar is None:
        raise Refused(f"the market has no candles for {symbol}")
    correlated = await correlations(desk.market, [symbol], await desk.store.read(), settings, now)
    facts = facts_of(bar, last_close(now - _BAR_GRACE, settings.timeframe), settings, correlated.get(symbol, ()))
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
