"""The owner's additions to a desk's capital and removals from it. They change the ledger, and move no money."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from steadyhand.errors import Refused
from steadyhand.model.instrument import assets
from steadyhand.model.intent import Proposal
from steadyhand.model.journal import Transfer
from steadyhand.model.money import HUNDRED, ONE, SATOSHI, ZERO, money_for, plain, round_down
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.portfolio.surplus import note_transfer
from steadyhand.portfolio.units import Valuation
from steadyhand.portfolio.write_downs import drop_accepted_write_downs, unaccepted_write_downs
from steadyhand.settings.desk import Settings

_LEAST_KEPT = Decimal("0.001")
"""The share of the trading book that a removal has to leave, besides enough for the smallest order."""


def capital_assets(settings: Settings) -> set[str]:
    """Returns the assets that can be capital: the currency, and on spot each coin that is traded against it."""
    pairs = [] if settings.perpetual else map(assets, settings.symbols)
    return {settings.currency}.union(*(pair for pair in pairs if settings.currency in pair))


def check_transfer(ledger: Ledger, settings: Settings, asset: str, amount: Decimal) -> None:
    """Raises `Refused` if the desk cannot take the transfer, whatever its account holds. A removal is negative."""
    if ledger.retired:
        raise Refused("the desk is retired")
    if asset not in (possible := capital_assets(settings)):
        raise Refused(f"this desk's capital can only be in {', '.join(sorted(possible))}, and not in {asset}")
    if asset not in ledger.prices:
        raise Refused(f"{asset} has no price yet")
    # An undone write-down puts back the amounts and the limits of its time, and the owner may mean that very money.
    if written := unaccepted_write_downs(ledger):
        gone = ", ".join(f"{plain(abs(each.amount))} {each.key}" for each in written)
        raise Refused(
            f"the account showed {gone} less than the ledger, and the desk has already taken that out of its books. "
            f"If it is really gone, `steadyhand reset --desk {settings.name}` accepts that, and transfers work again"
        )
    if amount > 0 and ledger.risk.shortfall_since:
        raise Refused(f"the account shows less {', '.join(ledger.risk.shortfall_since)} than the desk's ledger")
    if ledger.unit_value() <= 0:
        raise Refused("the desk has lost all of its capital; retire it, and start one with another name")
    if amount < 0 and -amount > (most := removable(ledger, settings, asset)):
        raise Refused(f"only {plain(most)} {asset} is free to remove{_why_not_more(ledger, settings, asset)}")


def apply_transfer(
    ledger: Ledger, settings: Settings, transfer_id: str, asset: str, amount: Decimal, now: datetime
) -> Transfer:
    """Adds the amount to the desk, or removes it if it is negative, at the ledger's prices."""
    check_transfer(ledger, settings, asset, amount)
    return book_transfer(ledger, settings, transfer_id, asset, amount, now)


def book_transfer(
    ledger: Ledger, settings: Settings, transfer_id: str, asset: str, amount: Decimal, now: datetime
) -> Transfer:
    """Makes a transfer without checking it, as a backtest must that follows a desk's transfers."""
    drop_accepted_write_downs(ledger)
    before, value = Valuation(ledger), amount * ledger.prices[asset]
    in_core = _core_part(ledger, settings, asset, amount)
    in_dust = min(ZERO, amount - in_core + max(ZERO, Book(ledger, settings).free(asset)))
    for amounts, part in ((ledger.core, in_core), (ledger.cash, amount - in_core - in_dust), (ledger.dust, in_dust)):
        if part:
            credit(amounts, asset, part)
    units = before.settle(value)
    if before.book_equity > 0:
        # Sizing sets the distance between these two profits against the book's equity.
        share = ledger.book_equity() / before.book_equity
        for strategy, past in ledger.records.items():
            ledger.records[strategy] = replace(past, best_pnl=past.pnl + (past.best_pnl - past.pnl) * share)
    note_transfer(ledger, asset, amount)
    transfer = Transfer(transfer_id, now, asset, amount, value, before.unit_value, units=units)
    ledger.journal.append(transfer)
    ledger.log_event(now, "capital", f"the operator {describe(transfer, ledger)}", alert=True)
    return transfer


