"""The desk in one process: the cycle's stages, the guard and the order saga, over recorded candles, in memory."""

import gc
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import repeat
from math import inf
from typing import TYPE_CHECKING

from steadyhand.clock import Clock
from steadyhand.council.panel import panel_of
from steadyhand.cycle.roster import Roster, assemble
from steadyhand.errors import Refused, Unavailable, agent_failure
from steadyhand.execution.desk import Desk, new_ledger
from steadyhand.execution.executor import perform
from steadyhand.execution.guard import at_rest, guard
from steadyhand.execution.observation import observe, take_stock
from steadyhand.execution.recorded_desk import RecordedDesk
from steadyhand.execution.saga import run_saga
from steadyhand.execution.stop_loss import Unprotectable
from steadyhand.market.history import correlations, depth_of, history_of
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import History
from steadyhand.model.intent import Proposal
from steadyhand.model.signal import Signal
from steadyhand.model.timeframe import utc
from steadyhand.portfolio.allocator import SizingContext, allocate, needs_allocation
from steadyhand.portfolio.arbitration import arbitrate
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.rebalancer import rebalance
from steadyhand.portfolio.strategy_view import position_limit, view_of
from steadyhand.research.run import Run
from steadyhand.risk.review import review
from steadyhand.settings.desk import Settings
from steadyhand.store.memory import MemoryLedger, MemoryPaper
from steadyhand.strategies.agent import Agent, Reading
from steadyhand.strategies.reading import scan, warmup_start
from steadyhand.strategies.strategy import ask_for_signal
from steadyhand.venues.paper.account import PaperAccount
from steadyhand.venues.paper.matching import Matcher
from steadyhand.venues.paper.venue import RecordedPaperVenue

if TYPE_CHECKING:
    from steadyhand.research.council import BacktestCouncil

ProgressCallback = Callable[[int, int], None]


async def backtest(
    settings: Settings, market: RecordedMarket, start: datetime, end: datetime, progress: ProgressCallback | None = None
) -> Run:
    """`start` and `end` are as `checked_span` gives them."""
    roster = assemble(settings)
    desk, store = await memory_desk(roster.settings, market, Clock(start))
    timeline = market.timeline(start, end)
    council = None
    if panel_of(settings.strategies):
        from steadyhand.research.council import BacktestCouncil

        council = BacktestCouncil(desk, store)
    cycle = _Cycle(desk, roster, store.ledger, council)
    depth = depth_of(roster.agents)
    for timeframe in depth.bars:
        depth.bars[timeframe] += len(timeline) + 1
    for symbol in (symbols := settings.symbols):
        cycle.follow(await history_of(market, symbol, depth, end), start)

    with _rare_collections():
        resting_until = None
        for done, second in enumerate(timeline):
            desk.clock.market_time = now = utc(second)
            if resting_until and now <= resting_until:
                take_stock(store.ledger, desk.settings, market.prices(symbols, now), now)
            else:
                resting_until = await _guard(desk)
            if await cycle.run(now, second):
                resting_until = None
            if progress and not done % 256:
                progress(done, len(timeline))
    desk.clock.market_time = end
    await observe(desk)
    if progress:
        progress(len(timeline), len(timeline))
    agents = [*(agent.name for agent in roster.agents), *roster.deciders]
    if store.journal.intents:
        agents.append("executor")
    run = Run(
        roster.settings, market, start, end, store.ledger, store.journal,
        len(timeline), 0, agents, cycle.vetoes, cycle.errors,
    )  # fmt: skip
    return await council.close(run) if council else run


async def memory_desk(settings: Settings, market: RecordedMarket, clock: Clock) -> tuple[Desk, MemoryLedger]:
    store = MemoryLedger(await new_ledger(secrets.token_hex(16), settings, market, clock))
    matcher = Matcher(store.ledger.instruments, settings.costs, settings.risk.leverage)
    venue = RecordedPaperVenue(MemoryPaper(PaperAccount(dict(settings.capital))), market, matcher, clock)
    return RecordedDesk(settings, store, venue, secrets.token_bytes(32)), store


async def execute(desk: Desk, proposal: Proposal) -> None:
    """An order's saga, and those of the orders that it makes necessary."""
    outcome = await run_saga(proposal.role, partial(perform, desk, proposal=proposal))
    if outcome.error and not isinstance(outcome.error, Unprotectable | Unavailable | Refused):
        raise outcome.error
    if outcome.progress and outcome.progress.next_order:
        await execute(desk, outcome.progress.next_order)


