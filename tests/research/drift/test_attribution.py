"""What only a live exchange does to an order: a fee in the coin, a partial fill, a late cycle, a target in mid-bar."""

from datetime import timedelta
from decimal import Decimal

from steadyhand.config import build_settings
from steadyhand.model.instrument import Instrument
from steadyhand.model.intent import Intent, Proposal
from steadyhand.model.journal import Booking
from steadyhand.model.money import ONE, SATOSHI, ZERO
from steadyhand.model.orders import Fill, Order
from steadyhand.portfolio.ledger import open_ledger
from steadyhand.research.drift.attribution import Attribution
from steadyhand.research.drift.costs import slippage_rate
from steadyhand.research.drift.decisions import DecisionComparison
from steadyhand.research.drift.orders import traded_orders
from tests.support.coins import on

BTC = "BTC/USDT"
SETTINGS = build_settings({"symbols": [BTC], "timeframe": "1d", "costs": {"slippage_pct": 0}})
INSTRUMENTS = {BTC: Instrument(BTC, "BTC", "USDT", SATOSHI, SATOSHI, SATOSHI, ZERO, False)}
PRICES = open_ledger("id", SETTINGS, INSTRUMENTS, {BTC: Decimal(120)}, on(0))


def fill(day, quantity, price, reason="signal", ordered=None, coin_fee=0, seen=None):
    """A negative quantity is a sale."""
    side, role = ("buy", "entry") if quantity > 0 else ("sell", "exit")
    size, price, fee = Decimal(abs(quantity)), Decimal(price), Decimal(coin_fee)
    order = Order("", BTC, side, Decimal(ordered or size), seen_price=seen)
    made = Fill("", "", on(day), BTC, side, size, price, size * price, fee, "BTC" if fee else "USDT", fee * price)
    return Booking(made, role, "", ONE), Intent(Proposal(order, role, "", reason, on(day), price), order, filled=size)


def compared(desk, backtest):
    orders = [traded_orders(fills, INSTRUMENTS, SETTINGS) for fills in (desk, backtest)]
    attribution = Attribution(PRICES, DecisionComparison({}, timedelta()).reason)
    attribution.add(*orders)
    slippage = slippage_rate(*orders, PRICES, lambda _: SETTINGS.costs, SETTINGS.costs)
    return {cause: amount for cause, amount in attribution.parts.items() if amount}, slippage.fills


def test_a_fee_in_the_coin_is_a_fee_and_leaves_less_to_sell():
    parts, _ = compared([fill(1, 11, 100, coin_fee=1), fill(2, -10, 110)], [fill(1, 10, 100), fill(2, -10, 110)])
    assert parts == {"fees": -100}


def test_what_did_not_fill_costs_its_share_of_the_whole_trade():
    parts, _ = compared([fill(1, 4, 100, ordered=10), fill(2, -4, 110)], [fill(1, 10, 100), fill(2, -10, 110)])
    assert parts == {"not_filled": -60}


def test_the_price_of_a_late_cycle_is_no_slippage():
    assert compared([fill(1.5, 10, 103)], [fill(1, 10, 100)]) == ({"late": -30}, 0)


def test_the_price_of_the_bar_in_which_the_desk_was_opened_is_its_start():
    assert compared([fill(-0.25, 10, 103)], [fill(-1, 10, 100)]) == ({"start": -30}, 0)


def test_a_target_is_the_same_order_in_the_bar_that_reached_it_and_another_in_a_later_bar():
    backtest = [fill(3, -10, 110, "target", seen=Decimal(110))]
    assert compared([fill(2.5, -10, 109, "target")], backtest) == ({"slippage": -10}, 1)
    assert compared([fill(4.5, -10, 109, "target")], backtest) == ({"stop": -10}, 0)
