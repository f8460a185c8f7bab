"""Storing an agent's output, and reporting it to the cycle."""

from collections.abc import Iterable, Sequence
from time import perf_counter

from temporalio.exceptions import ApplicationError

from activities.desks import OpenDesk, clock_of
from activities.messages import AGENT_TIMEOUT, AgentCall, AgentReport
from steadyhand.cycle.log import AgentFailed
from steadyhand.model.intent import Proposal
from steadyhand.model.text import desk_command

_MOST_LINES = 12
_LONGEST_LINE = 300


def final_error(failure: AgentFailed, kind: str) -> ApplicationError:
    """Returns an error that Temporal does not retry, and by whose type the cycle knows a timeout."""
    error = ApplicationError(str(failure), type=AGENT_TIMEOUT if failure.timed_out else kind, non_retryable=True)
    return error.with_traceback((failure.__cause__ or failure).__traceback__)


class AgentReporter:
    """Times an agent's run. The whole output goes to Postgres, and a few lines of it to Temporal."""

    def __init__(self, agent: str, call: AgentCall) -> None:
        self._agent, self._call, self._began = agent, call, perf_counter()

    async def log_event(self, desk: OpenDesk, kind: str, message: str, *, alert: bool = True) -> None:
        """Adds an event to the desk's journal, unless this run is only a health check."""
        if self._call.cycle:
            async with desk.ledger.edit() as ledger:
                ledger.log_event(clock_of(self._call.desk).now(), kind, message, alert=alert)

    async def finish(
        self,
        desk: OpenDesk,
        output: object,
        conclusion: Iterable[str],
        orders: Sequence[Proposal] = (),
        vetoes: Sequence[str] = (),
    ) -> AgentReport:
        if self._call.cycle:
            await desk.cycles.save_output(self._call.time, self._agent, output)
        lines = [line[:_LONGEST_LINE] for line in conclusion]
        if len(lines) > _MOST_LINES:
            explain = desk_command(self._call.desk.name, "explain")
            lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more: see {explain}"]
        latency_ms = round((perf_counter() - self._began) * 1000, 1)
        return AgentReport(conclusion=lines, latency_ms=latency_ms, orders=list(orders), vetoes=list(vetoes))
