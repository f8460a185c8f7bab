"""What a strategy and the trailing stop may do to a stop that the operator has set."""

from datetime import datetime
from decimal import Decimal

from steadyhand.model.money import plain
from steadyhand.model.position import ManualStop, Position
from steadyhand.portfolio.ledger import Ledger


def manual_stop_at(position: Position, price: Decimal, time: datetime) -> ManualStop:
    earlier = position.manual_stop
    return ManualStop(price, earlier.replaced if earlier and earlier.price == position.stop else position.stop, time)


def manual_stop_objection(position: Position, stop: Decimal) -> str | None:
    """Returns why the desk may not move the stop there by itself, if it may not.

    It has to be tighter than the operator's stop, and than the one which that replaced. Otherwise a strategy that
    repeats its stop on every bar would take back the operator's wider one.
    """
    if (manual := position.manual_stop) is None or stop == position.stop:
        return None
    tightest = (max if position.direction > 0 else min)(manual.price, manual.replaced)
    if (stop - tightest) * position.direction > 0:
        return None
    return f"the operator set it to {plain(manual.price)}, and only a stop tighter than {plain(tightest)} replaces that"


def report_replaced_manual_stop(ledger: Ledger, position: Position, stop: Decimal, by: str, now: datetime) -> None:
    """Alerts the operator if the position's stop, which is about to become `stop`, is the one that they set."""
    if (manual := position.manual_stop) and manual.price == position.stop != stop:
        message = f"{by} tightened the stop of {position.symbol} from the operator's {plain(manual.price)}"
        ledger.log_event(now, "stop_moved", f"{message} to {plain(stop)}", alert=True)
