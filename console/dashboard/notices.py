"""The warnings at the top of a desk's pages and on its card in the list of desks."""

from collections.abc import Iterator
from dataclasses import dataclass

from steadyhand.execution.stop_loss import is_protected
from steadyhand.model.money import plain
from steadyhand.model.text import plain_error
from steadyhand.portfolio.ledger import Ledger
from steadyhand.risk.health import Health
from steadyhand.risk.obstacles import Obstacle
from workflows.status import Status


@dataclass(frozen=True, slots=True)
class Notice:
    severe: bool
    title: str
    reason: str
    advice: str = ""

    @classmethod
    def of(cls, obstacle: Obstacle) -> "Notice":
        return cls(obstacle.severity == "severe", obstacle.heading, obstacle.explanation, obstacle.advice)

    @property
    def detail(self) -> str:
        return f"{self.reason} {self.advice}".strip()


def stop_notices(ledger: Ledger, has_worker: bool) -> Iterator[Notice]:
    """Yields the notices about positions without their proper stop. One that still rests is not called missing."""
    when = "in its next round" if has_worker else "once a worker runs the desk"
    missing, closing = list[str](), list[str]()
    for symbol, held in ledger.positions.items():
        if is_protected(ledger, held):
            continue
        stop, is_closing = ledger.working(symbol, "stop"), ledger.working(symbol, "exit")
        if not (stop and stop.state == "open" and stop.order.trigger):
            (closing if is_closing else missing).append(symbol)
            continue
        rests = f"A stop for {plain(stop.order.quantity - stop.filled)} rests at {plain(stop.order.trigger)}"
        if is_closing:
            yield Notice(False, f"{symbol} is being closed", f"{rests} until the exit cancels it.")
        else:
            wanted = f"the position needs one for {plain(abs(held.quantity))} at {plain(held.stop)}"
            advice = f"The guard tries {when}."
            yield Notice(False, f"The stop of {symbol} is to be replaced", f"{rests}, and {wanted}.", advice)
    if missing:
        advice = f"The guard places it {when}, or closes the position."
        yield Notice(True, f"No stop rests for {', '.join(missing)}", "Nothing limits the loss meanwhile.", advice)
    if closing:
        advice = "" if has_worker else "The exit goes on once a worker runs the desk."
        yield Notice(not has_worker, f"Closing {', '.join(closing)}", "No stop rests during the exit.", advice)


def health_notices(status: Status, health: Health, exchange: str) -> Iterator[Notice]:
    """Yields the failures that stop no entry. Those that do are among the status's obstacles."""
    if (last := status.last_cycle) and last.outcome == "failed":
        yield Notice(True, "The last cycle failed", plain_error(last.error))
    if status.degradation == 1:
        yield Notice(False, f"Degraded to level 1: {status.degradation_means}", "; ".join(health.outages(exchange)))
