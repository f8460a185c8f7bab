"""`DeskClient`, through which the command line, the dashboard and the Telegram bot query and control a desk."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from time import monotonic
from typing import Self

from temporalio.client import (
    Client,
)
from temporalio.service import RPCError

from console.connections import as_user_errors, connect_temporal, open_postgres
from console.desk_results import (
    CommandResult,
    NotDelivered,
    OrderResult,
    PresentHalt,
    Repeated,
    RequestRefused,
    ResetResult,
    RetireResult,
    StopResult,
    Unconfirmed,
)
from console.desk_workflow import order_outcome, query_status, require_worker, signal, temporal_problem, update_errors
from steadyhand.clock import wall_time
from steadyhand.errors import Refused, Unavailable, UserError
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.execution.saga import OrderProgress
from steadyhand.execution.transfer_request import TransferRequest, TransferResult
from steadyhand.model.timeframe import utc
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.portfolio.universe import universe_status
from steadyhand.risk.commands import Command
from steadyhand.risk.controls import Switch
from steadyhand.risk.obstacles import Obstacle
from steadyhand.settings.desk import Settings
from steadyhand.store.commands import apply_command_once, database_time, halt_id, is_recorded
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk, desk_named
from steadyhand.store.ledger import PostgresLedger
from workers.launch import DeskHandle, handle_of
from workers.retiring import end_workflow, retire_desk
from workflows.desk import DeskWorkflow, OrderRequest, ResetRequest
from workflows.status import Status, status_of

_ORDER_VALID_FOR = timedelta(seconds=60)
_TRANSFER_VALID_FOR = timedelta(seconds=120)
_FLATTEN_SECONDS = 60
_SIGNAL_DELAY_SECONDS = 1
"""How long a signal waits for Postgres, so that the desk usually finds the command stored when it wakes."""
_STORE_SECONDS_IF_SIGNALLED, _STORE_SECONDS_IF_NOT = 4, 20


@dataclass(frozen=True, slots=True)
class DeskClient:
    """Queries and controls one desk. It prints nothing: each method returns a value or raises UserError.

    Requests that are given the same `request_id` act once between them.
    """

    name: str
    postgres: Callable[[], AbstractAsyncContextManager[Database]] = open_postgres
    temporal: Callable[[], Awaitable[Client]] = connect_temporal

    @classmethod
    def connected(cls, name: str, database: Database, client: Client) -> Self:
        """Makes a client that uses these open connections, where the default connects for each request."""

        async def temporal() -> Client:
            return client

        return cls(name, lambda: nullcontext(database), temporal)

    async def status(self) -> tuple[Status, str | None]:
        """Returns the status and any problem in reaching Temporal. Money is read from Postgres, which can be newer."""
        live = problem = None
        async with self._stored_desk() as (database, desk):
            try:
                live = None if desk.has_ended else await query_status(await self._handle())
            except UserError as error:
                problem = str(error)
            ledger = await PostgresLedger(database, desk.ledger_id).read()
            seen, universe = snapshot(ledger, wall_time()), universe_status(ledger, desk.settings)
            if live:
                health = replace(desk.health, level=live.degradation, breakers=live.breakers)
                progress = live.last_cycle, live.running_cycle, live.next_bar
                entries = replace(desk, health=health).entries(ledger, seen.taken)
                status = status_of(live.desk, live.mode, seen, health, entries, *progress)
                return replace(status, universe=universe), None
            last = next((replace(log, results={}) for log in await CycleStore(database, desk.ledger_id).logs(1)), None)
        entries = desk.entries(ledger, seen.taken, worker_answers=False)
        stored = status_of(self.name, desk.kind, seen, desk.health, entries, last)
        return replace(stored, stale=not desk.has_ended, universe=universe), problem

    async def pause(self) -> CommandResult:
        return await self.send("pause")

    async def resume(self) -> CommandResult:
        return await self.send("resume")

    async def halt(self) -> CommandResult:
        return await self.send("halt")

    async def flatten(self) -> CommandResult:
        """Halts the desk and, if a worker answers, waits up to a minute for the positions to close."""
        return await self.wait_until_flat(await self.send("flatten"))

    async def send(self, command: Switch, request_id: str | None = None) -> CommandResult:
        """Stores and signals a command under one id, so that it acts once and either service may be down or frozen."""
        command_id = request_id or secrets.token_hex(16)
        storing = asyncio.create_task(self._store(command, command_id, monotonic()))
        await asyncio.wait([storing], timeout=_SIGNAL_DELAY_SECONDS)
        # If `postgres` raised a refusal of the caller's own, `result` raises it, and no signal is sent.
        if storing.done() and (early := storing.result()).repeated:
            return early
        not_signalled = await self._signal(command, command_id)
        await asyncio.wait([storing], timeout=_STORE_SECONDS_IF_NOT if not_signalled else _STORE_SECONDS_IF_SIGNALLED)
        # The cancelled task is not awaited, because asyncpg would wait for a frozen server to confirm the cancel.
        if storing.cancel():
            result = CommandResult(self.name, command, False, problems="Postgres does not answer")
        else:
            result = storing.result()
        problems = "; ".join(text.rstrip(".") for text in (result.problems, not_signalled) if text)
        if not_signalled and not result.stored:
            raise NotDelivered(self.name, command, f"{problems}.")
        # A command that is found stored by now may have been stored through this very signal.
        return replace(result, signalled=not not_signalled, problems=problems and f"{problems}.", repeated=False)

    async def wait_until_flat(self, sent: CommandResult) -> CommandResult:
        """Follows a flatten for up to a minute, if a worker answers, and returns the last state that could be read."""
        if not (sent.signalled and sent.open_symbols):
            return sent
        with suppress(UserError, TimeoutError):
            sent = replace(sent, worker_answers=await query_status(await self._handle()) is not None)
            async with asyncio.timeout(_FLATTEN_SECONDS), self._stored_desk() as (database, desk):
                while True:
                    sent = _with_state(sent, await PostgresLedger(database, desk.ledger_id).read())
                    if not (sent.open_symbols and sent.halted and sent.worker_answers):
                        break
                    await asyncio.sleep(0.2)
        return sent

    async def present_halt(self) -> PresentHalt | None:
        async with self._stored_desk() as (database, desk):
            ledger = await PostgresLedger(database, desk.ledger_id).read()
            halt, known_as = ledger.risk.halt, await halt_id(database, ledger)
        return PresentHalt(known_as, halt.by, halt.since) if halt and known_as else None

    async def reset(
        self, agent: str | None = None, *, halt_id: str | None = None, request_id: str | None = None
    ) -> ResetResult:
        """Lifts a halt or a close-only state, and with `halt_id` only that halt. With `agent`, it clears its memory."""
        async with self._stored_desk() as (database, desk):
            _refuse_if_retired(desk)
            await _refuse_if_repeated(database, desk, "reset", request_id)
            risk = (await PostgresLedger(database, desk.ledger_id).read()).risk
        async with self._updating() as handle:
            await handle.execute_update(DeskWorkflow.reset, ResetRequest(agent=agent, halt_id=halt_id), id=request_id)
        obstacles: tuple[Obstacle, ...] = ()
        with suppress(UserError):
            async with self._stored_desk() as (database, desk):
                obstacles = _obstacles(desk, await PostgresLedger(database, desk.ledger_id).read())
        return ResetResult(self.name, agent, bool(risk.halt), obstacles)

    async def reconfigure(self, settings: Settings) -> list[str]:
        """Applies the settings, and returns a line for each key that changed."""
        async with self._stored_desk() as (_, desk):
            _refuse_if_retired(desk)
        async with self._updating() as handle:
            return await handle.execute_update(DeskWorkflow.reconfigure, settings)

    async def reconfigure_when_ready(self, settings: Settings) -> None:
        """Applies the settings, however long it takes a worker to come up."""
        with update_errors(self.name):
            await (await self._handle()).execute_update(DeskWorkflow.reconfigure, settings)

    async def transfer(self, request: TransferRequest) -> TransferResult:
        """Adds to the desk's capital or removes from it, through the worker that can read its account."""
        async with self._stored_desk() as (_, desk):
            _refuse_if_retired(desk)
        try:
            async with self._updating() as handle:
                sent = request.model_copy(update={"valid_until": wall_time() + _TRANSFER_VALID_FOR})
                result: TransferResult | str = await handle.execute_update(DeskWorkflow.transfer, sent)
        except Unconfirmed as error:
            result = str(error)
        if isinstance(result, str):
            raise Unconfirmed(f"{result}. Send it again with `--id {request.id}`, and it acts only once")
        return result

    async def retire(self) -> RetireResult:
        """Ends a flat desk for good. It needs no worker, and if Temporal is down, a worker ends the workflow later."""
        async with self._stored_desk() as (database, desk):
            try:
                ledger, repeated = await retire_desk(database, desk)
            except Refused as refusal:
                raise RequestRefused(str(refusal)) from None
            problem = None
            try:
                await end_workflow(await self.temporal(), database, desk)
            except (UserError, RPCError) as error:
                problem = temporal_problem(error) if isinstance(error, RPCError) else str(error).rstrip(".")
        return RetireResult(desk, ledger, repeated, problem)

    async def close(self, symbol: str, *, position_id: str | None = None) -> OrderResult:
        """Closes a position at market and waits for that. With `position_id`, its `entry_id`, it closes no other."""
        order = ManualOrder(action="close", symbol=symbol, position_id=position_id)
        return await self.wait_for_order(await self.start_order(order))

    async def start_order(self, order: ManualOrder, request_id: str | None = None) -> str:
        """Starts a manual entry, close or move of a stop, through risk, and returns the id of its workflow."""
        async with self._stored_desk() as (database, desk):
            _refuse_if_retired(desk)
            if (symbols := desk.settings.symbols) and order.symbol not in symbols:
                raise UserError(f"{order.symbol} is not one of this desk's symbols: {', '.join(symbols)}")
            await _refuse_if_repeated(database, desk, "order", request_id)
        async with self._updating() as handle:
            request = OrderRequest(**dict(order), valid_until=wall_time() + _ORDER_VALID_FOR)
            return await handle.execute_update(DeskWorkflow.order, request, id=request_id)

    async def wait_for_order(self, workflow_id: str) -> OrderResult:
        client_id = workflow_id.removeprefix("order-")
        ended, ledger = await self._end_of_saga(workflow_id)
        failure = ended if isinstance(ended, str) else None
        if (intent := ledger.intents.get(client_id)) is None:
            raise RequestRefused(failure or "the order was not recorded")
        held = ledger.positions.get(intent.order.symbol)
        closed, entered = held is None, bool(intent.filled) and not failure
        return OrderResult(self.name, intent, failure or intent.note, closed if intent.proposal.reduces else entered)

    async def wait_for_stop(self, workflow_id: str, symbol: str) -> StopResult:
        """Waits for the workflow of a `move_stop` order, and reads where the stop is then."""
        ended, ledger = await self._end_of_saga(workflow_id)
        moved, detail = (False, ended) if isinstance(ended, str) else (ended.state == "adjusted", ended.note or None)
        held, order = ledger.positions.get(symbol), ledger.working(symbol, "stop")
        resting = order.order.trigger if order and order.state == "open" else None
        return StopResult(self.name, symbol, moved, detail, held.stop if held else None, resting)

    async def _end_of_saga(self, workflow_id: str) -> tuple[OrderProgress | str, Ledger]:
        """Waits for an order's workflow. Returns its result or why it failed, and the ledger afterwards."""
        try:
            with as_user_errors():
                ended = await order_outcome(await self.temporal(), workflow_id)
            async with self._stored_desk() as (database, desk):
                return ended, await PostgresLedger(database, desk.ledger_id).read(workflow_id.removeprefix("order-"))
        except UserError as error:
            raise Unconfirmed(f"the desk {self.name} took the order, whose result cannot be read: {error}") from None

    async def _store(self, switch: Switch, command_id: str, began: float) -> CommandResult:
        """Applies the command to the ledger, and returns the desk's state afterwards, or why it failed."""
        try:
            async with (
                self._stored_desk() as (database, desk),
                PostgresLedger(database, desk.ledger_id).transaction() as (ledger, connection),
            ):
                _refuse_if_retired(desk)
                asked = monotonic()
                now = await database_time(connection)
                earliest, latest = (now - timedelta(seconds=then - began) for then in (monotonic(), asked))
                if desk.kind == "replay":
                    now = utc(ledger.cursors.last_equity_bar * desk.settings.bar_seconds)
                command = Command(f"{switch} {command_id}", switch, earliest, latest)
                repeated = await is_recorded(connection, ledger.id, command.id)
                await apply_command_once(connection, ledger, switch, command, now)
        except RequestRefused:
            raise
        except (UserError, Unavailable) as error:
            return CommandResult(self.name, switch, False, problems=str(error))
        obstacles = _obstacles(desk, ledger) if switch == "resume" else ()
        return _with_state(CommandResult(self.name, switch, True, repeated=repeated, obstacles=obstacles), ledger)

    async def _signal(self, command: Switch, command_id: str) -> str | None:
        """Signals the command to the desk's workflow, and returns why that failed, if it did."""
        try:
            await signal(await self._handle(), command, command_id)
        except UserError as error:
            return str(error)
        return None

    async def _handle(self) -> DeskHandle:
        return handle_of(await self.temporal(), self.name)

    @asynccontextmanager
    async def _stored_desk(self) -> AsyncIterator[tuple[Database, StoredDesk]]:
        with as_user_errors():
            async with self.postgres() as database:
                yield database, await desk_named(database, self.name)

    @asynccontextmanager
    async def _updating(self) -> AsyncIterator[DeskHandle]:
        """Yields the handle for a workflow update, once a worker has answered."""
        handle = await self._handle()
        await require_worker(handle, self.name)
        with update_errors(self.name):
            yield handle


def _with_state(result: CommandResult, ledger: Ledger) -> CommandResult:
    entries = [i.order.symbol for i in ledger.intents.values() if i.working and i.proposal.role == "entry"]
    paused, halted = ledger.risk.paused, bool(ledger.risk.halt)
    return replace(result, paused=paused, halted=halted, open_symbols=list(ledger.positions), resting_entries=entries)


def _obstacles(desk: StoredDesk, ledger: Ledger) -> tuple[Obstacle, ...]:
    entries = desk.entries(ledger, wall_time())
    return () if entries.may_open else tuple(entries.obstacles)


def _refuse_if_retired(desk: StoredDesk) -> None:
    if desk.retired:
        raise RequestRefused(desk.retirement)


async def _refuse_if_repeated(database: Database, desk: StoredDesk, update: str, request_id: str | None) -> None:
    """Refuses a request that the desk has recorded. Temporal notices a repeated update only within one run."""
    if request_id and await is_recorded(database, desk.ledger_id, f"{update} {request_id}"):
        raise Repeated("the desk has had this same request before, and does not carry it out twice")
