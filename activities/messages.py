"""The inputs and results of activities. Temporal's history keeps them all, so they are small and hold no secret."""

from datetime import datetime

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from steadyhand.cycle.log import CycleLog
from steadyhand.cycle.run import PanelPlan
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.execution.saga import Step
from steadyhand.execution.transfer_request import TransferRequest
from steadyhand.model.intent import Proposal
from steadyhand.model.journal import Event
from steadyhand.model.timeframe import SECONDS, Timeframe
from steadyhand.portfolio.snapshot import Snapshot
from steadyhand.risk.controls import Switch
from steadyhand.risk.health import Breaker, Health, breaker_of
from steadyhand.settings.desk import Settings
from steadyhand.settings.health import HealthSettings

AGENT_TIMEOUT = "AgentTimeout"
"""The type of the error with which an agent's activity gives up on the agent's own code."""
HANDED_OVER = "HandedOver"
"""The type of the error with which a stopping worker leaves the guard's rounds to another."""


def order_id(client_id: str) -> str:
    """Return the workflow id of an order's saga."""
    return f"order-{client_id}"


class Message(BaseModel):
    model_config = ConfigDict(frozen=True)


class DeskRef(Message):
    ledger_id: str
    name: str
    revision: int = 0
    """The revision of its settings. A worker that has older ones loads them again."""
    market_time: datetime | None = None
    """The present time of a replay."""
    account_queue: str
    searchable: bool = True
    """Whether Temporal knows the search attributes."""


class WorkflowSettings(Message):
    """What a desk's workflows need to know of its settings."""

    revision: int
    mode: str
    symbols: tuple[str, ...]
    timeframe: Timeframe
    guard_seconds: float
    analysts: tuple[str, ...]
    strategies: tuple[str, ...]
    rebalances: bool
    health: HealthSettings
    replay_end: datetime | None = None
    panel: PanelPlan | None = None
    exchange: str = "the exchange"

    @property
    def bar_seconds(self) -> int:
        return SECONDS[self.timeframe]

    @property
    def agents(self) -> tuple[str, ...]:
        """The agents that come and go with the config, by the names of their breakers."""
        models: list[str] = []
        if self.panel and self.panel.models:
            models = [*["news"] * self.panel.reads_news, "briefing", "model_selector"]
            models += [breaker_of(f".{model}") for model in self.panel.models]
        return (*self.analysts, *self.strategies, *models)


class LoadedDesk(Message):
    """What the desk's workflow reads from Postgres when it starts or is reconfigured."""

    plan: WorkflowSettings
    snapshot: Snapshot
    last_cycle: CycleLog | None
    resume_at: datetime | None = None
    """A replay's next bar."""


class AgentCall(Message):
    desk: DeskRef
    time: datetime
    """The close of the bar."""
    cycle: str | None
    """The cycle's id. A health check has none, and stores nothing."""
    inputs: tuple[str, ...] = ()
    """The agents that have answered in this cycle."""
    last_values: tuple[str, ...] = ()
    """The agents whose previous answer stands in for this cycle's."""
    level: int = 0
    entry_block_reason: str | None = Field(default=None, validation_alias=AliasChoices("entry_block_reason", "doubt"))
    model: str | None = None


class AgentReport(Message):
    conclusion: list[str]
    latency_ms: float
    orders: list[Proposal] = []
    """The allocator gives its exits here, which need no approval, and risk gives all that it approved."""
    vetoes: list[str] = []
    not_asked: list[str] = []
    """The briefing names here the council's agents that are left out on this bar."""


class CycleEnd(Message):
    desk: DeskRef
    log: CycleLog
    alerts: list[Event] = []


class StepCall(Message):
    desk: DeskRef
    step: Step
    proposal: Proposal


class EventReport(Message):
    """Events and breaker states that a workflow wants stored."""

    desk: DeskRef
    events: list[Event]
    health: Health | None = None


class LedgerOutline(Message):
    """The part of a ledger whose changes the workflow is told of. Prices and trailing stops move too often."""

    held: list[str]
    last_trade: int | None
    paused: bool
    halted_by: str | None


class Watch(Message):
    """When the guard's rounds are due, and what the workflow knows already and need not be told."""

    guard_seconds: float
    next_round: datetime
    health: HealthSettings
    breakers: dict[str, Breaker]
    """The breakers that count the rounds."""
    with_saga: list[str]
    """The client ids of the orders for which the workflow has started a saga."""
    outline: LedgerOutline | None


class GuardCall(Message):
    desk: DeskRef
    closing: bool = False
    """Whether this is the end of a replay, where the guard only books fills and values the ledger."""
    watch: Watch | None = None
    """With this the rounds go on until one has to be reported, and without it there is one."""


class GuardReport(Message):
    snapshot: Snapshot
    unfinished: list[Proposal]
    venue_problem: str | None = None
    symbol_problem: str | None = None
    """It is kept apart, since one symbol's problem must not stop the cycles that decide the others' exits."""
    next_open: datetime | None = None
    outline: LedgerOutline | None = None


class WatchReport(Message):
    next_round: datetime
    outcome: GuardReport | str | None = None
    """The last round's report or its error, or None if the activity ended with nothing to report."""
    is_scheduled: bool = False
    """Whether that round was due. One that a stream woke does not count for the breakers, which keep their timing."""
    first_failures: dict[str, str] = {}
    """By breaker, the error of the scheduled round before, which was not reported since the next might succeed."""


def problems_by_breaker(outcome: GuardReport | str) -> dict[str, str | None]:
    """Return what a round's report, or its error, means for each breaker that can count it."""
    venue, symbol = (outcome, None) if isinstance(outcome, str) else (outcome.venue_problem, outcome.symbol_problem)
    return {"symbol": symbol, "venue": venue, "executor": venue}


class DueLearning(Message):
    trades: list[int]
    retraining: bool
    next_retraining: datetime | None = None


class ReflectCall(Message):
    desk: DeskRef
    trade: int
    time: datetime
    """The close of the latest bar, whose day pays for it."""
    by_model: bool


class UpdateCall(Message):
    desk: DeskRef
    update_id: str | None = None
    """The id of the workflow update that asks for this."""


class SwitchCall(UpdateCall):
    switch: Switch
    signal_number: int | None = None
    """How many signals of this name the run had before the one that asks for this."""
    halt_id: str | None = None
    """A reset lifts only the halt with this id."""


class ForgetCall(UpdateCall):
    agent: str


class ManualCall(UpdateCall):
    request: ManualOrder
    request_id: str
    level: int


class ReconfigureCall(UpdateCall):
    settings: Settings


class TransferCall(UpdateCall):
    request: TransferRequest
