"""Prints how a desk differed from the backtest of the same days."""

from console.terminal import print_json, say
from console.views.summary import show_table
from steadyhand.research.drift.result import Drift
from steadyhand.research.drift.tables import headline, tables


def show_drift(drift: Drift, as_json: bool) -> None:
    if as_json:
        print_json(drift)
        return
    say(f"{drift.desk} against its backtest, over {drift.bars:,} {'bar' if drift.bars == 1 else 'bars'}", "bold")
    say(headline(drift))
    for table in tables(drift):
        show_table(table)
    say("")
    for note in drift.notes:
        say(f"Note: {note}", "yellow")
    for name, rate in (("fee", drift.fee), ("slippage", drift.slippage)):
        if rate.fills < drift.least_fills:
            say(f"No {name} is suggested: that takes {drift.least_fills:,} fills, and {rate.fills:,} can be measured.")
    if drift.suggested_costs:
        say(f"\nThe desk's fills suggest this for the config:\n\n{drift.suggested_costs}")
