"""The Desk workflow of one account. It runs the guard, a cycle for each bar, and the operator's commands."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import NoReturn

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

from activities.messages import (
    DeskRef,
    ForgetCall,
    LoadedDesk,
    ManualCall,
    Message,
    ReconfigureCall,
    SwitchCall,
    TransferCall,
)
from activities.refusal import REFUSED, refusal
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.execution.transfer_request import TransferRequest, TransferResult
from steadyhand.model.intent import Proposal
from steadyhand.model.journal import Event
from steadyhand.portfolio.snapshot import Snapshot
from steadyhand.risk.controls import Switch
from steadyhand.risk.entry_status import EntryStatus, replay_ended
from steadyhand.risk.health import Health
from steadyhand.settings.desk import Settings
from workflows import policies
from workflows.breakers import Breakers
from workflows.desk_loop import DeskLoop, loop_for
from workflows.guard_watch import GuardWatcher
from workflows.labels import order_id, reason, root_cause
from workflows.resets import ResetDetector
from workflows.status import Status, latest_entries, latest_snapshot, status_of
from workflows.timing import BAR_DELAY, timing_of

MOST_EVENTS = 500
"""A history stays this short so that a busy worker which takes the desk over replays it within one task's timeout."""
_CYCLE_AFTER_RESET_SECONDS = 3
"""A running cycle gets this long to end after a reset. The next run takes up one that has not."""
_LEFT_TO_THE_WATCHDOG = workflow.HandlerUnfinishedPolicy.ABANDON
"""A signal that a cancel cuts short is carried out by the watchdog, which reads it from the history."""


class DeskStart(Message):
    desk: DeskRef
    most_events: int = MOST_EVENTS
    """The workflow continues as new when its history has this many events."""
    loaded: LoadedDesk | None = None
    """The previous run passes on what it had loaded, so that this one answers queries from its first moment."""
    health: Health = Health()
    events: list[Event] = []


class OrderRequest(ManualOrder):
    valid_until: datetime | None = None
    """The order is refused after this time, so that one asked for while no worker was up is not sent much later."""


class ResetRequest(Message):
    agent: str | None = None
    halt_id: str | None = None
    """The reset is refused unless the halt with this id is the present one."""


