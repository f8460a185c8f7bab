"""`DeskClient`, through which the command line and the dashboard query and control a desk."""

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
    WorkflowFailureError,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from activities.commands import COMMAND_ID
from console.connections import as_user_errors, connect_temporal, open_postgres
from steadyhand.clock import wall_time
from steadyhand.errors import Unavailable, UserError
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.model.intent import Intent
from steadyhand.model.timeframe import utc
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.portfolio.universe import universe_status
from steadyhand.risk.commands import Command
from steadyhand.risk.controls import Switch
from steadyhand.settings.desk import Settings
from steadyhand.store.commands import apply_command_once, database_time
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk, desk_named
from steadyhand.store.ledger import PostgresLedger
from workers.connection import RPC_TIMEOUT
from workers.launch import DeskHandle, handle_of
from workflows.desk import DeskWorkflow, OrderRequest, ResetRequest
from workflows.labels import reason
from workflows.status import Status, status_of

_ORDER_VALID_FOR = timedelta(seconds=60)
_WORKER_TIMEOUT = timedelta(seconds=20)
_FLATTEN_SECONDS = 60
_SIGNAL_DELAY_SECONDS = 1
"""How long a signal waits for Postgres, so that the desk usually finds the command stored when it wakes."""
_STORE_SECONDS_IF_SIGNALLED, _STORE_SECONDS_IF_NOT = 4, 20


class RequestRefused(UserError):
    """The desk received a request and rejected it."""


class NotDelivered(UserError):
    """Neither Postgres nor Temporal took a command."""

    def __init__(self, command: Switch, problems: str) -> None:
        super().__init__(f"the {command} was not delivered: {problems}")
        self.problems = problems


@dataclass(frozen=True, slots=True)
class CommandResult:
    """What became of a pause, resume, halt or flatten. It holds if it was stored or signalled."""

    command: Switch
    stored: bool
    signalled: bool
    problems: str
    paused: bool | None = None
    """This and the next fields are the desk's state afterwards, or None if it was not read from Postgres."""
    halted: bool | None = None
    open_symbols: list[str] | None = None


@dataclass(frozen=True, slots=True)
class OrderResult:
    intent: Intent
    detail: str | None
    succeeded: bool
    """Whether an entry got a fill and its saga ended well, or a close left no position."""


