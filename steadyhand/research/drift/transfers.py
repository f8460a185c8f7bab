"""Makes a desk's transfers in its backtest too, so that both go on trading with the same money."""

from datetime import datetime

from steadyhand.model.journal import Transfer
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.settings.desk import Settings


def mirror_transfer(ledger: Ledger, settings: Settings, transfer: Transfer, now: datetime) -> Transfer:
    """Returns the transfer as the backtest has made it."""
    credit(ledger.cash, transfer.asset, transfer.amount)
    return transfer
