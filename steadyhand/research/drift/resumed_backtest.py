"""A backtest that begins in a desk's own state, and follows the desk's config, members and transfers from there."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from functools import partial

from steadyhand.clock import MarketClock
from steadyhand.council.coordinator import CouncilCoordinator
from steadyhand.council.deliberation import CouncilState
from steadyhand.council.recorded_pitches import BarPitches
from steadyhand.cycle.context import CycleContext
from steadyhand.cycle.roster import assemble
from steadyhand.cycle.run import run_cycle
from steadyhand.cycle.time_limit import TimeLimit
from steadyhand.execution.guard import guard, place_stops, symbols_with_wrong_stop, working_stops
from steadyhand.execution.market_breaks import settle_break
from steadyhand.execution.observation import observe
from steadyhand.execution.recorded_desk import RecordedDesk
from steadyhand.market.history import depth_of
from steadyhand.model.account import Correction
from steadyhand.model.journal import Journal, Transfer
from steadyhand.model.timeframe import epoch, utc
from steadyhand.model.universe_state import MarketBreak
from steadyhand.portfolio.universe import traded_symbols
from steadyhand.research.backtest import execute
from steadyhand.research.backtest_cycle import BacktestPerformer
from steadyhand.research.drift.starting_state import paper_account_of, starting_ledger
from steadyhand.research.drift.stored_prices import DeskMarket
from steadyhand.research.drift.transfers import mirror_transfer
from steadyhand.research.symbol_feeds import SymbolFeeds
from steadyhand.settings.desk import Settings
from steadyhand.store.checkpoints import Checkpoint
from steadyhand.store.cycles import usable_memories
from steadyhand.store.database import decode
from steadyhand.store.memory import InMemoryLedgerStore, InMemoryPaperStore
from steadyhand.venues.paper.matching import Matcher
from steadyhand.venues.paper.venue import RecordedPaperVenue

_PATIENCE = 20


class ResumedBacktest:
    """It runs the guard and a cycle on every bar, since each bar's signals are wanted, and chooses no universe."""

    _desk: RecordedDesk
    _feeds: SymbolFeeds

    def __init__(
        self,
        checkpoints: Sequence[Checkpoint],
        market: DeskMarket,
        end: datetime,
        pitches: Mapping[datetime, BarPitches],
    ) -> None:
        first = checkpoints[0]
        self._changes, self._market, self._end, self._pitches = deque(checkpoints), market, end, pitches
        self._clock, self._revision = MarketClock(first.time), -1
        self._store = InMemoryLedgerStore(starting_ledger(first, market))
        self._account = paper_account_of(self._store.ledger, first.time)
        self._paper = InMemoryPaperStore(self._account)
        self._performer: BacktestPerformer | None = None
        self.errors: dict[str, str] = {}
        """The first error of each agent that had one."""
        self.transfers: list[Transfer] = []
        """The desk's transfers, as far as the backtest had what they took."""

    @property
    def corrections(self) -> list[Correction]:
        return self._store.ledger.account.corrections

    async def run(
        self, transfers: Iterable[Transfer], after_cycle: Callable[[CycleContext, set[str]], None]
    ) -> Journal:
        ledger, start, waiting = self._store.ledger, self._clock.now(), deque(transfers)
        with TimeLimit() as limit:
            performer = await self._configure(self._changes[0], limit)
            for second in self._market.timeline(start, self._end):
                self._clock.market_time = now = utc(second)
                due = [self._changes.popleft() for each in list(self._changes) if each.time <= now]
                if due and due[-1].revision != self._revision:
                    performer = await self._configure(due[-1], limit)
                # The desk's guard had made its round by the time of the first checkpoint.
                for proposal in (await guard(self._desk)).unfinished if now > start else ():
                    await execute(self._desk, proposal)
                if due:
                    self._take_members(due[-1])
                while waiting and waiting[0].time <= now:
                    self._mirror(waiting.popleft())
                if now == start or self.transfers:
                    await place_stops(self._desk, symbols_with_wrong_stop(ledger, working_stops(ledger)))
                if self._feeds.is_outdated(symbols := traded_symbols(ledger, self._desk.settings), second):
                    await self._feeds.activate(symbols, second)
                performer.begin_bar(now, second, 0)
                held = set(ledger.positions)
                await run_cycle(performer.steps, performer)
                after_cycle(performer.context, held)
        self._clock.market_time = self._end
        await observe(self._desk)
        for transfer in waiting:
            self._mirror(transfer)
        self.errors = performer.errors | self.errors
        return self._store.journal

    async def _configure(self, checkpoint: Checkpoint, limit: TimeLimit) -> BacktestPerformer:
        """Builds the desk and its agents from a checkpoint's config. The money and the positions stay."""
        settings, ledger, before = checkpoint.setup.settings, self._store.ledger, self._performer
        if before:
            self.errors = before.errors | self.errors
            await self._close_all_but(() if settings.universe else settings.symbols)
        ledger.instruments |= checkpoint.state.instruments
        matcher = Matcher(ledger.instruments, settings.costs, settings.risk.leverage)
        venue = RecordedPaperVenue(self._paper, self._market, matcher, self._clock)
        roster = assemble(_for_a_backtest(settings))
        self._desk = desk = RecordedDesk(roster.settings, self._store, venue, secrets.token_bytes(32))
        depth = depth_of(roster.agents)
        self._market.load_references(depth.references)
        bars = (epoch(self._end) - epoch(checkpoint.time)) // settings.bar_seconds
        self._feeds = SymbolFeeds(self._market, depth, bars, self._end)
        performer = BacktestPerformer(
            desk, self._store, roster, self._feeds, limit, partial(execute, desk), None, False
        )
        for agent in roster.agents:
            stored = [row[1:] for row in checkpoint.memories if row[0] == agent.name]
            performer.feeds[agent.name].remember(usable_memories(agent, stored))
        if council := performer.council:
            own = before.council.memory.latest.get(council.name) if before and before.council else None
            with suppress(ValueError):  # The desk begins afresh too.
                council.memory.latest[council.name] = own or decode(CouncilState, checkpoint.council or "{}")
            council.agents.coordinator = CouncilCoordinator.of(settings, self._pitches)
        self._revision, self._performer = checkpoint.revision, performer
        return performer

    async def _close_all_but(self, symbols: Sequence[str]) -> None:
        """Closes what a new list of symbols lacks. The desk's owner had to do the same before it took that list."""
        ledger, now = self._store.ledger, self._clock.now()
        for symbol in [symbol for symbol in ledger.positions if symbols and symbol not in symbols]:
            price = self._market.prices([symbol], now)[symbol]
            await settle_break(self._desk, MarketBreak(symbol, now, now, price, None, ""))

    def _take_members(self, checkpoint: Checkpoint) -> None:
        ledger, theirs = self._store.ledger, checkpoint.state
        own, chosen = ledger.universe, deepcopy(theirs.universe)
        own.members, own.joined, own.chosen_at = chosen.members, chosen.joined, chosen.chosen_at
        ledger.instruments |= theirs.instruments
        symbols = traded_symbols(theirs, checkpoint.setup.settings)
        for symbol in symbols:
            own.delisted.pop(symbol, None)
        for symbol, price in self._market.prices(symbols, self._clock.now()).items():
            ledger.mark(symbol, price)

    def _mirror(self, transfer: Transfer) -> None:
        ledger = self._store.ledger
        self.transfers.append(mirror_transfer(ledger, self._desk.settings, transfer, self._clock.now()))
        self._account.balances = ledger.holdings()


def _for_a_backtest(settings: Settings) -> Settings:
    """Drops the models, so that none is asked, and allows for this process getting little of a busy machine."""
    seconds = _PATIENCE * settings.health.agent_timeout_seconds
    health = settings.health.model_copy(update={"agent_timeout_seconds": seconds})
    return settings.model_copy(update={"models": (), "health": health})
