"""The desks that a worker serves, each opened once."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NoReturn, cast

from temporalio.exceptions import ApplicationError

from activities.messages import DeskRef
from steadyhand.clock import Clock, MarketClock, WallClock, wall_time
from steadyhand.council.factory import make_lesson_bank, make_model_caller
from steadyhand.council.lessons.bank import LessonBank
from steadyhand.council.llm.caller import ModelCaller
from steadyhand.council.llm.clients import ModelClients
from steadyhand.errors import Unavailable, UserError
from steadyhand.execution.desk import Desk, RecoveryState
from steadyhand.execution.live_price_desk import LivePriceDesk
from steadyhand.execution.membership import CandidateReader, note_listing
from steadyhand.execution.pricing import LivePricing, Pricing, RecordedPricing
from steadyhand.execution.recorded_desk import RecordedDesk
from steadyhand.execution.stream_watch import StreamWatch
from steadyhand.execution.wakes import WakeAllowance
from steadyhand.isolation.agents import DeskAgents
from steadyhand.market.market import Market
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.instrument import Instrument, assets
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.universe import traded_symbols
from steadyhand.settings.desk import Settings
from steadyhand.settings.exchange import ExchangeSettings
from steadyhand.store.candles import StoredMarket
from steadyhand.store.council import CouncilStore
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk, desk_of_ledger, record_guard_round
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.lessons import PostgresLessonStore
from steadyhand.store.llm_calls import PostgresCallLog
from steadyhand.store.paper import PostgresPaper
from steadyhand.venues.paper.matching import Matcher
from steadyhand.venues.paper.venue import LivePricePaperVenue, RecordedPaperVenue
from steadyhand.venues.venue import Venue

if TYPE_CHECKING:
    from steadyhand.market.exchange import ExchangeMarket
    from steadyhand.venues.order_stream import OrderStream
    from steadyhand.venues.price_stream import PriceStreams

_LISTING_INTERVAL = timedelta(minutes=5)
"""The list of markets is large, so it is read again for the same missing candles only this often."""


def clock_of(ref: DeskRef) -> Clock:
    """Return the clock of the activity that was called with this reference."""
    return MarketClock(ref.market_time) if ref.market_time else WallClock()


@dataclass(frozen=True, slots=True)
class LiveAccount:
    """What a worker has made of an exchange's key."""

    venue: Venue
    orders: "OrderStream"