async def _guard(desk: Desk) -> datetime | None:
    """One round with its orders. Returns until when the next ones would only take stock, unless a cycle orders."""
    for proposal in (await guard(desk)).unfinished:
        await execute(desk, proposal)
    assert isinstance(desk.venue, RecordedPaperVenue)
    return await desk.venue.calm_until() if at_rest(await desk.store.read(), desk.settings) else None


@contextmanager
def _rare_collections() -> Iterator[None]:
    """What outlives a bar is the journal, which holds no garbage, so the collector would search it for nothing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class _Feed:
    """One symbol's readings, each agent's from a single pass over the whole history."""

    def __init__(self, closes: list[int], scans: list[tuple[str, Iterator[Reading | None]]]) -> None:
        self.readings: dict[str, Reading] = {}
        self._closes, self._scans = iter(closes), scans
        self._next_close = next(self._closes, inf)

    def advance(self, second: int) -> None:
        while self._next_close <= second:
            self._next_close = next(self._closes, inf)
            for name, rows in self._scans:
                if (reading := next(rows)) is None:
                    self.readings.pop(name, None)
                else:
                    self.readings[name] = reading


class _Cycle:
    def __init__(self, desk: Desk, roster: Roster, ledger: Ledger, council: "BacktestCouncil | None") -> None:
        self.desk, self.roster, self.ledger, self.council = desk, roster, ledger, council
        self.vetoes: Counter[str] = Counter()
        self.errors: dict[str, str] = {}
        self._feeds: list[_Feed] = []
        self._readings: dict[str, dict[str, Reading]] = {}

    def follow(self, history: History, start: datetime) -> None:
        latest = max(0, history.candles.count_closed(start) - 1)
        scans = [(agent.name, self._scan(agent, history, latest)) for agent in self.roster.agents]
        self._feeds.append(feed := _Feed(history.candles.close_time[latest:].tolist(), scans))
        self._readings[history.symbol] = feed.readings

    async def run(self, now: datetime, second: int) -> bool:
        """Returns whether it ordered anything."""
        desk, ledger, settings = self.desk, self.ledger, self.desk.settings
        for feed in self._feeds:
            feed.advance(second)
        signals = self._signals(now)
        if self.council:
            signals = await self.council.joined(signals, now, self._readings)
        if len(self.roster.strategies) == 1:  # With no rival, arbitration's note of an owner's score is never read.
            signals = [signal for signal in signals if needs_allocation(signal, ledger, settings)]
        chosen = arbitrate(signals, ledger, settings) if signals else ()
        choices = [choice for choice in chosen if needs_allocation(choice.signal, ledger, settings)]
        if not (choices or settings.rebalancing.capital_pct):
            return False
        correlated = await correlations(desk.market, [c.signal.symbol for c in choices], ledger, settings, now)
        situation = SizingContext(now, now, self._readings, correlated)
        proposals = allocate(choices, situation, ledger, settings).proposals
        if settings.rebalancing.capital_pct:
            proposals += rebalance(situation, ledger, settings).proposals
        verdicts = review(proposals, ledger, settings, desk.signing_key, now) if proposals else []
        for verdict in verdicts:
            if verdict.denials:
                self.vetoes.update(denial.code for denial in verdict.denials)
            else:
                await execute(desk, verdict.proposal)
        return any(not verdict.denials for verdict in verdicts)

    def _signals(self, now: datetime) -> list[Signal]:
        ledger, signals = self.ledger, []
        limit = position_limit(ledger, self.desk.settings)
        for strategy in self.roster.strategies:
            own = []
            try:
                for symbol, readings in self._readings.items():
                    if signal := ask_for_signal(strategy, view_of(strategy, symbol, now, readings, ledger, limit)):
                        own.append(signal)
            except Exception as error:  # As on the desk, it costs this strategy this bar's signals.
                self._failed(strategy, error)
            else:
                signals += own
        return signals

    def _scan(self, agent: Agent, history: History, latest: int) -> Iterator[Reading | None]:
        first = warmup_start(agent, latest)
        try:
            rows = scan(agent, history, first)
            for _ in range(first, latest):
                next(rows)
            yield from rows
        except Exception as error:
            self._failed(agent, error)
            yield from repeat(None)

    def _failed(self, agent: Agent, error: Exception) -> None:
        self.errors.setdefault(agent.name, agent_failure(error))
