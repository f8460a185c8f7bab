"""Applies the operator's commands to the risk state. Giving one twice changes nothing."""

from datetime import datetime
from typing import Literal

from steadyhand.model.risk_state import Halt
from steadyhand.portfolio.ledger import Ledger
from steadyhand.risk.losses import reset_peak

Switch = Literal["pause", "resume", "halt", "flatten", "reset"]


def apply_command(ledger: Ledger, switch: Switch, now: datetime) -> None:
    risk = ledger.risk
    if switch in ("pause", "resume"):
        if risk.paused != (switch == "pause"):
            risk.paused = switch == "pause"
            ledger.log_event(
                now, switch, "the operator paused entries" if risk.paused else "the operator resumed entries"
            )
    elif switch == "reset":
        risk.halt, risk.flattening, risk.cooldown_until, risk.blocks = None, False, None, {}
        reset_peak(risk.book, ledger.book_equity())
        for marks in risk.mandates.values():
            reset_peak(marks, marks.last)
        ledger.log_event(now, "reset", "the operator reset the desk: drawdown is measured from here", alert=True)
    else:
        if risk.halt is None or risk.halt.by != "operator":
            risk.halt = Halt("operator", now)
            ledger.log_event(now, "halt", "the operator halted the desk", alert=True)
        if switch == "flatten" and not risk.flattening:
            risk.flattening, risk.flatten_asked = True, now
            ledger.log_event(now, "flatten", "the operator asked to close every position", alert=True)