@dataclass
class OpenDesk:
    """What a worker keeps of one desk on live prices between activities."""

    stored: StoredDesk
    market: Market
    past: StoredMarket
    ledger: PostgresLedger
    cycles: CycleStore
    instruments: dict[str, Instrument]
    signing_key: bytes
    account: Venue | None
    """The venue of a desk that trades real money. A paper venue is made for each activity."""
    council: CouncilStore
    caller: ModelCaller
    bank: LessonBank
    agents: DeskAgents
    streams: StreamWatch | None = None
    recovery_state: RecoveryState = field(default_factory=RecoveryState)
    _listing_read: tuple[datetime, set[str]] | None = None
    """When the list of markets was last read, and for which symbols."""
    _after_cycle: asyncio.Task[None] | None = None
    reads_feeds: ClassVar[bool] = True

    @property
    def settings(self) -> Settings:
        return self.stored.settings

    @property
    def pricing(self) -> Pricing:
        return LivePricing(self.market, self.settings)

    @property
    def reflections_at_once(self) -> int:
        return 10

    @property
    def retrain_days(self) -> int | None:
        return self.settings.council.retrain_days

    @cached_property
    def candidates(self) -> CandidateReader:
        return CandidateReader(self.market)

    @property
    def refresh_seconds(self) -> float | None:
        """How long one cycle spends on choosing the universe, so that it still decides within its deadline."""
        return min(self.settings.health.cycle_deadline_seconds, self.settings.bar_seconds) * 0.4

    def members_to_confirm(self, ledger: Ledger) -> Sequence[str]:
        """Return the members that one reading of the exchange may not rule out as candidates."""
        state = ledger.universe
        return [symbol for symbol in state.members if symbol not in state.halted] if state.chosen_at else []

    async def check_listing(self, ledger: Ledger, lacking: Sequence[str]) -> Ledger:
        """Ask the exchange about the markets that lack their candles or were halted, and return the ledger."""
        own = {*self.settings.symbols, *traded_symbols(ledger, self.settings)}
        symbols, now = own.intersection((*lacking, *ledger.universe.halted)), wall_time()
        read_at, read_for = self._listing_read or (now, set())
        # A removed market is read again in each cycle, since a position in it waits for that second reading.
        is_urgent = symbols - read_for or (symbols & ledger.positions.keys()) - ledger.universe.delisted.keys()
        if symbols and (is_urgent or now - read_at >= _LISTING_INTERVAL):
            with suppress(Unavailable):
                listed: dict[str, bool] = {}
                for quote in {assets(symbol)[1] for symbol in symbols}:
                    listed |= await self.market.listed(quote)
                self._listing_read = now, symbols
                async with self.ledger.edit() as ledger:
                    note_listing(ledger, sorted(symbols), listed, now)
        return ledger

    def at(self, clock: Clock) -> Desk:
        """Return the desk as the executor and the guard need it, for one activity."""
        venue = self.account or LivePricePaperVenue(
            self._paper(), self.market, self._matcher(), clock, read_ledger=self.ledger.read
        )
        parts = self.settings, self.ledger, venue, self.market, clock, self.signing_key, self.pricing
        return LivePriceDesk(*parts, self.recovery_state, self.streams)

    def next_open(self, after: datetime) -> datetime | None:
        """Return the time of a replay's next bar."""
        return None

    async def record_guard_round(self) -> None:
        await record_guard_round(self.ledger.database, self.stored.ledger_id)

    async def after_cycle(self, work: Callable[[], Awaitable[None]]) -> None:
        """Start work that nothing waits for, unless that of the cycle before is still under way."""

        async def unless_postgres_fails() -> None:
            with suppress(*DATABASE_ERRORS):
                await work()

        if self._after_cycle is None or self._after_cycle.done():
            self._after_cycle = asyncio.create_task(unless_postgres_fails())

    async def close(self) -> None:
        if self._after_cycle:
            self._after_cycle.cancel()
        await self.agents.close()

    def _paper(self) -> PostgresPaper:
        return PostgresPaper(self.ledger.database, self.stored.ledger_id)

    def _matcher(self) -> Matcher:
        return Matcher(self.instruments, self.settings.costs, self.settings.risk.leverage)


class OpenReplay(OpenDesk):
    market: RecordedMarket
    reads_feeds = False

    @property
    def pricing(self) -> Pricing:
        return RecordedPricing(self.market, self.settings)

    @property
    def reflections_at_once(self) -> int:
        """A replay reflects on everything before its next cycle, and one bar can close two trades in each symbol."""
        return 2 * len(self.market.series)

    @property
    def refresh_seconds(self) -> float | None:
        return None

    def members_to_confirm(self, ledger: Ledger) -> Sequence[str]:
        return []

    async def check_listing(self, ledger: Ledger, lacking: Sequence[str]) -> Ledger:
        """Ask nothing, since the guard knows where recorded candles end."""
        return ledger

    def _matcher(self) -> Matcher:
        return Matcher(self.market.all_instruments, self.settings.costs, self.settings.risk.leverage)

    @property
    def retrain_days(self) -> int | None:
        return None

    def at(self, clock: Clock) -> Desk:
        venue = RecordedPaperVenue(self._paper(), self.market, self._matcher(), clock)
        return RecordedDesk(self.settings, self.ledger, venue, self.signing_key)

    def next_open(self, after: datetime) -> datetime | None:
        return self.market.next_open(after)

    async def record_guard_round(self) -> None:
        """Record nothing, since no watchdog looks after a replay."""

    async def after_cycle(self, work: Callable[[], Awaitable[None]]) -> None:
        """Do it at once, since a recorded market keeps nobody waiting and the next cycle follows at once."""
        await work()


class _VenueWithoutKey:
    """Stands in for a live venue in a worker that lacks its key, and refuses every call."""

    def __getattr__(self, name: str) -> NoReturn:
        raise UserError("this worker was not started with --live and the desk's key, so it sends nothing")


