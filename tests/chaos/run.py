"""The chaos run. It goes in acts: each trades under some faults, lets the desk come to rest, and audits the exchange.

- calm: no fault, and two symbols trade at once.
- weather: all eight trade. One request in ten is dropped, cut, garbled, answered with a 5xx or rate limited. Reads lag
  by up to 2 s, orders fill in part, and prices jump past stops.
- kill: a worker gets SIGKILL between a request and its reply.
- freeze: a worker gets SIGSTOP for 16 s, in weather.
- restart: Temporal or Postgres gets SIGKILL and is started again, in weather.
- lies, reset and commands: see `scenes.py`.

The exchange enforces its filters and its rate limits at their real scale, which for Kraken is the strictest tier.
The seed fixes the acts and the choices of each symbol's trader. Which request meets which fault depends on timing too.
"""

import asyncio
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import AsyncExitStack, contextmanager, suppress
from decimal import Decimal
from itertools import cycle
from statistics import mean

from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError
from temporalio.service import RPCError

from steadyhand.store.database import DATABASE_ERRORS
from steadyhand.store.desks import find_desk
from steadyhand.venues.live import ADAPTERS
from tests.chaos.causes import Causes
from tests.chaos.crew import Worker
from tests.chaos.report import Report
from tests.chaos.scenes import SCENES
from tests.exchanges.clients import EXCHANGES
from tests.exchanges.lies import Lies
from tests.exchanges.server import AFTER
from tests.live.audit import bare_spells, discrepancies
from tests.live.rig import LiveRig
from tests.support.services import kill, running_services, up
from workflows.desk import DeskWorkflow

COINS = ("BTC", "ETH", "SOL", "XRP", "ADA", "DOT", "LTC", "UNI")
# Each act: its faults, the symbols that trade at once, and the moves that each makes. One with no moves is a scene.
ACTS = (
    ((), 2, 18),
    (("weather",), 8, 6),
    (("lies",), 5, 0),
    (("kill",), 4, 2),
    (("reset",), 3, 0),
    (("weather", "freeze"), 8, 3),
    (("commands",), 3, 0),
    (("kill",), 4, 2),
    (("lies",), 5, 0),
    (("weather", "temporal"), 8, 3),
    (("commands",), 3, 0),
    (("kill",), 4, 2),
    (("lies",), 5, 0),
    (("weather", "postgres"), 8, 3),
    (("weather", "kill"), 8, 3),
)
WEATHER = (*AFTER, "drop_request", "503", "rate_limit")
SPOILED_SHARE = 0.1
FROZEN_SECONDS = 16
"""Past the heartbeat, the ledger's lock, and a request's life with the read lag."""
MOST_ROUNDS = 10
"""An act trades on until its blow has fallen: a desk that is still recovering from the last one refuses orders."""
PATIENCE = 180
QUEUE_PATIENCE = 900
"""For an order, which on Kraken waits behind the others until the call counter has room for it."""
# Nothing but the faults is to keep orders from the exchange.
LIMITS = dict.fromkeys(("daily_loss_pct", "weekly_loss_pct", "close_only_drawdown_pct", "max_drawdown_pct"), 90)


def named_acts(names):
    by_name = {"+".join(act[0]) or "calm": act for act in ACTS}
    return [by_name[name] for name in names.split(",")]


async def chaos(home, orders=1000, seed=1, exchange="binance", without_lookup=False, acts=ACTS, say=lambda line: None):
    """`home` is this process's STEADYHAND_HOME. The acts repeat until there are `orders`, or one fails."""
    async with AsyncExitStack() as stack:
        endpoints = stack.enter_context(running_services(home))
        server = stack.enter_context(EXCHANGES[exchange]())
        # Other tests let the exchange's counters fall faster than the real ones do.
        server.speed = 1
        rig = await stack.enter_async_context(LiveRig(endpoints, home))
        run = Run(rig, server, seed, Report(f"{exchange}, seed {seed}"))
        await run.open(stack, "tests.chaos.without_lookup" if without_lookup else "console")
        began, loads, report = time.monotonic(), [], run.report
        for faults, symbols, moves in cycle(acts) if orders else acts:
            await run.act(faults, symbols, moves)
            loads.append(os.getloadavg()[0])
            say(f"{time.monotonic() - began:5.0f} s {report.orders:5} orders  {' and '.join(faults) or 'calm'}")
            if report.findings or (orders and report.orders >= orders):
                break
        report.seconds, report.load = time.monotonic() - began, mean(loads)
        report.bare = [until - since for _, since, until in bare_spells(server.engine) if until]
        report.faults += run.lies.told
        report.limits_hit = server.limits_hit
        if report.findings:
            for _, event in (await rig.store.events())[-40:]:
                say(f"{event.time:%T} {event.kind}: {event.message}")
            for intent in (await rig.store.journal()).intents.values():
                if intent.id in str(report.findings):
                    say(f"{intent.proposal.time:%T} {intent.id}: {intent.proposal}: {intent.state} {intent.note}")
        return report


