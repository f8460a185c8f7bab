"""One desk on real Temporal and Postgres, with a loopback exchange for its prices.

await rig.start(strategies=[])          # a config, a worker in this process, and the desk
await rig.buy()                         # a manual order, waited for
await rig.assert_safe()
"""

import asyncio
import inspect
import json
import secrets
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from activities.desks import Desks
from activities.messages import DeskRef
from activities.operation import Operation
from console.desk_workflow import query_status
from steadyhand.clock import WallClock, wall_time
from steadyhand.config import load_settings
from steadyhand.cycle.roster import assemble
from steadyhand.execution.stop_loss import is_protected
from steadyhand.home import signing_key
from steadyhand.market.synthetic import synthetic_candles
from steadyhand.model.timeframe import DAY, SECONDS, epoch, last_close
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import decode, open_database
from steadyhand.store.ledger import PostgresLedger
from steadyhand.venues.paper.account import PaperOrder
from tests.support.faults import faulty_paper_venues
from tests.support.public_exchange import PublicExchange
from workers.connection import connect
from workers.launch import open_desk, start_desk
from workers.queues import queue_of, queues_of
from workers.worker import serving
from workflows.cycle import CycleStart, CycleWorkflow
from workflows.desk import MOST_EVENTS, DeskWorkflow, OrderRequest

BTC = "BTC/USDT"
PATIENCE = 150


async def until(look, seconds=PATIENCE):
    """The first true value that `look` returns or awaits."""
    async with asyncio.timeout(seconds):
        while True:
            seen = look()
            if seen := await seen if inspect.isawaitable(seen) else seen:
                return seen
            await asyncio.sleep(0.1)


async def clear_of_midnight():
    """A daily desk decides again then, and the day's limits start afresh."""
    if (left := -(epoch(wall_time()) - 2) % DAY) < 60:
        await asyncio.sleep(left)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def overlay(base, keys):
    return base | {k: overlay(base[k], v) if isinstance(base.get(k), dict) else v for k, v in keys.items()}


def candles_until_now(symbol, timeframe, count=400):
    """The same prices whatever the date, with some bars to come."""
    now, bar = datetime(2024, 1, 1, tzinfo=UTC), timedelta(seconds=SECONDS[timeframe])
    candles = synthetic_candles(symbol, timeframe, now - count * bar, now + 20 * bar, 1)
    return replace(candles, time=candles.time + epoch(last_close(wall_time(), timeframe)) - epoch(now))


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


async def finish(*command, cwd=None):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=pipe, stderr=pipe, cwd=cwd)
    out, err = await process.communicate()
    return Finished(process.returncode, out.decode(), err.decode())


