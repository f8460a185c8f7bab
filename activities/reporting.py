"""An agent's answer as the cycle's history shows it."""

from collections.abc import Iterable, Sequence
from time import perf_counter

from activities.desks import OpenDesk
from activities.messages import AgentCall, AgentReport
from steadyhand.model.intent import Proposal

_MOST_LINES = 12
_LONGEST_LINE = 300


class AgentReporter:
    """Times an agent's run. The whole output goes to Postgres, and a few lines of it to Temporal."""

    def __init__(self, agent: str, call: AgentCall) -> None:
        self._agent, self._call, self._began = agent, call, perf_counter()

    async def give(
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
            lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more: see `steadyhand explain`"]
        latency_ms = round((perf_counter() - self._began) * 1000, 1)
        return AgentReport(conclusion=lines, latency_ms=latency_ms, orders=list(orders), vetoes=list(vetoes))
