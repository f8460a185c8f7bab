"""Ends a flat desk for good. Its ledger stays as a record, and claims nothing of the account any more."""

from datetime import datetime

from steadyhand.errors import Refused
from steadyhand.model.money import SATOSHI, money_for, plain, round_down, signed_percent
from steadyhand.model.text import desk_command
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.write_downs import unaccepted_write_downs


def why_not_flat(ledger: Ledger, name: str, now: datetime) -> str | None:
    """Returns what the desk still has at its venue, or may have, and what to do about it."""
    flatten = desk_command(name, "flatten")
    if ledger.positions:
        held = ", ".join(f"{plain(each.quantity)} {each.symbol}" for each in ledger.positions.values())
        return f"it still holds {held}. {flatten} closes every position"
    if working := [str(intent.proposal) for intent in ledger.intents.values() if intent.working]:
        return f"it has working orders: {'; '.join(working)}. {flatten} has a worker cancel them"
    for symbol, until in ledger.cursors.awaited_orders.values():
        if until > now:
            return f"an order in {symbol} may still reach the exchange until {until:%H:%M} UTC"
    if symbols := [part.before.symbol for each in unaccepted_write_downs(ledger) for part in each.positions]:
        return (
            f"it wrote off {', '.join(symbols)} when the account did not show it, which may have been a wrong reading. "
            f"If it is really gone, {desk_command(name, 'reset')} accepts that"
        )
    return None


def retire(ledger: Ledger, name: str, now: datetime) -> None:
    if reason := why_not_flat(ledger, name, now):
        raise Refused(reason)
    ledger.retired = now
    message = f"the operator retired the desk, with {final_result(ledger)}"
    ledger.log_event(now, "retired", f"{message}. It no longer claims its {released(ledger)}", alert=True)


def final_result(ledger: Ledger) -> str:
    profit = money_for(ledger.capital)(ledger.profit(), signed=True)
    return f"a profit of {profit} {ledger.currency} ({signed_percent(ledger.return_pct())})"


def released(ledger: Ledger) -> str:
    """Lists what the desk held at its end."""
    amounts = {asset: round_down(amount, SATOSHI) for asset, amount in ledger.holdings().items()}
    return ", ".join(f"{plain(amount)} {asset}" for asset, amount in amounts.items() if amount > 0) or "capital"
