"""Prints a desk's status."""

from console.terminal import print_json, stdout
from console.views.positions import show_positions
from steadyhand.model.money import money_for, plain, signed_percent
from steadyhand.model.text import one_line
from steadyhand.portfolio.surplus import surplus_sentences
from workflows.status import Status


def show_status(status: Status, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    say = stdout().print
    if status.stale:
        say("STALE: no worker answers, so nothing guards this desk. This is what Postgres holds.", style="bold red")
    by = f" by the {status.halted_by}" if status.state == "halted" else ""
    say(f"{status.desk} ({status.mode}): {status.state}{by}", style="bold")
    say(status.entries.summary, style="green" if status.entries.may_open else "yellow")
    for obstacle in status.entries.obstacles:
        say(f"  {one_line(str(obstacle), 2000)}", soft_wrap=True)
    money = money_for(status.equity)
    equity = f"{money(status.equity)} {status.currency}"
    say(f"Equity {equity}, profit {money(status.pnl, signed=True)}, drawdown {status.drawdown_pct:.1f}%")
    if status.put_in is not None and status.return_pct is not None:
        say(f"Put in {money(status.put_in)} {status.currency}, return {signed_percent(status.return_pct)}")
    for sentence in surplus_sentences(status.surplus, status.desk):
        say(sentence, soft_wrap=True)
    if status.retired:
        return
    say(f"Degradation level {status.degradation}: {status.degradation_means}")
    for name, breaker in status.breakers.items():
        if breaker.error:
            say(f"  {name}: breaker {breaker.state.replace('_', ' ')}; last error: {breaker.error}")
    if status.running_cycle:
        say(f"Running cycle: {status.running_cycle}")
    if last := status.last_cycle:
        say(f"Last cycle: {last.id}: {last.outcome}{f', {last.error}' if last.error else ''}")
    if status.next_bar:
        say(f"Next bar closes: {status.next_bar:%F %H:%M} UTC")
    if universe := status.universe:
        when = f"on {universe.next_refresh:%F}" if universe.next_refresh else "at the next cycle"
        say(f"Universe, chosen again {when}: {', '.join(universe.members) or 'no members'}")
        for label, symbols in (("Left the universe, still held", universe.only_held), ("Halted", universe.halted)):
            if symbols:
                say(f"{label}: {', '.join(symbols)}")
    show_positions(status.positions, status.equity)
    for order in status.orders:
        say(f"Order {order.client_id}: {order.description}: {order.state}, {plain(order.filled)} filled")
    for label, amounts in (("Cash", status.cash), ("Core holdings", status.core), ("Dust", status.dust)):
        if amounts:
            say(f"{label}: {', '.join(f'{plain(amount)} {asset}' for asset, amount in amounts.items())}")
