"""What a cycle knows about itself. Its `status` query returns this."""

from datetime import datetime

from pydantic import BaseModel

from steadyhand.cycle.log import AgentResult, CycleOutcome
from steadyhand.cycle.run import Phase


class CycleMetadata(BaseModel):
    desk: str
    bar_close: datetime
    level: int
    outcome: CycleOutcome = "running"
    vetoes: list[str] = []
    orders: list[str] = []
    """The workflow ids of its orders' sagas."""


class CycleState(BaseModel):
    task: str
    phase: Phase = "collecting"
    messages: list[str] = []
    running: list[str] = []
    results: dict[str, AgentResult] = {}
    completed: bool = False
    metadata: CycleMetadata

    def merge(self, agent: str, result: AgentResult, lines: list[str]) -> None:
        if agent in self.results:
            raise ValueError(f"{agent} has a result already")
        self.results[agent] = result
        self.messages += [f"{agent}: {line}" for line in lines]