class Desks:
    def __init__(
        self, database: Database, signing_key: bytes, accounts: Mapping[str, LiveAccount] | None = None
    ) -> None:
        """`accounts` are those whose keys this worker holds, by the desk's name."""
        self.database = database
        self._accounts = accounts or {}
        self._signing_key = signing_key
        self._open: dict[str, OpenDesk] = {}
        self._opening: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._exchanges: dict[ExchangeSettings, ExchangeMarket] = {}
        self._price_streams: dict[ExchangeSettings, PriceStreams] = {}
        self._paper_wakes: dict[ExchangeSettings, WakeAllowance] = defaultdict(WakeAllowance)
        """The paper desks on an exchange share one allowance, so that they cannot use up a live desk's."""
        self._models = ModelClients()

    async def open(self, ref: DeskRef) -> OpenDesk:
        async with self._opening[ref.ledger_id]:
            desk = self._open.get(ref.ledger_id)
            if desk is None or desk.stored.revision < ref.revision:
                desk = await self.reopen(ref.ledger_id)
            return desk

    async def reopen(self, ledger_id: str) -> OpenDesk:
        """Open the desk with the settings that are stored now."""
        stored = await desk_of_ledger(self.database, ledger_id)
        if (known := self._open.get(ledger_id)) and known.stored.revision == stored.revision:
            return known
        database, key, setup, settings = self.database, self._signing_key, stored.setup, stored.settings
        market: Market
        if setup.recording:
            market = await asyncio.to_thread(setup.recording.load, settings)
            await asyncio.to_thread(market.load_references, setup.lineup.depth.references)
            if market.source != setup.source:
                raise ApplicationError("the replay's data has changed since it began", non_retryable=True)
        else:
            market = self.exchange(settings.exchange)
        ledger, past = PostgresLedger(database, ledger_id), StoredMarket(database, setup.source)
        instruments, cycles = (await ledger.read()).instruments, CycleStore(database, ledger_id)
        keyed, account = self._accounts.get(settings.name), None
        if stored.kind == "live":
            account = keyed.venue if keyed else cast(Venue, _VenueWithoutKey())
        council, calls = CouncilStore(database, ledger_id), PostgresCallLog(database, ledger_id)
        caller = make_model_caller(settings, self._models, calls, recorded=bool(setup.recording))
        bank = make_lesson_bank(settings, PostgresLessonStore(database, ledger_id), ledger_id, key)
        agents = DeskAgents(settings, setup.lineup)
        kind = OpenReplay if setup.recording else OpenDesk
        desk = kind(stored, market, past, ledger, cycles, instruments, key, account, council, caller, bank, agents)
        replaced, self._open[ledger_id] = self._open.get(ledger_id), desk
        if replaced and replaced.settings.exchange == settings.exchange:
            desk.streams = replaced.streams
        elif settings.exchange.streams and not setup.recording:
            desk.streams = self._stream_watch(settings.exchange, ledger, keyed if account else None)
        if replaced:
            await replaced.close()
            if replaced.streams and replaced.streams is not desk.streams:
                await replaced.streams.close()
        return desk

    def _stream_watch(
        self, settings: ExchangeSettings, ledger: PostgresLedger, account: LiveAccount | None
    ) -> StreamWatch | None:
        """Return a desk's view of the streams, none of which connects before the guard or a saga waits for it."""
        from steadyhand.venues.price_stream import PriceStreams
        from steadyhand.venues.stream_facts import STREAMS

        if settings.id not in STREAMS:
            return None
        if (endpoint := settings.endpoint) not in self._price_streams:
            self._price_streams[endpoint] = PriceStreams(endpoint, self.exchange(endpoint))
        if account:
            return StreamWatch(ledger, self._price_streams[endpoint], account.orders)
        return StreamWatch(ledger, self._price_streams[endpoint], None, self._paper_wakes[endpoint])

    def exchange(self, settings: ExchangeSettings) -> "ExchangeMarket":
        """Return the exchange's market. Desks on one exchange share it, and so its rate limit."""
        from steadyhand.market.exchange import ExchangeMarket  # ccxt takes a second to import; a replay needs none.

        if (settings := settings.endpoint) not in self._exchanges:
            self._exchanges[settings] = ExchangeMarket(settings)
        return self._exchanges[settings]

    async def close(self) -> None:
        await asyncio.gather(*(desk.close() for desk in self._open.values()))
        await asyncio.gather(*(desk.streams.close() for desk in self._open.values() if desk.streams))
        await asyncio.gather(*(streams.close() for streams in self._price_streams.values()))
        await self._models.close()
        for market in self._exchanges.values():
            await market.close()
