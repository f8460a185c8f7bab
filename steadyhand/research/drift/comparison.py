"""Runs the backtest of a desk's window and works out the drift. This runs users' strategies, and reads no database."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import accumulate

from steadyhand.model.account import Correction
from steadyhand.model.journal import Transfer
from steadyhand.model.money import SATOSHI, ZERO
from steadyhand.model.orders import Payment
from steadyhand.model.records import record
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.research.drift.attribution import Attribution, Orders
from steadyhand.research.drift.costs import fee_rate, slippage_rate, suggested_costs
from steadyhand.research.drift.decisions import DecisionComparison
from steadyhand.research.drift.notes import notes_on
from steadyhand.research.drift.orders import closed_by_hand, traded_orders
from steadyhand.research.drift.result import CAUSES, Cause, Drift
from steadyhand.research.drift.resumed_backtest import ResumedBacktest
from steadyhand.research.drift.starting_state import starting_ledger
from steadyhand.research.drift.stored_prices import DeskMarket, StoredPrices
from steadyhand.research.drift.window import Window
from steadyhand.settings.exchange import Costs
from steadyhand.store.checkpoints import Checkpoint
from steadyhand.store.desk_activity import DeskActivity
from steadyhand.store.desks import StoredDesk


@record
class DeskRecords:
    """All that is read from Postgres for one window."""

    desk: StoredDesk
    window: Window
    checkpoints: Sequence[Checkpoint]
    prices: StoredPrices
    activity: DeskActivity
    corrections: Sequence[Correction]


async def compare(records: DeskRecords) -> Drift:
    checkpoints, end, movements = records.checkpoints, records.window.end, records.activity.movements()
    settings, decisions = checkpoints[-1].setup.settings, records.activity.decisions()
    market, bar = DeskMarket(settings, records.prices), timedelta(seconds=settings.bar_seconds)
    depth = max(each.setup.lineup.depth.bars[settings.timeframe] for each in checkpoints)
    compared = DecisionComparison(decisions, depth * bar)
    pitches = {time: each.pitches for time, each in decisions.items() if each.pitches}
    backtest = ResumedBacktest(checkpoints, market, end, pitches)
    journal = await backtest.run(movements.transfers, compared.add)

    opening = starting_ledger(checkpoints[0], market)
    closing = _at_the_end(opening, checkpoints, market, end)
    fills = ((each, journal.intents.get(each.fill.client_id)) for each in journal.bookings)
    made, expected = (traded_orders(each, closing.instruments, settings) for each in (movements.fills, fills))
    made |= closed_by_hand(records.corrections, settings)
    funding = [_funding(each, closing, end) for each in (movements.payments, journal.payments)]
    desk_profit = _profit(opening, closing, made, movements.transfers, records.corrections) + funding[0]
    backtest_profit = _profit(opening, closing, expected, backtest.transfers, backtest.corrections) + funding[1]
    gap, attribution = desk_profit - backtest_profit, Attribution(closing, compared.reason)
    attribution.add(made, expected)

    def costs_at(time: datetime) -> Costs:
        return checkpoints[max(0, bisect_right(checkpoints, time, key=lambda each: each.time) - 1)].setup.settings.costs

    fee, slippage = (
        fee_rate(made, closing, settings.costs),
        slippage_rate(made, expected, closing, costs_at, settings.costs),
    )
    at_work = max(accumulate((each.value for each in movements.transfers), initial=opening.equity()))
    least_fills = records.desk.settings.drift.least_fills
    return Drift(
        desk=settings.name,
        currency=settings.currency,
        start=records.window.start,
        end=end,
        bars=(end - records.window.start) // bar,
        equity=_rounded(opening.equity()),
        desk_profit=desk_profit,
        backtest_profit=backtest_profit,
        gap=_rounded(gap),
        gap_pct=float(100 * gap / at_work) if at_work > 0 else 0.0,
        parts=_adding_up(gap, {**attribution.parts, "funding": funding[0] - funding[1]}),
        signals=compared.signals,
        orders=attribution.orders,
        fee=fee,
        slippage=slippage,
        desk_funding=funding[0],
        backtest_funding=funding[1],
        least_fills=least_fills,
        suggested_costs=suggested_costs(fee, slippage, least_fills),
        notes=notes_on(records.desk, records.window, checkpoints, market, compared, backtest),
    )


def _at_the_end(opening: Ledger, checkpoints: Sequence[Checkpoint], market: DeskMarket, end: datetime) -> Ledger:
    """Returns the opening ledger at the window's last closes, with every symbol that either side could trade."""
    closing = deepcopy(opening)
    for each in checkpoints[1:]:
        closing.instruments |= each.state.instruments
        closing.prices = each.state.prices | closing.prices
    closes = market.prices(list(market.series), end)
    for symbol in sorted(closes, key=lambda symbol: closing.instruments[symbol].quote != closing.currency):
        closing.mark(symbol, closes[symbol])
    return closing


def _profit(
    opening: Ledger, closing: Ledger, orders: Orders, transfers: Iterable[Transfer], corrections: Iterable[Correction]
) -> Decimal:
    """Returns the profit before funding. Both sides are valued at the same closes, so that no quote is a gap."""
    changes: dict[str, Decimal] = {}
    for key, order in orders.items():
        instrument = closing.instruments[key.symbol]
        credit(changes, instrument.base, order.direction * order.quantity)
        credit(changes, instrument.quote, -order.direction * order.value - order.fee)
    for transfer in transfers:
        credit(changes, transfer.asset, transfer.amount)
        credit(changes, closing.currency, -transfer.value)
    for correction in corrections:
        if correction.is_conversion:
            credit(changes, correction.key, correction.after - correction.before)
    return _rounded(closing.equity() - opening.equity() + closing.value(changes))


def _funding(payments: Iterable[Payment], closing: Ledger, end: datetime) -> Decimal:
    return _rounded(sum((each.amount * closing.rate(each.symbol) for each in payments if each.time < end), ZERO))


def _adding_up(gap: Decimal, parts: Mapping[Cause, Decimal]) -> dict[Cause, Decimal]:
    rounded = {cause: _rounded(parts.get(cause, ZERO)) for cause in CAUSES}
    return rounded | {"remainder": _rounded(gap - sum(rounded.values()))}


def _rounded(amount: Decimal) -> Decimal:
    """Rounds to eight decimals, and writes nothing as a plain 0."""
    return amount.quantize(SATOSHI) or ZERO