def describe(transfer: Transfer, ledger: Ledger) -> str:
    value = money_for(ledger.capital)(abs(transfer.value))
    worth = "" if transfer.asset == ledger.currency else f", worth {value} {ledger.currency}"
    return f"{'added' if transfer.amount > 0 else 'removed'} {plain(abs(transfer.amount))} {transfer.asset}{worth}"


def removable(ledger: Ledger, settings: Settings, asset: str) -> Decimal:
    """Returns the most that can be removed. That is never margin, money on order, or the coins of a position."""
    return _removable_from_book(ledger, settings, asset) + _removable_from_core(ledger, settings, asset)


def core_can_pay(ledger: Ledger, proposal: Proposal) -> bool:
    """Tells whether the core holdings still have what a rebalance spends. Some may have been removed since its plan."""
    asset, amount = _spends(ledger, proposal, proposal.order.quantity)
    return amount <= _free_in_core(ledger, asset, ONE)


def _core_part(ledger: Ledger, settings: Settings, asset: str, amount: Decimal) -> Decimal:
    """Divides a transfer as the opening capital was divided. What one book cannot give comes from the other."""
    share = settings.rebalancing.capital_pct
    if asset == ledger.currency and share < HUNDRED:
        part = round_down(amount * share / HUNDRED, SATOSHI)
    else:
        part = amount if share else ZERO
    if amount > 0:
        return part
    rest = amount + _removable_from_book(ledger, settings, asset)
    return max(min(part, rest), -_removable_from_core(ledger, settings, asset))


def _removable_from_book(ledger: Ledger, settings: Settings, asset: str) -> Decimal:
    """A book of next to nothing would have its drawdown and its return set by dust and rounding, so some stays."""
    spare = (ledger.book_equity() - _least_kept(ledger, ledger.book_equity())) / ledger.prices[asset]
    return round_down(max(ZERO, min(_free_in_book(ledger, settings, asset), spare)), SATOSHI)


def _removable_from_core(ledger: Ledger, settings: Settings, asset: str) -> Decimal:
    whole = ledger.value(ledger.core)
    kept = ZERO if ledger.book_equity() > 0 else _least_kept(ledger, whole)
    free = _free_in_core(ledger, asset, ONE + settings.costs.fee_pct / HUNDRED)
    return round_down(max(ZERO, min(free, (whole - kept) / ledger.prices[asset]) if kept else free), SATOSHI)


def _least_kept(ledger: Ledger, equity: Decimal) -> Decimal:
    orders = (each.min_notional * ledger.prices.get(each.quote, ZERO) for each in ledger.instruments.values())
    return max(min(orders, default=ZERO), equity * _LEAST_KEPT)


def _free_in_book(ledger: Ledger, settings: Settings, asset: str) -> Decimal:
    return max(ZERO, Book(ledger, settings).free(asset)) + max(ZERO, ledger.dust.get(asset, ZERO))


def _free_in_core(ledger: Ledger, asset: str, with_fee: Decimal) -> Decimal:
    free = ledger.core.get(asset, ZERO)
    for intent in ledger.intents.values():
        if intent.working and intent.proposal.role == "rebalance":
            spent, amount = _spends(ledger, intent.proposal, intent.order.quantity - intent.filled)
            if spent == asset:
                free -= amount * with_fee if intent.order.side == "buy" else amount
    return free


def _spends(ledger: Ledger, proposal: Proposal, quantity: Decimal) -> tuple[str, Decimal]:
    order, instrument = proposal.order, ledger.instruments[proposal.order.symbol]
    if order.side == "sell":
        return instrument.base, quantity
    return instrument.quote, quantity * (order.price or proposal.price)


def _why_not_more(ledger: Ledger, settings: Settings, asset: str) -> str:
    free = _free_in_book(ledger, settings, asset)
    free += max(ZERO, _free_in_core(ledger, asset, ONE + settings.costs.fee_pct / HUNDRED))
    if round_down(free, SATOSHI) > removable(ledger, settings, asset) + SATOSHI:
        return f", since a desk keeps enough to trade with. `steadyhand retire --desk {settings.name}` frees all of it"
    if (held := ledger.holdings().get(asset, ZERO)) > free + SATOSHI:
        use = "backs positions and orders" if settings.perpetual else "is in a position or on order"
        return f": the rest of the desk's {plain(round_down(held, SATOSHI))} {use}"
    return ", and nothing is sold to free more" if ledger.positions or ledger.core else ""