class Rig:
    def __init__(self, endpoints, folder):
        self.endpoints, self.folder = endpoints, folder
        self.name = f"test-{secrets.token_hex(4)}"
        self.config = folder / "steadyhand.toml"
        self.handle, self._faults = None, []
        self._stack, self._worker = AsyncExitStack(), AsyncExitStack()

    async def __aenter__(self):
        await clear_of_midnight()
        self.exchange = self._stack.enter_context(PublicExchange())
        self.database = await self._stack.enter_async_context(open_database(self.endpoints.database_url))
        self.client = await connect(self.endpoints.temporal_address)
        self._desks = Desks(self.database, signing_key())
        self._stack.push_async_callback(self._desks.close)
        self._stack.enter_context(faulty_paper_venues(self._faults))
        self.keys = {
            "name": self.name,
            "task_queue": self.name,
            "symbols": [BTC],
            "timeframe": "1d",
            "strategies": [],
            "guard_seconds": 1,
            "exchange": {"base_url": self.exchange.url},
            "risk": {"entry_interval_minutes": 0},
            "health": {"agent_timeout_seconds": 120},
        }
        return self

    async def __aexit__(self, *_):
        if self.handle:
            with suppress(RPCError):
                await self.handle.terminate()
        await self.stop_worker()
        await self._stack.aclose()

    def configure(self, **keys):
        """Writes the config, and gives the exchange synthetic candles for any symbol that it lacks."""
        self.keys = overlay(self.keys, keys)
        self.keys.pop("symbols" if "universe" in keys else "universe" if "symbols" in keys else None, None)
        self.config.write_text("".join(f"{key} = {toml(value)}\n" for key, value in self.keys.items()))
        self.roster = assemble(load_settings(self.config))
        self.settings = settings = self.roster.settings
        for symbol in {symbol.partition(":")[0] for symbol in settings.symbols} - self.exchange.candles.keys():
            self.exchange.candles[symbol] = candles_until_now(symbol, settings.timeframe)
            self.exchange.prices.setdefault(symbol, self.exchange._ticker(symbol)[0])

    async def open(self, **keys):
        """The ledger alone."""
        self.configure(**keys)
        self.desk = await open_desk(self.database, self.roster, self._desks.exchange(self.settings.exchange))
        self.store = PostgresLedger(self.database, self.desk.ledger_id)
        self.cycles = CycleStore(self.database, self.desk.ledger_id)
        reference = DeskRef(ledger_id=self.desk.ledger_id, name=self.name, account_queue="")
        self.venue = (await self._desks.open(reference)).at(WallClock()).venue

    def misbehave(self, *faults):
        """From now on the paper venue has these faults, and no others, for the workers in this process."""
        self._faults[:] = faults

    async def start(self, interceptors=(), most_events=MOST_EVENTS, **keys):
        """Returns once the first cycle has ended."""
        await self.open(**keys)
        await self.start_worker(interceptors)
        await self.start_desk(most_events)
        return await self.status(lambda status: status.last_cycle and not status.running_cycle)

    async def cycle(self, bars_ago=0, level=0):
        """One cycle without a desk's workflow. Returns its record, which replaces an earlier one of that bar."""
        reference = DeskRef(
            ledger_id=self.desk.ledger_id,
            name=self.name,
            account_queue=queue_of("account", self.settings),
            searchable=False,
        )
        plan = (await Operation(self._desks).load_desk(reference)).plan
        time = last_close(wall_time() - timedelta(seconds=bars_ago * plan.bar_seconds), self.settings.timeframe)
        start, name = CycleStart(desk=reference, plan=plan, time=time, level=level), f"cycle-{self.name}-{bars_ago}"
        await self.database.execute("DELETE FROM cycles WHERE id = $1", name)
        with suppress(WorkflowFailureError):
            await self.client.execute_workflow(CycleWorkflow.run, start, id=name, task_queue=self.settings.task_queue)
        return await self.cycles.record(name)

    async def start_desk(self, most_events=MOST_EVENTS):
        self.handle = await start_desk(self.client, self.desk, most_events)

    async def reset_workflow(self, workflow_id, event_id, run_id=None):
        """Does what `temporal workflow reset --event-id` does, and returns the new run."""
        request = ResetWorkflowExecutionRequest(
            namespace=self.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=workflow_id, run_id=run_id),
            workflow_task_finish_event_id=event_id,
            request_id=secrets.token_hex(16),
        )
        reply = await self.client.workflow_service.reset_workflow_execution(request)
        return self.client.get_workflow_handle(workflow_id, run_id=reply.run_id)

    async def start_worker(self, interceptors=()):
        await self._worker.enter_async_context(
            serving(self.client, self.database, queues_of(self.settings), interceptors)
        )

    async def stop_worker(self):
        await self._worker.aclose()

    async def spawn(self, *arguments, env=None):
        """A Python process that ends with the test. Its output goes to `processes.log` in the test's folder."""
        with (self.folder / "processes.log").open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                sys.executable, *map(str, arguments), stdout=log, stderr=log, env=env
            )

        async def end():
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

        self._stack.push_async_callback(end)
        return process

    async def command(self, *arguments):
        return await finish(sys.executable, "-m", "console", *arguments, "--config", self.config)

    async def status(self, wanted=lambda status: True):
        async def look():
            status = await query_status(self.handle)
            return status if status and wanted(status) else None

        return await until(look)

    async def ledger(self, wanted=lambda ledger: True):
        async def look():
            ledger = await self.store.read()
            return ledger if wanted(ledger) else None

        return await until(look)

    async def events(self, kind):
        return [event for _, event in await self.store.events() if event.kind == kind]

    def price(self, symbol=BTC):
        return Decimal(str(self.exchange.prices[symbol]))

    async def order(self, action="buy", symbol=BTC, **terms):
        """Starts a manual order and returns its saga. A buy is for 1,000, with a stop 5% lower."""
        if action == "buy":
            terms = {"notional": 1000, "stop": round(self.price(symbol) * Decimal("0.95"), 4)} | terms
        request = OrderRequest(action=action, symbol=symbol, **terms)
        return self.client.get_workflow_handle(await self.handle.execute_update(DeskWorkflow.order, request))

    async def buy(self, symbol=BTC, **terms):
        return await (await self.order("buy", symbol, **terms)).result()

    async def sent(self, side=None, kind=None):
        """The orders that the paper venue has accepted, by its own account."""
        query = "SELECT body FROM paper_orders WHERE ledger_id = $1 ORDER BY seq"
        ended = [decode(PaperOrder, row[0]) for row in await self.database.fetch(query, self.desk.ledger_id)]
        placed = [*ended, *(await self.venue.store.read()).resting.values()]
        return [p for p in placed if side in (None, p.order.side) and kind in (None, p.order.kind)]

    async def assert_safe(self):
        """Once the orders have ended: each fill booked once, a stop for what is held, the ledger equal to the venue."""

        def settled(ledger):
            stops = [ledger.working(symbol, "stop") for symbol in ledger.positions]
            return stops == list(ledger.intents.values()) and all(
                is_protected(ledger, p) for p in ledger.positions.values()
            )

        ledger, account = await self.ledger(settled), await self.venue.store.read()
        assert {a: n for a, n in ledger.holdings().items() if n} == {a: n for a, n in account.balances.items() if n}
        resting = [(p.order.symbol, p.order.kind, p.order.quantity) for p in account.resting.values()]
        steps = {symbol: ledger.instruments[symbol].step for symbol in ledger.positions}
        assert resting == [(s, "stop", p.quantity // steps[s] * steps[s]) for s, p in ledger.positions.items()]
        filled = [fill.trade_id for placed in await self.sent() for fill in placed.report.fills]
        assert sorted(booking.fill.trade_id for booking in await self.store.bookings()) == sorted(filled)
        return ledger
