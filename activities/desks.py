"""The desks that a worker serves, each opened once."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NoReturn, cast

from temporalio.exceptions import ApplicationError

from activities.messages import DeskRef
from steadyhand.clock import Clock, MarketClock, WallClock
from steadyhand.council.factory import make_lesson_bank, make_model_caller
from steadyhand.council.lessons.bank import LessonBank
from steadyhand.council.llm.caller import ModelCaller
from steadyhand.council.llm.clients import ModelClients
from steadyhand.errors import UserError
from steadyhand.execution.desk import Desk, RecoveryState
from steadyhand.execution.pricing import LivePricing, Pricing, RecordedPricing
from steadyhand.isolation.agents import DeskAgents
from steadyhand.market.market import Market
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.instrument import Instrument
from steadyhand.settings.desk import Settings
from steadyhand.settings.exchange import ExchangeSettings
from steadyhand.store.candles import StoredMarket
from steadyhand.store.council import CouncilStore
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk, desk_of_ledger
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.lessons import PostgresLessonStore
from steadyhand.store.llm_calls import PostgresCallLog
from steadyhand.store.paper import PostgresPaper
from steadyhand.venues.paper.matching import Matcher
from steadyhand.venues.paper.tape import LiveTape
from steadyhand.venues.paper.venue import PaperVenue
from steadyhand.venues.venue import Venue


def clock_of(ref: DeskRef) -> Clock:
    """Return the clock of the activity that was called with this reference."""
    return MarketClock(ref.market_time) if ref.market_time else WallClock()


@dataclass(slots=True)
class OpenDesk:
    stored: StoredDesk
    market: Market
    past: StoredMarket
    ledger: PostgresLedger
    cycles: CycleStore
    instruments: dict[str, Instrument]
    signing_key: bytes
    account: Venue | None
    """A live desk's venue. A paper one is made for each moment."""
    council: CouncilStore
    caller: ModelCaller
    bank: LessonBank
    agents: DeskAgents
    pricing: Pricing
    recovery_state: RecoveryState = field(default_factory=RecoveryState)

    @property
    def settings(self) -> Settings:
        return self.stored.settings

    def at(self, market_time: datetime | None) -> Desk:
        clock, settings = Clock(market_time), self.settings
        recorded = self.market if isinstance(self.market, RecordedMarket) else None
        venue = self.account or PaperVenue(
            PostgresPaper(self.ledger.database, self.stored.ledger_id),
            recorded or LiveTape(self.market),
            Matcher(self.instruments, settings.costs, settings.risk.leverage),
            clock,
        )
        bars_between = recorded.traded if recorded else None
        return Desk(
            settings,
            self.ledger,
            venue,
            self.market,
            clock,
            self.signing_key,
            bars_between,
            recovery_state=self.recovery_state,
        )


class _Keyless:
    """A live venue as a worker without its key sees it."""

    def __getattr__(self, name: str) -> NoReturn:
        raise UserError("this worker was not started with --live and the desk's key, so it sends nothing")


class Desks:
    def __init__(self, database: Database, signing_key: bytes, accounts: Mapping[str, Venue] | None = None) -> None:
        """`accounts` are the live venues whose keys this worker holds, by the desk's name."""
        self.database = database
        self._accounts = accounts or {}
        self._signing_key = signing_key
        self._open: dict[str, OpenDesk] = {}
        self._opening: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._exchanges: dict[ExchangeSettings, Market] = {}
        self._models = ModelClients()

    async def open(self, ref: DeskRef) -> OpenDesk:
        async with self._opening[ref.ledger_id]:
            desk = self._open.get(ref.ledger_id)
            if desk is None or desk.stored.revision < ref.revision:
                desk = await self.reopen(ref.ledger_id)
            return desk

    async def reopen(self, ledger_id: str) -> OpenDesk:
        """With the settings that are stored now."""
        stored = await desk_of_ledger(self.database, ledger_id)
        if (known := self._open.get(ledger_id)) and known.stored.revision == stored.revision:
            return known
        setup, ledger = stored.setup, PostgresLedger(self.database, ledger_id)
        market: Market
        pricing: Pricing
        if setup.recording:
            market = await asyncio.to_thread(setup.recording.load, setup.settings)
            if market.source != setup.source:
                raise ApplicationError("the replay's data has changed since it began", non_retryable=True)
            pricing = RecordedPricing(market, setup.settings)
        else:
            market = self.exchange(setup.settings.exchange)
            pricing = LivePricing(market, setup.settings)
        past, cycles = StoredMarket(self.database, setup.source), CycleStore(self.database, ledger_id)
        instruments = (await ledger.read()).instruments
        account = self._accounts.get(setup.settings.name, cast(Venue, _Keyless())) if stored.kind == "live" else None
        database, settings, key = self.database, setup.settings, self._signing_key
        council = CouncilStore(database, ledger_id)
        caller = make_model_caller(
            settings, self._models, PostgresCallLog(database, ledger_id), recorded=bool(setup.recording)
        )
        bank = make_lesson_bank(settings, PostgresLessonStore(database, ledger_id), ledger_id, key)
        agents = DeskAgents(settings, setup.lineup)
        desk = OpenDesk(
            stored, market, past, ledger, cycles, instruments, key, account, council, caller, bank, agents, pricing
        )
        replaced, self._open[ledger_id] = self._open.get(ledger_id), desk
        if replaced:
            await replaced.agents.close()
        return desk

    def exchange(self, settings: ExchangeSettings) -> Market:
        """Desks on one exchange share a client, and so its rate limit."""
        from steadyhand.market.exchange import ExchangeMarket  # ccxt takes a second to import; a replay needs none.

        if settings not in self._exchanges:
            self._exchanges[settings] = ExchangeMarket(settings)
        return self._exchanges[settings]

    async def close(self) -> None:
        await asyncio.gather(*(desk.agents.close() for desk in self._open.values()))
        await self._models.close()
        for market in self._exchanges.values():
            await market.close()