@workflow.defn(name="Desk")
class DeskWorkflow:
    @workflow.init
    def __init__(self, given: RawValue = policies.NO_INPUT) -> None:
        self._start = start = policies.read_input(given, DeskStart)
        self._resets = ResetDetector()
        self._breakers = Breakers(start.health, list(start.events))
        self._loop = loop_for(start.desk, start.loaded, self._breakers) if start.loaded else None
        self._pending_commands: list[Switch] = []
        """The operator's commands that have arrived and are not in Postgres yet."""
        self._signal_counts: Counter[Switch] = Counter()
        self._command_lock = asyncio.Lock()
        self._signals_go_first = workflow.patched("signals-before-updates")
        self._guard_now = False
        self._watcher: GuardWatcher | None = None

    @workflow.run
    async def run(self, given: RawValue = policies.NO_INPUT) -> Status:
        """Run the work as a task of its own, because after a reset it may wait for a cycle that ended long ago."""
        work = asyncio.create_task(self._work())
        reset = asyncio.create_task(workflow.wait_condition(self._resets.was_reset))
        while not (work.done() or reset.done()):
            try:
                await workflow.wait([work, reset], return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:
                work.cancel()
        if not work.done():
            await self._restart_after_reset()
        return work.result()

    async def _work(self) -> Status:
        if self._loop is None:
            self._loop = loop_for(self._start.desk, await self._load(), self._breakers)
        loop = self._loop
        if end := loop.plan.replay_end:
            await self._replay(loop, end)
        else:
            await self._trade(loop)
        await workflow.wait_condition(workflow.all_handlers_finished)
        return self._status(loop, loop.snapshot, replay_ended(loop.ref.name))

    async def _load(self) -> LoadedDesk:
        """Load the desk from Postgres. A desk that has been running waits however long Postgres is away."""
        while True:
            try:
                return await policies.start("load_desk", self._start.desk, self._start.desk, LoadedDesk)
            except ActivityError as error:
                if _is_refusal(error) or _is_cancelled() or not workflow.info().continued_run_id:
                    raise

    async def _trade(self, loop: DeskLoop) -> None:
        guarding = asyncio.create_task(self._guard(loop))
        while True:
            if self._cycle_is_due(loop):
                await loop.guard_and_check_health()
                if self._pending_commands and workflow.patched("commands-before-cycle"):
                    await workflow.wait_condition(lambda: not self._pending_commands)
                await self._stop_if_interrupted()
                if self._cycle_is_due(loop):
                    await loop.run_cycle(loop.last_close())
            await self._stop_if_interrupted()
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._history_is_long() or guarding.done() or self._cycle_is_due(loop),
                    timeout=loop.next_close() + BAR_DELAY - workflow.now(),
                    timeout_summary="until the next bar closes",
                )
            await self._stop_if_interrupted()
            if guarding.done():
                guarding.result()
            if self._history_is_long():
                await self._continue_as_new(loop)

    async def _stop_if_interrupted(self) -> None:
        """Stop after a cancel or a reset. A cancel can look like a failed activity, which the desk would outlive."""
        if _is_cancelled() and workflow.patched("leave-when-cancelled"):
            raise asyncio.CancelledError
        if self._resets.was_reset():
            await workflow.wait_condition(lambda: False)  # The run is about to continue as new.

    async def _restart_after_reset(self) -> NoReturn:
        """Continue as new, loading the desk from Postgres, since all that this run knows is out of date."""
        message = (
            "the desk's workflow was reset in Temporal. It goes on from its ledger, and repeats no command or order"
        )
        alert = Event(workflow.now(), "workflow_reset", message, alert=True)
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: not (self._loop and self._loop.running_cycle), timeout=_CYCLE_AFTER_RESET_SECONDS
            )
        await workflow.wait_condition(workflow.all_handlers_finished)
        events = [*self._breakers.events[-100:], alert]
        workflow.continue_as_new(DeskStart(desk=self._start.desk, most_events=self._start.most_events, events=events))

    async def _guard(self, loop: DeskLoop) -> None:
        """Run the guard for ever. If a cycle is due at the start, the round before that cycle is the first."""
        if not self._cycle_is_due(loop):
            await loop.guard_and_check_health()
        # An older run has a timer and an activity for each round. Temporal's SDK keeps a patch's first answer for the
        # whole run, so each round asks under a new name, and the run turns quiet where its history ends.
        rounds = count()
        while not workflow.patched(f"quiet-guard-{next(rounds)}"):
            await self._round_on_request(loop, timeout=loop.plan.guard_seconds)
        self._watcher = GuardWatcher(loop)
        await asyncio.gather(self._watcher.run(), self._rounds_on_request(loop))

    async def _rounds_on_request(self, loop: DeskLoop) -> None:
        while True:
            await self._round_on_request(loop)

    async def _round_on_request(self, loop: DeskLoop, timeout: float | None = None) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._guard_now, timeout=timeout)
        self._guard_now = False
        await loop.guard_and_check_health()

    async def _replay(self, loop: DeskLoop, end: datetime) -> None:
        while (now := loop.timing.now()) < end:
            report = await loop.guard_round()
            await self._stop_if_interrupted()
            await loop.run_cycle(now)
            loop.ref = loop.ref.model_copy(update={"market_time": min(report.next_open or end, end)})
            if self._history_is_long():
                await self._continue_as_new(loop)
        await loop.guard_round(closing=True)

    def _cycle_is_due(self, loop: DeskLoop) -> bool:
        """Tell whether the latest bar needs a cycle. Earlier bars that downtime has skipped get none."""
        last = loop.last_cycle
        return self._breakers.health.level < 3 and (last is None or last.time < loop.last_close())

    def _history_is_long(self) -> bool:
        info = workflow.info()
        return info.get_current_history_length() >= self._start.most_events or info.is_continue_as_new_suggested()

    async def _continue_as_new(self, loop: DeskLoop) -> None:
        """Hand the desk's state to a new run, whose first round of the guard makes up for one that this cuts short."""
        if self._watcher:
            # An update can take a minute, and the rounds go on meanwhile.
            await workflow.wait_condition(workflow.all_handlers_finished)
            await self._watcher.stop()
        await workflow.wait_condition(workflow.all_handlers_finished)
        await self._stop_if_interrupted()
        loaded = LoadedDesk(
            plan=loop.plan, snapshot=loop.snapshot, last_cycle=loop.last_cycle, resume_at=loop.ref.market_time
        )
        carried = {"loaded": loaded, "health": self._breakers.health, "events": self._breakers.events[-100:]}
        workflow.continue_as_new(self._start.model_copy(update=carried))

    @workflow.query
    def status(self) -> Status:
        if (loop := self._loop) is None:
            raise ApplicationError("the desk is still loading its ledger")
        snapshot = latest_snapshot(loop.ref, loop.snapshot)
        for switch in self._pending_commands:
            if switch in ("pause", "resume"):
                snapshot = replace(snapshot, paused=switch == "pause")
            elif switch != "reset":
                snapshot = replace(snapshot, halted_by="operator")
        return self._status(loop, snapshot, latest_entries(loop.ref, snapshot, self._breakers.health))

    def _status(self, loop: DeskLoop, snapshot: Snapshot, entries: EntryStatus) -> Status:
        progress = loop.last_cycle, loop.running_cycle, loop.next_close()
        return status_of(loop.ref.name, loop.plan.mode, snapshot, self._breakers.health, entries, *progress)

    @workflow.signal(unfinished_policy=_LEFT_TO_THE_WATCHDOG)
    async def pause(self) -> None:
        await self._apply_command("pause")

    @workflow.signal(unfinished_policy=_LEFT_TO_THE_WATCHDOG)
    async def resume(self) -> None:
        await self._apply_command("resume")

    @workflow.signal(unfinished_policy=_LEFT_TO_THE_WATCHDOG)
    async def halt(self) -> None:
        await self._apply_command("halt")

    @workflow.signal(unfinished_policy=_LEFT_TO_THE_WATCHDOG)
    async def flatten(self) -> None:
        await self._apply_command("flatten")

    @workflow.update
    async def reset(self, request: ResetRequest | None = None) -> None:
        loop = await self._loop_for_update()
        if request is None or request.agent is None:
            await self._apply_command("reset", request.halt_id if request else None)
            return
        agents = loop.plan.agents
        if request.agent not in agents:
            raise refusal(f"{request.agent!r} is not an agent that can be reset; these are: {', '.join(agents)}")
        try:
            call = ForgetCall(desk=loop.ref, agent=request.agent, update_id=_update_id())
            await policies.start("forget", call, loop.ref, type(None))
        except ActivityError as error:
            raise refusal(reason(error)) from None
        self._breakers.drop({request.agent}, loop.plan)

    @workflow.update
    async def order(self, request: OrderRequest) -> str:
        """Review a manual order, start its saga, and return the saga's workflow id."""
        began_after_reset = self._resets.was_reset()
        loop = await self._loop_for_update()
        # A universe has no symbols here, and the activity checks its members.
        if loop.plan.symbols and request.symbol not in loop.plan.symbols:
            raise refusal(f"{request.symbol} is not one of this desk's symbols: {', '.join(loop.plan.symbols)}")
        async with self._command_lock:
            level = self._breakers.health.level
        call = ManualCall(desk=loop.ref, request=request, request_id=_update_id(), update_id=_update_id(), level=level)
        summary = f"{request.action} {request.symbol}"
        try:
            proposal = await policies.start("manual_order", call, loop.ref, Proposal, summary)
        except ActivityError as error:
            raise refusal(reason(error)) from None
        self._refuse_if_late(request)
        if self._resets.was_reset() and not began_after_reset:
            raise refusal("this order was sent before the desk's workflow was reset, and is not carried out again")
        await loop.start_saga(proposal)
        return order_id(proposal.order.client_id)

    @order.validator
    def _validate_order(self, request: OrderRequest) -> None:
        timing_of(self._start.desk).check_request()
        self._refuse_if_late(request)

    @workflow.update
    async def reconfigure(self, settings: Settings) -> list[str]:
        """Store new settings and return the changes, which hold from the next cycle."""
        loop = await self._loop_for_update()
        try:
            call = ReconfigureCall(desk=loop.ref, settings=settings, update_id=_update_id())
            changes = await policies.start("reconfigure", call, loop.ref, list[str])
        except ActivityError as error:
            raise refusal(reason(error)) from None
        await loop.refresh()
        self._guard_now = True
        return changes

    @reconfigure.validator
    def _validate_reconfigure(self, settings: Settings) -> None:
        timing_of(self._start.desk).check_request()

    @workflow.update
    async def transfer(self, request: TransferRequest) -> TransferResult | str:
        """Add to the capital or remove from it. A text in place of the result says why the outcome is not known."""
        loop = await self._loop_for_update()
        call = TransferCall(desk=loop.ref, request=request, update_id=_update_id())
        try:
            result = await policies.start("transfer", call, loop.ref, TransferResult, request.action)
        except ActivityError as error:
            if _is_refusal(error):
                raise refusal(reason(error)) from None
            return f"no worker on the account's queue has confirmed the transfer ({reason(error)})"
        self._guard_now = True
        return result

    @transfer.validator
    def _validate_transfer(self, request: TransferRequest) -> None:
        timing_of(self._start.desk).check_request()

    def _refuse_if_late(self, request: OrderRequest) -> None:
        if request.valid_until and workflow.now().timestamp() > request.valid_until.timestamp():
            raise refusal("the request waited too long for a worker")

    async def _loaded_loop(self) -> DeskLoop:
        await workflow.wait_condition(lambda: self._loop is not None)
        assert self._loop is not None
        return self._loop

    async def _loop_for_update(self) -> DeskLoop:
        """Let a task's signals go first. Temporal's SDK replays them before the updates that a reset had copied."""
        loop = await self._loaded_loop()
        if self._signals_go_first:
            await asyncio.sleep(0)
        return loop

    async def _apply_command(self, switch: Switch, halt_id: str | None = None) -> None:
        """Store an operator's command, in the order of arrival, however long Postgres is away."""
        self._pending_commands.append(switch)
        origin = {"update_id": _update_id()} if switch == "reset" else {"signal_number": self._signal_counts[switch]}
        self._signal_counts[switch] += 1
        stopping = switch in ("halt", "flatten")
        if stopping and self._loop and not self._resets.was_reset():
            self._loop.cancel_cycle()
        async with self._command_lock:
            loop = await self._loaded_loop()
            call = SwitchCall.model_validate({"desk": loop.ref, "switch": switch, "halt_id": halt_id, **origin})
            try:
                loop.update_snapshot(await _store_command(call))
            finally:
                self._pending_commands.pop(0)
        self._guard_now |= stopping


async def _store_command(call: SwitchCall) -> Snapshot:
    while True:
        try:
            return await policies.start("switch", call, call.desk, Snapshot, call.switch)
        except ActivityError as error:
            if call.update_id and _is_refusal(error):
                raise refusal(reason(error)) from None


def _update_id() -> str:
    """Return the running update's id. Unlike an id that workflow code makes up, it survives a reset."""
    update = workflow.current_update_info()
    assert update
    return update.id


def _is_refusal(error: ActivityError) -> bool:
    return getattr(root_cause(error), "type", None) == REFUSED


def _is_cancelled() -> bool:
    return workflow.cancellation_reason() is not None
