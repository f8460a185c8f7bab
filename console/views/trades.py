"""Prints a desk's closed trades and open positions."""

from collections.abc import Callable
from operator import attrgetter

from rich.table import Table

from console.terminal import say, stdout
from console.views.positions import show_positions
from steadyhand.council.spending import Spending, pnl_after_model_costs
from steadyhand.model.money import ZERO, money_for, plain, short_price
from steadyhand.model.position import Trade
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.snapshot import snapshot


def show_trades(closed: list[Trade], spending: Spending, ledger: Ledger) -> None:
    money, currency = money_for(ledger.capital), ledger.currency
    stdout().print(_table(closed, money) if closed else "No closed trades yet.")
    if ledger.positions:
        say("\nStill open", "bold")
        show_positions(snapshot(ledger, ledger.opened).positions, ledger.capital)
        say("")
    if closed:
        trades = "trade" if len(closed) == 1 else "trades"
        pnl, fees, funding = (sum(map(attrgetter(name), closed)) for name in ("pnl", "fees", "funding"))
        costs = f"fees of {money(fees)}" + f" and funding of {money(funding, True)}" * bool(funding)
        say(f"{len(closed)} closed {trades}, {money(pnl, True)} {currency} after {costs}")
    if spending.calls:
        left = pnl_after_model_costs(sum((trade.pnl for trade in closed), ZERO), spending, ledger)
        after = "" if left is None else f", which leaves {money(left, True)} {currency}"
        stdout().print(f"{spending.calls:,} calls to models cost ${spending.cost_usd:,.2f}{after}")
        if spending.reserved_usd:
            stdout().print(
                f"${spending.reserved_usd:,.2f} of that is reserved: the worst case of calls with no token count"
            )


def _table(closed: list[Trade], money: Callable[..., str]) -> Table:
    converted, funded = any(trade.rate != 1 for trade in closed), any(trade.funding for trade in closed)
    tagged = any(trade.entry_tag or trade.exit_tag for trade in closed)
    table = Table(box=None, collapse_padding=True)
    for title in (
        *("Opened", "Closed", "Symbol", "Strategy", "Quantity", "Entry", "Exit", *["Rate"] * converted),
        *("Gross", "Fees", *["Funding"] * funded, "Profit", "Why", *["Entry tag", "Exit tag"] * tagged),
    ):
        table.add_column(title, overflow="fold")
    for trade in closed:
        table.add_row(
            *(f"{trade.opened:%F %H:%M}", f"{trade.closed:%F %H:%M}", trade.symbol, trade.strategy),
            *(plain(trade.direction * trade.quantity), short_price(trade.entry_price), short_price(trade.exit_price)),
            *[short_price(trade.rate)] * converted,
            *(money(trade.gross_pnl, True), money(-trade.fees, True), *[money(trade.funding, True)] * funded),
            *(money(trade.pnl, True), trade.exit_reason, *(trade.entry_tag, trade.exit_tag) * tagged),
        )
    return table
