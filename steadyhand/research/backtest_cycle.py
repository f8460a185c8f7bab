"""The trading cycle in a backtest: its agents read from feeds, and its orders run in this process."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from steadyhand.council.panel import panel_of
from steadyhand.cycle.context import CycleContext
from steadyhand.cycle.in_process import InProcessPerformer
from steadyhand.cycle.log import AgentResult
from steadyhand.cycle.outcomes import outcomes_of, outcomes_without_an_order
from steadyhand.cycle.outputs import Analysis, RiskReview
from steadyhand.cycle.roster import Roster
from steadyhand.cycle.run import Fallbacks
from steadyhand.cycle.time_limit import TimeLimit
from steadyhand.execution.desk import Desk
from steadyhand.model.intent import Proposal
from steadyhand.model.outcome import skip_codes
from steadyhand.portfolio.allocator import Allocation, is_met
from steadyhand.portfolio.arbitration import Arbitration
from steadyhand.portfolio.best_price import with_best_price
from steadyhand.research.feeds import AgentFeed
from steadyhand.research.skipping import BarSkipper, shorts_if_idle, why_no_skipping
from steadyhand.research.strategy_notes import columns_without_values, empty_column, unknown_symbols, unread_attributes
from steadyhand.research.symbol_feeds import SymbolFeeds
from steadyhand.store.memory import InMemoryLedgerStore
from steadyhand.strategies.strategy import Strategy

if TYPE_CHECKING:
    from steadyhand.council.llm.clients import ModelClients
    from steadyhand.research.council import BacktestCouncil

_NO_CHOICES, _NO_ORDERS, _NO_VERDICTS = Arbitration(), Allocation(), RiskReview()


class BacktestPerformer(InProcessPerformer):
    """A deciding agent that has nothing to decide is not called, which is the case on most bars."""

    def __init__(
        self,
        desk: Desk,
        store: InMemoryLedgerStore,
        roster: Roster,
        symbols: SymbolFeeds,
        limit: TimeLimit,
        run_order: Callable[[Proposal], Awaitable[None]],
        clients: "ModelClients | None",
        skips_bars: bool,
    ) -> None:
        self._symbols, self._run_order, now = symbols, run_order, desk.clock.now()
        context = CycleContext(desk.settings, desk.market, store.ledger, now, now, symbols.readings)
        context.outputs.analyses = {strategy.name: Analysis() for strategy in roster.strategies}
        self.council: BacktestCouncil | None = None
        if panel_of(desk.settings.strategies):
            from steadyhand.research import council

            self.council = council.BacktestCouncil(context, store.journal, desk.signing_key, clients)
        self.steps = roster.steps
        super().__init__(context, self.steps, self.council.agents if self.council else None, desk.signing_key)
        self.feeds = {agent.name: AgentFeed(agent, self._symbols, context, limit) for agent in roster.agents}
        self.agents |= {name: feed.run for name, feed in self.feeds.items()}
        self.agents["position_tracker"] = lambda: None  # The guard has just valued the ledger.
        if self.council:
            self.agents[self.council.name] = self.council.decide
        self._has_rivals = len(roster.strategies) > 1
        self._why_no_skipping = why_no_skipping(roster)
        self.skipper: BarSkipper | None = None
        if skips_bars and not self._why_no_skipping and roster.strategies[0].decides_on is not None:
            self.skipper = BarSkipper(roster.strategies[0], self.feeds, symbols, context, limit)
        self.has_ordered, self._idle_shorts = False, 0
        self.vetoes: Counter[str] = Counter()
        self.skips: Counter[str] = Counter()
        self._first_errors: dict[str, str] = {}
        self._not_traded: dict[str, set[str]] = {}

    @property
    def errors(self) -> dict[str, str]:
        """The first error of each agent that had one, and whether the agent was given up."""
        notes = {name: f"; {feed.given_up}" for name, feed in self.feeds.items() if feed.given_up}
        return {agent: error + notes.get(agent, "") for agent, error in self._first_errors.items()}

    @property
    def has_only_vetoes(self) -> bool:
        """Whether the cycle proposed orders, and none was sent."""
        return not self.has_ordered and bool(self.context.outputs.risk.verdicts)

    @property
    def without_readings(self) -> list[str]:
        return [name for name, feed in self.feeds.items() if feed.has_readings is False]

    @property
    def empty_columns(self) -> dict[str, str]:
        return {name: column for name in self.without_readings if (column := empty_column(self.feeds[name].analysed()))}

    def strategy_notes(self, start: datetime, has_traded: bool) -> list[str]:
        notes = []
        for name, feed in self.feeds.items():
            if isinstance(feed.agent, Strategy) and not feed.agent.built_in:
                notes += unread_attributes(feed.agent)
                # Otherwise the note on a run without trades names the column.
                if feed.has_readings or has_traded:
                    notes += columns_without_values(name, feed.analysed(), start)
                notes += self._why_every_bar_ran(feed.agent)
                notes += unknown_symbols(name, self._not_traded.get(name, set()), self._symbols.candidates)
        return notes

    def _why_every_bar_ran(self, strategy: Strategy) -> list[str]:
        why = self._why_no_skipping if strategy.decides_on is not None else None
        if self.skipper and self.skipper.unknown_name:
            why = f"it has no column {self.skipper.unknown_name!r}"
        return [f"The decides_on of {strategy.name} saved no time, since {why}."] if why else []

    def begin_bar(self, now: datetime, second: int, idle_shorts: int) -> None:
        """`idle_shorts` are the shorts on spot in the symbols that the strategy will not be asked about."""
        context, positions = self.context, self.context.ledger.positions
        context.time = context.now = now
        context.answered, self.has_ordered, self._idle_shorts = (), False, idle_shorts
        self._symbols.advance(second)
        for symbol in self._symbols.active:
            if symbol.is_idle:
                continue
            if symbol.closed and (held := positions.get(symbol.history.symbol)):
                first = min(symbol.cycled, symbol.closed - 1)
                positions[held.symbol] = with_best_price(held, symbol.history.candles, first, symbol.closed)
            symbol.cycled = symbol.closed

    def failed(self, agent: str, error: Exception) -> AgentResult:
        if agent in self.feeds:
            self.feeds[agent].note_failure(error)
            if isinstance(self.feeds[agent].agent, Strategy):
                self._idle_shorts = 0
        failure = super().failed(agent, error)
        self._first_errors.setdefault(agent, failure.error or "")
        return failure

    def count_skips(self, fallbacks: Fallbacks) -> None:
        outputs = self.context.outputs
        if (outputs.arbitration is not _NO_CHOICES or outputs.rebalancer) and not fallbacks.cycle_error:
            # An order ends as a skip here only if risk has failed, and the words for the others take time.
            failed = fallbacks.failed
            for code in skip_codes(outcomes_of(outputs, failed) if failed else outcomes_without_an_order(outputs)):
                self.skips[code] += 1
            for outcome in outputs.arbitration.outcomes:
                if outcome.code == "not_traded":
                    self._not_traded.setdefault(outcome.strategy, set()).add(outcome.symbol)

    def count_shorts(self, shorts: int) -> None:
        if shorts:
            self.skips["short_on_spot"] += shorts

    def arbitration(self) -> None:
        outputs, shorts = self.context.outputs, 0
        self.count_shorts(self._idle_shorts)
        # With no rival, arbitration's note of an owner's score is never read.
        for analysis in outputs.analyses.values():
            for signal in analysis.signals.values():
                if self._has_rivals or (counted := shorts_if_idle(signal, self.context)) is None:
                    return super().arbitration()
                shorts += counted
        self.count_shorts(shorts)
        outputs.arbitration = _NO_CHOICES
        return None

    def allocator(self) -> Awaitable[None] | None:
        context = self.context
        for choice in context.outputs.arbitration.choices:
            if not is_met(choice.signal, context.ledger, context.settings):
                return super().allocator()
        context.outputs.allocator = _NO_ORDERS
        return None

    def risk(self) -> None:
        outputs = self.context.outputs
        outputs.risk = _NO_VERDICTS
        if outputs.allocator.proposals or (outputs.rebalancer and outputs.rebalancer.proposals):
            super().risk()
            for code in outputs.risk.veto_codes:
                self.vetoes[code] += 1

    async def execute(self, orders: Sequence[Proposal]) -> None:
        self.has_ordered = True
        for order in orders:
            await self._run_order(order)
