"""The operator's switches. Throwing one twice changes nothing."""

from datetime import datetime
from typing import Literal

from steadyhand.model.risk_state import Halt
from steadyhand.portfolio.ledger import Ledger
from steadyhand.risk.losses import measure_from_here

Switch = Literal["pause", "resume", "halt", "flatten", "reset"]


def apply_command(ledger: Ledger, switch: Switch, now: datetime) -> None:
    standing = ledger.standing
    if switch in ("pause", "resume"):
        if standing.paused != (switch == "pause"):
            standing.paused = switch == "pause"
            ledger.report(
                now, switch, "the operator paused entries" if standing.paused else "the operator resumed entries"
            )
    elif switch == "reset":
        standing.halt, standing.flattening, standing.cooldown_until, standing.blocks = None, False, None, {}
        measure_from_here(standing.book, ledger.book_equity())
        for marks in standing.mandates.values():
            measure_from_here(marks, marks.last)
        ledger.report(now, "reset", "the operator reset the desk: drawdown is measured from here", alert=True)
    else:
        if standing.halt is None or standing.halt.by != "operator":
            standing.halt = Halt("operator", now)
            ledger.report(now, "halt", "the operator halted the desk", alert=True)
        if switch == "flatten" and not standing.flattening:
            standing.flattening = True
            ledger.report(now, "flatten", "the operator asked to close every position", alert=True)