@dataclass(frozen=True, slots=True)
class DeskClient:
    """Queries and controls one desk. It prints nothing: each method returns a value or raises UserError."""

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
                handle = await self._handle()
                live = None if desk.finished else await query_status(handle)
            except UserError as error:
                problem = str(error)
            ledger = await PostgresLedger(database, desk.ledger_id).read()
            seen, universe = snapshot(ledger, wall_time()), universe_status(ledger, desk.settings)
            if live:
                health = replace(desk.health, level=live.degradation, breakers=live.breakers)
                progress = live.last_cycle, live.running_cycle, live.next_bar
                return replace(status_of(live.desk, live.mode, seen, health, *progress), universe=universe), None
            last = next((replace(log, results={}) for log in await CycleStore(database, desk.ledger_id).logs(1)), None)
        stored = status_of(self.name, desk.kind, seen, desk.health, last)
        return replace(stored, stale=not desk.finished, universe=universe), problem

    async def pause(self) -> CommandResult:
        return await self._send_and_read("pause")

    async def resume(self) -> CommandResult:
        return await self._send_and_read("resume")

    async def halt(self) -> CommandResult:
        return await self._send_and_read("halt")

    async def flatten(self) -> CommandResult:
        """Halts the desk and, if a worker answers, waits up to a minute for the positions to close."""
        return await self._send_and_read("flatten")

    async def send(self, command: Switch) -> CommandResult:
        """Stores and signals a command under one id, so that it acts once and either service may be down or frozen."""
        command_id = secrets.token_hex(16)
        storing = asyncio.create_task(self._store(command, command_id, monotonic()))
        await asyncio.wait([storing], timeout=_SIGNAL_DELAY_SECONDS)
        if storing.done():
            storing.result()  # If `postgres` raised a refusal of the caller's own, no signal is sent.
        not_signalled = await self._signal(command, command_id)
        await asyncio.wait([storing], timeout=_STORE_SECONDS_IF_NOT if not_signalled else _STORE_SECONDS_IF_SIGNALLED)
        # The cancelled task is not awaited, because asyncpg would wait for a frozen server to confirm the cancel.
        not_stored = "Postgres does not answer" if storing.cancel() else storing.result()
        problems = "; ".join(text.rstrip(".") for text in (not_stored, not_signalled) if text)
        if not_stored and not_signalled:
            raise NotDelivered(command, f"{problems}.")
        return CommandResult(command, not not_stored, not not_signalled, problems and f"{problems}.")

    async def reset(self, agent: str | None = None) -> None:
        """Lifts a halt or a close-only state. With `agent`, it only clears what that agent has learned."""
        async with self._stored_desk(), self._updating() as handle:
            await handle.execute_update(DeskWorkflow.reset, ResetRequest(agent=agent))

    async def reconfigure(self, settings: Settings) -> list[str]:
        """Applies the settings, and returns a line for each key that changed."""
        async with self._stored_desk(), self._updating() as handle:
            return await handle.execute_update(DeskWorkflow.reconfigure, settings)

    async def reconfigure_when_ready(self, settings: Settings) -> None:
        """Applies the settings, however long it takes a worker to come up."""
        async with self._updating(require_worker=False) as handle:
            await handle.execute_update(DeskWorkflow.reconfigure, settings)

    async def start_order(self, order: ManualOrder) -> str:
        """Starts a manual entry or close, through risk, and returns the id of the order's workflow."""
        async with self._stored_desk() as (_, desk):
            if (symbols := desk.settings.symbols) and order.symbol not in symbols:
                raise UserError(f"{order.symbol} is not one of this desk's symbols: {', '.join(symbols)}")
            async with self._updating() as handle:
                request = OrderRequest(**dict(order), valid_until=wall_time() + _ORDER_VALID_FOR)
                return await handle.execute_update(DeskWorkflow.order, request)

    async def wait_for_order(self, workflow_id: str) -> OrderResult:
        client_id = workflow_id.removeprefix("order-")
        with as_user_errors():
            failure = await _wait_for_workflow(await self.temporal(), workflow_id)
        async with self._stored_desk() as (database, desk):
            ledger = await PostgresLedger(database, desk.ledger_id).read(client_id)
        if (intent := ledger.intents.get(client_id)) is None:
            raise RequestRefused(failure or "the order was not recorded")
        closed, entered = intent.order.symbol not in ledger.positions, bool(intent.filled) and not failure
        return OrderResult(intent, failure or intent.note, closed if intent.proposal.reduces else entered)

    async def _send_and_read(self, command: Switch) -> CommandResult:
        if not (sent := await self.send(command)).stored:
            return sent
        async with self._stored_desk() as (database, desk):
            store = PostgresLedger(database, desk.ledger_id)
            if command == "flatten" and sent.signalled and await query_status(await self._handle()):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_FLATTEN_SECONDS):
                        while (await store.read()).positions:
                            await asyncio.sleep(0.2)
            ledger = await store.read()
        risk = ledger.risk
        return replace(sent, paused=risk.paused, halted=bool(risk.halt), open_symbols=list(ledger.positions))

    async def _store(self, switch: Switch, command_id: str, began: float) -> str | None:
        """Applies the command to the ledger, and returns why that failed, if it did."""
        try:
            async with (
                self._stored_desk() as (database, desk),
                PostgresLedger(database, desk.ledger_id).transaction() as (ledger, connection),
            ):
                asked = monotonic()
                now = await database_time(connection)
                earliest, latest = (now - timedelta(seconds=then - began) for then in (monotonic(), asked))
                if desk.kind == "replay":
                    now = utc(ledger.cursors.last_equity_bar * desk.settings.bar_seconds)
                command = Command(f"{switch} {command_id}", switch, earliest, latest)
                await apply_command_once(connection, ledger, switch, command, now)
        except (UserError, Unavailable) as error:
            return str(error)
        return None

    async def _signal(self, command: Switch, command_id: str) -> str | None:
        """Signals the command to the desk's workflow, and returns why that failed, if it did."""
        try:
            await (await self._handle()).signal(command, {COMMAND_ID: command_id}, rpc_timeout=RPC_TIMEOUT)
        except UserError as error:
            return str(error)
        except RPCError as error:
            missing = error.status == RPCStatusCode.NOT_FOUND
            return "the desk's workflow is not running" if missing else f"Temporal failed: {error.message}"
        return None

    async def _handle(self) -> DeskHandle:
        return handle_of(await self.temporal(), self.name)

    @asynccontextmanager
    async def _stored_desk(self) -> AsyncIterator[tuple[Database, StoredDesk]]:
        with as_user_errors():
            async with self.postgres() as database:
                yield database, await desk_named(database, self.name)

    @asynccontextmanager
    async def _updating(self, require_worker: bool = True) -> AsyncIterator[DeskHandle]:
        """Yields the handle for a workflow update, and turns the update's failure into a UserError."""
        handle = await self._handle()
        if require_worker and await query_status(handle, _WORKER_TIMEOUT) is None:
            raise UserError(f"no worker answers for the desk {self.name!r}; start one with `steadyhand run`")
        try:
            with as_user_errors():
                yield handle
        except WorkflowUpdateFailedError as error:
            raise RequestRefused(reason(error.cause)) from None
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            raise UserError("the desk has not confirmed the request, and may still carry it out") from None


async def query_status(handle: DeskHandle, timeout: timedelta = RPC_TIMEOUT) -> Status | None:
    """Returns the workflow's own status, or None if it is not running or no worker answers in time."""
    with suppress(TimeoutError, RPCError, WorkflowQueryRejectedError):
        async with asyncio.timeout(timeout.total_seconds()):
            while True:
                try:
                    return await handle.query(
                        DeskWorkflow.status, reject_condition=QueryRejectCondition.NOT_OPEN, rpc_timeout=timeout
                    )
                except WorkflowQueryFailedError:  # It is still loading its ledger.
                    await asyncio.sleep(0.1)
    return None


async def _wait_for_workflow(client: Client, workflow_id: str) -> str | None:
    """Waits for the workflow to end, through a restart of Temporal, and returns why it failed, if it did."""
    for attempts_left in reversed(range(30)):
        try:
            await client.get_workflow_handle(workflow_id).result()
            break
        except WorkflowFailureError as error:
            return reason(error.cause)
        except RPCError:
            if not attempts_left:
                raise
            await asyncio.sleep(1)
    return None