class Run:
    def __init__(self, rig, exchange, seed, report):
        self.rig, self.exchange, self.engine, self.report = rig, exchange, exchange.engine, report
        self.random, self.sky = random.Random(seed), random.Random(f"{seed} weather")
        self.traders = {coin: random.Random(f"{seed} {coin}") for coin in COINS}
        self.lies, self.causes = Lies(exchange), Causes(self.engine)
        self.read_lag = ADAPTERS[exchange.id].rules.read_lag.total_seconds()

    async def open(self, stack, module):
        rig, engine = self.rig, self.engine
        engine.list_coins(COINS, 40)
        engine.fee_rate = Decimal("0.001")
        self.prices = {name: market.price for name, market in engine.markets.items()}
        self.past_prices = {name: [price * Decimal("0.9")] for name, price in self.prices.items()}
        self.opening = dict(engine.balances)
        rig.trade_on(
            self.exchange,
            symbols=[self.exchange.symbol(coin) for coin in COINS],
            capital={self.exchange.quote: 80_000},
            guard_seconds=5,
            risk=LIMITS | {"limit_correlation": False, "max_exposure_pct": 100},
            health={"open_seconds": 1, "successes_to_close": 1},
        )
        await rig.open()
        self.workers = [Worker(rig, number, module) for number in (1, 2)]
        for worker in self.workers:
            stack.push_async_callback(worker.end)
        await asyncio.gather(*(worker.start() for worker in self.workers))
        await rig.start_desk()
        await rig.status(lambda status: status.last_cycle and not status.running_cycle)

    async def act(self, faults, symbols, moves):
        await asyncio.gather(*(worker.start() for worker in self.workers if not worker.alive))
        if not moves:
            coins = self.random.sample(COINS, symbols)
            await asyncio.gather(*(self.buy(coin) for coin in coins if coin in self.flat()))
            await self.audit()
            await SCENES[faults[0]](self, coins)
            await self.audit()
            return
        began, stormy = time.time(), "weather" in faults
        with self.weather(stormy):
            blows = [asyncio.create_task(self.blow(fault, symbols)) for fault in faults if fault != "weather"]
            await asyncio.sleep(0)
            for _ in range(MOST_ROUNDS):
                await asyncio.gather(*(self.trade(coin, moves, stormy) for coin in self.random.sample(COINS, symbols)))
                if not blows or self.struck.is_set():
                    break
            self.exchange.after = lambda request: None
            self.exchange.faults.clear()
            for blow in blows:
                self.struck.set()
                await blow
        await self.audit()

        spells = [(since, until) for _, since, until in bare_spells(self.engine) if until and until > began]
        if not faults:
            buys = (trade for trade in self.engine.trades if trade.time >= began and trade.order.side == "buy")
            entered = {trade.time for trade in buys}
            self.report.calm += [until - since for since, until in spells if since in entered]
        elif faults == ("kill",) and self.died:
            self.report.killed += [until - self.died for since, until in spells if since <= self.died + 0.1 < until]
        for worker in self.workers:
            if not worker.alive and not worker.killed:
                ending = f"exit code {worker.process.returncode}: {worker.log.read_text()[-2000:]}"
                self.report.findings["workers that ended unasked"] = ending

    @contextmanager
    def weather(self, stormy):
        def spoil(request):
            if self.sky.random() < SPOILED_SHARE:
                self.report.faults[fault := self.sky.choice(WEATHER)] += 1
                if request.operation == "stop" and fault in ("drop_request", "503"):
                    self.causes.lost_stop(request)
                return fault
            return None

        def depth(order):
            if order.left * order.market.price < 200 or self.sky.random() > 0.3:
                return [order.left]
            self.report.faults["partial fill"] += 1
            return [order.left * self.sky.randint(15, 35) / 100 for _ in range(2)]

        calm = self.exchange.weather, self.engine.depth, 0
        if stormy:
            self.exchange.weather, self.engine.depth, self.engine.lag = spoil, depth, self.random.choice((0.3, 1, 2))
            self.report.faults["act with lagging reads"] += 1
        try:
            yield
        finally:
            self.exchange.weather, self.engine.depth, self.engine.lag = calm

    async def blow(self, fault, symbols):
        """It falls when the exchange has acted on one of the act's first requests, before the reply leaves.

        One kill in four is the slowest kind instead: a stop's request dies with its worker, and has to expire.
        """
        loop, self.struck, self.died, victims = asyncio.get_running_loop(), asyncio.Event(), None, []
        countdown, lock = [self.random.randint(1, symbols)], threading.Lock()
        operations = self.random.choice((("submit",), ("submit", "cancel"), ("submit", "stop", "cancel")))
        unsent = fault == "kill" and self.random.random() < 0.25

        def strike(request):
            with lock:
                countdown[0] -= request.operation in operations
                if countdown[0] or victims:
                    return
                victims.append(next(worker for worker in self.workers if worker.url == request.url))
            if fault in ("kill", "freeze"):
                victims[0].send(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
                self.died = time.time()
            loop.call_soon_threadsafe(self.struck.set)

        def lose(request):
            strike(request)
            self.causes.lost_stop(request)
            return "drop_request"

        if unsent:
            countdown, operations = [1], ("stop",)
            self.exchange.inject(lose, "stop")
        else:
            self.exchange.after = strike
        await self.struck.wait()
        if not victims:
            return
        self.report.faults[f"{fault} restart" if fault in ("temporal", "postgres") else f"worker {fault}"] += 1
        if fault == "freeze":
            await asyncio.sleep(FROZEN_SECONDS)
            victims[0].send(signal.SIGCONT)
        elif fault != "kill":
            await kill(self.rig.folder, fault)
            await asyncio.sleep(1)
            await up(self.rig.folder)

    async def trade(self, coin, moves, stormy):
        """Opens, adds and closes. In a storm the price also jumps: to just past the stop, or far beyond its limit."""
        trader, name = self.traders[coin], f"{coin}USDT"
        market = self.engine.markets[name]
        for _ in range(moves):
            move = trader.choices(("buy", "close", "jump"), (2, 6, 2 * stormy))[0]
            depth, stops = trader.choice((Decimal("0.998"), Decimal("0.97"))), self.engine.stops(name)
            if stops and move == "jump":
                self.report.faults["price jump"] += 1
                with self.causes.to_close(name):
                    self.engine.move(name, stops[0].trigger * depth // market.tick * market.tick)
                self.past_prices[name].append(market.price)
            await (self.close(coin) if stops and move != "buy" else self.buy(coin))

    def flat(self):
        return [coin for coin in COINS if not self.engine.stops(f"{coin}USDT")]

    async def buy(self, coin):
        """After a jump, the price comes back first. The target lies above every price that is true."""
        name = f"{coin}USDT"
        self.engine.move(name, self.prices[name])
        terms = {"notional": self.traders[coin].randint(500, 1500), "target": self.prices[name] * Decimal("1.1")}
        self.causes.buys[name] += 1
        if await self.order("buy", coin, **terms) == "refused":
            self.causes.buys[name] -= 1

    async def close(self, coin):
        spell = self.causes.begin(f"{coin}USDT")
        if await self.order("close", coin) != "unknown":
            spell.until = time.time()

    async def order(self, action, coin, **terms):
        """A request that fails is not repeated: whether it became an order is for the audit to judge."""
        try:
            async with asyncio.timeout(QUEUE_PATIENCE):
                await (await self.rig.order(action, self.exchange.symbol(coin), **terms)).result()
        except (WorkflowFailureError, WorkflowUpdateFailedError, RPCError) as error:
            await asyncio.sleep(1)
            return "refused" if isinstance(error, WorkflowUpdateFailedError) else "unknown"
        return "done"

    async def guarded(self):
        """The time of the guard's last round."""
        with suppress(*DATABASE_ERRORS):
            return (await find_desk(self.rig.database, self.rig.name)).last_guard_round

    async def audit(self):
        rig, deadline = self.rig, time.monotonic() + PATIENCE
        findings = {"the ledger could not be read": True}
        while findings and "doubled orders" not in findings and time.monotonic() < deadline:
            with suppress(*DATABASE_ERRORS):
                ledger = await rig.store.read()
                findings = discrepancies(self.engine, self.opening, rig.settings, ledger, await rig.store.bookings())
                if working := [i.id for i in ledger.intents.values() if (i.order.kind, i.state) != ("stop", "open")]:
                    findings["orders that never ended"] = working
                if bare := [name for name, _, until in bare_spells(self.engine) if until is None]:
                    findings["positions without their stop"] = bare
                if ledger.risk.shortfall_since:
                    findings["shortfalls that never ended"] = list(ledger.risk.shortfall_since)
            await asyncio.sleep(0.5 if findings else 0)
        self.causes.end_all()
        findings |= self.causes.findings()
        if written_off := [trade.symbol for trade in await rig.store.trades() if trade.exit_reason == "owner"]:
            findings["positions written off"] = written_off
        # The account never gains, since nothing is bought below the price that it comes back to.
        if not findings and ledger.risk.book.peak > ledger.capital * Decimal("1.0001"):
            findings["a peak that never was"] = ledger.risk.book.peak
        self.report.findings |= findings
        kinds = Counter(bool(order.trigger) for order in self.engine.orders)
        self.report.orders, self.report.stops, self.report.fills = kinds[False], kinds[True], len(self.engine.trades)
        if not findings and ledger.risk.blocks:
            self.report.faults.update(f"reset after {block.code}" for block in ledger.risk.blocks.values())
            await rig.handle.execute_update(DeskWorkflow.reset)
