"""Makes a desk's transfers in its backtest too, so that both go on trading with the same money."""

from datetime import datetime

from steadyhand.model.journal import Transfer
from steadyhand.model.money import ZERO
from steadyhand.model.records import changed
from steadyhand.portfolio.capital import book_transfer, removable
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.portfolio.write_downs import undo_write_downs, write_down
from steadyhand.settings.desk import Settings


def mirror_transfer(ledger: Ledger, settings: Settings, transfer: Transfer, now: datetime) -> Transfer:
    """Returns the transfer as the backtest has made it, at the desk's price.

    The backtest gives up only the coins that it has. Money that it has spent, it owes until its next sale.
    """
    asset, amount, is_money = transfer.asset, transfer.amount, transfer.asset == ledger.currency
    held = ledger.holdings().get(asset, ZERO)
    if transfer.reason == "write_down_undone" and any(each.key == asset for each in ledger.account.write_downs):
        undo_write_downs(ledger, asset, now)
    elif transfer.reason in ("write_down", "handed_over"):
        if taken := -amount if is_money else min(-amount, max(held, ZERO)):
            write_down(ledger, asset, taken, now)
            ledger.risk.blocks.clear()
    elif amount := amount if is_money else max(amount, -removable(ledger, settings, asset)):
        book_transfer(ledger, settings, transfer.id, asset, amount, now)
        if is_money:
            credit(ledger.cash, asset, ledger.dust.pop(asset, ZERO))
    moved = ledger.holdings().get(asset, ZERO) - held
    return transfer if moved == transfer.amount else changed(transfer, amount=moved, value=moved * transfer.price)
