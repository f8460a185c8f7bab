"""Desk: the long-lived workflow of one account. It guards, starts a cycle for each bar, and hears the operator."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NoReturn

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

from activities.messages import DeskRef, ForgetCall, Loaded, ManualCall, Message, ReconfigureCall, SwitchCall
from activities.refusal import REFUSED, refusal
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.model.intent import Proposal
from steadyhand.model.journal import Event
from steadyhand.portfolio.snapshot import Snapshot
from steadyhand.risk.controls import Switch
from steadyhand.risk.health import Health
from steadyhand.settings.desk import Settings
from workflows import policies
from workflows.breakers import Breakers
from workflows.desk_loop import DeskLoop
from workflows.labels import order_id, reason, root_cause
from workflows.resets import ResetDetector
from workflows.status import Status, status_of
from workflows.timing import BAR_DELAY

MOST_EVENTS = 500
"""A worker that takes a desk over must replay its history within one task's timeout, on a busy machine too."""
_CYCLE_AFTER_RESET_SECONDS = 3
"""How long a running cycle gets to end after a reset. The next run takes up one that has not."""
_LEFT_TO_THE_WATCHDOG = workflow.HandlerUnfinishedPolicy.ABANDON
"""A signal that a cancel cuts short is carried out by the watchdog, which reads it from the history."""


class DeskStart(Message):
    desk: DeskRef
    most_events: int = MOST_EVENTS
    """The length of history at which it continues as new."""
    loaded: Loaded | None = None
    """The previous run's view, so that this one can answer from its first moment."""
    health: Health = Health()
    events: list[Event] = []


class OrderRequest(ManualOrder):
    valid_until: datetime | None = None
    """Keeps an order that was asked for while no worker was up from being sent when one returns."""


class ResetRequest(Message):
    agent: str | None = None


@workflow.defn(name="Desk")
class DeskWorkflow:
    @workflow.init
    def __init__(self, given: RawValue = policies.NO_INPUT) -> None:
        self._start = start = policies.read_input(given, DeskStart)
        self._resets = ResetDetector()
        self._breakers = Breakers(start.health, list(start.events))
        self._rounds = DeskLoop(start.desk, start.loaded, self._breakers) if start.loaded else None
        self._switches: list[Switch] = []
        """The operator's commands that have arrived and are not in Postgres yet."""
        self._signals: Counter[Switch] = Counter()
        self._switching = asyncio.Lock()
        self._guard_now = False

    @workflow.run
    async def run(self, given: RawValue = policies.NO_INPUT) -> Status:
        """The work is a task of its own, because after a reset it may be waiting for a cycle that ended long ago."""
        work = asyncio.create_task(self._work())
        reset = asyncio.create_task(workflow.wait_condition(self._resets.was_reset))
        while not (work.done() or reset.done()):
            try:
                await workflow.wait([work, reset], return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:
                work.cancel()
        if not work.done():
            await self._start_afresh()
        return work.result()

    async def _work(self) -> Status:
        if self._rounds is None:
            self._rounds = DeskLoop(self._start.desk, await self._load(), self._breakers)
        rounds = self._rounds
        if end := rounds.plan.replay_end:
            await self._replay(rounds, end)
        else:
            await self._trade(rounds)
        await workflow.wait_condition(workflow.all_handlers_finished)
        return self.status()

    async def _load(self) -> Loaded:
        """A desk that has been running waits however long Postgres is away."""
        while True:
            try:
                return await policies.start("load_desk", self._start.desk, self._start.desk, Loaded)
            except ActivityError as error:
                if _is_refusal(error) or _is_cancelled() or not workflow.info().continued_run_id:
                    raise

    async def _trade(self, rounds: DeskLoop) -> None:
        watch = asyncio.create_task(self._keep_guard(rounds))
        while True:
            if self._cycle_is_due(rounds):
                await rounds.guard_live()
                if self._switches and workflow.patched("commands-before-cycle"):
                    await workflow.wait_condition(lambda: not self._switches)
                await self._stop_if_interrupted()
                if self._cycle_is_due(rounds):
                    await rounds.cycle(rounds.last_close())
            await self._stop_if_interrupted()
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._history_is_long() or watch.done() or self._cycle_is_due(rounds),
                    timeout=rounds.next_close() + BAR_DELAY - workflow.now(),
                    timeout_summary="until the next bar closes",
                )
            await self._stop_if_interrupted()
            if watch.done():
                watch.result()
            if self._history_is_long():
                await self._continue_as_new(rounds)

    async def _stop_if_interrupted(self) -> None:
        """A cancel can look like the failure of an activity, which the desk would otherwise outlive."""
        if _is_cancelled() and workflow.patched("leave-when-cancelled"):
            raise asyncio.CancelledError
        if self._resets.was_reset():
            await workflow.wait_condition(lambda: False)  # The run is about to continue as new.

    async def _start_afresh(self) -> NoReturn:
        """After a reset, all that this run knows is out of date. The next one loads the desk from Postgres."""
        message = (
            "the desk's workflow was reset in Temporal. It goes on from its ledger, and repeats no command or order"
        )
        alert = Event(workflow.now(), "workflow_reset", message, alert=True)
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: not (self._rounds and self._rounds.running_cycle), timeout=_CYCLE_AFTER_RESET_SECONDS
            )
        await workflow.wait_condition(workflow.all_handlers_finished)
        events = [*self._breakers.events[-100:], alert]
        workflow.continue_as_new(DeskStart(desk=self._start.desk, most_events=self._start.most_events, events=events))

    async def _keep_guard(self, rounds: DeskLoop) -> None:
        """A desk that starts with a cycle due guards before that cycle."""
        if not self._cycle_is_due(rounds):
            await rounds.guard_live()
        while True:
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._guard_now, timeout=rounds.plan.guard_seconds)
            self._guard_now = False
            await rounds.guard_live()

    async def _replay(self, rounds: DeskLoop, end: datetime) -> None:
        while (now := rounds.ref.market_time) and now < end:
            report = await rounds.guard()
            await self._stop_if_interrupted()
            await rounds.cycle(now)
            rounds.ref = rounds.ref.model_copy(update={"market_time": min(report.next_open or end, end)})
            if self._history_is_long():
                await self._continue_as_new(rounds)
        await rounds.guard(closing=True)

    def _cycle_is_due(self, rounds: DeskLoop) -> bool:
        """After downtime, only the latest bar is decided on."""
        last = rounds.last_cycle
        return self._breakers.health.level < 3 and (last is None or last.time < rounds.last_close())

    def _history_is_long(self) -> bool:
        info = workflow.info()
        return info.get_current_history_length() >= self._start.most_events or info.is_continue_as_new_suggested()

    async def _continue_as_new(self, rounds: DeskLoop) -> None:
        """A round of the guard that this cuts short is made up for by the next run's first."""
        await workflow.wait_condition(workflow.all_handlers_finished)
        await self._stop_if_interrupted()
        loaded = Loaded(
            plan=rounds.plan, snapshot=rounds.snapshot, last_cycle=rounds.last_cycle, resume_at=rounds.ref.market_time
        )
        carried = {"loaded": loaded, "health": self._breakers.health, "events": self._breakers.events[-100:]}
        workflow.continue_as_new(self._start.model_copy(update=carried))

    @workflow.query
    def status(self) -> Status:
        if (rounds := self._rounds) is None:
            raise ApplicationError("the desk is still loading its ledger")
        seen = rounds.snapshot
        for switch in self._switches:
            if switch in ("pause", "resume"):
                seen = replace(seen, paused=switch == "pause")
            elif switch != "reset":
                seen = replace(seen, halted_by="operator")
        health, name = self._breakers.health, rounds.ref.name
        return status_of(
            name, rounds.plan.mode, seen, health, rounds.last_cycle, rounds.running_cycle, rounds.next_close()
        )

    @workflow.signal(unfinished_policy=_LEFT_TO_THE_WATCHDOG)
    async def pause(self) -> None:
        await self._throw("pause")

    @workflow.signal(unfinished_policy=_LEFT_TO_THE_WATCHDOG)
    async def resume(self) -> None:
        await self._throw("resume")

    @workflow.signal(unfinished_policy=_LEFT_TO_THE_WATCHDOG)
    async def halt(self) -> None:
        await self._throw("halt")

    @workflow.signal(unfinished_policy=_LEFT_TO_THE_WATCHDOG)
    async def flatten(self) -> None:
        await self._throw("flatten")

    @workflow.update
    async def reset(self, request: ResetRequest | None = None) -> None:
        rounds = await self._ready()
        if request is None or request.agent is None:
            await self._throw("reset")
            return
        agents = rounds.plan.agents
        if request.agent not in agents:
            raise refusal(f"{request.agent!r} is not an agent that can be reset; these are: {', '.join(agents)}")
        try:
            call = ForgetCall(desk=rounds.ref, agent=request.agent, update_id=_update_id())
            await policies.start("forget", call, rounds.ref, type(None))
        except ActivityError as error:
            raise refusal(reason(error)) from None
        self._breakers.drop({request.agent}, rounds.plan)

    @workflow.update
    async def order(self, request: OrderRequest) -> str:
        """Returns the id of the order's saga."""
        began_after_reset = self._resets.was_reset()
        rounds = await self._ready()
        if request.symbol not in rounds.plan.symbols:
            raise refusal(f"{request.symbol} is not one of this desk's symbols: {', '.join(rounds.plan.symbols)}")
        async with self._switching:
            level = self._breakers.health.level
        call = ManualCall(
            desk=rounds.ref, request=request, request_id=_update_id(), update_id=_update_id(), level=level
        )
        try:
            proposal = await policies.start(
                "manual_order", call, rounds.ref, Proposal, f"{request.action} {request.symbol}"
            )
        except ActivityError as error:
            raise refusal(reason(error)) from None
        self._refuse_if_late(request)
        if self._resets.was_reset() and not began_after_reset:
            raise refusal("this order was sent before the desk's workflow was reset, and is not carried out again")
        await rounds.order(proposal)
        return order_id(proposal.order.client_id)

    @order.validator
    def _validate_order(self, request: OrderRequest) -> None:
        self._refuse_in_a_replay()
        self._refuse_if_late(request)

    @workflow.update
    async def reconfigure(self, settings: Settings) -> list[str]:
        """Returns the changes. They hold from the next cycle."""
        rounds = await self._ready()
        try:
            call = ReconfigureCall(desk=rounds.ref, settings=settings, update_id=_update_id())
            changes = await policies.start("reconfigure", call, rounds.ref, list[str])
        except ActivityError as error:
            raise refusal(reason(error)) from None
        await rounds.refresh()
        self._guard_now = True
        return changes

    @reconfigure.validator
    def _validate_reconfigure(self, settings: Settings) -> None:
        self._refuse_in_a_replay()

    def _refuse_in_a_replay(self) -> None:
        if self._rounds and self._rounds.ref.market_time:
            raise refusal("a replay runs on its own, with the config that it began with")

    def _refuse_if_late(self, request: OrderRequest) -> None:
        if request.valid_until and workflow.now().timestamp() > request.valid_until.timestamp():
            raise refusal("the request waited too long for a worker")

    async def _ready(self) -> DeskLoop:
        await workflow.wait_condition(lambda: self._rounds is not None)
        assert self._rounds is not None
        return self._rounds

    async def _throw(self, switch: Switch) -> None:
        """Commands are stored in the order in which they arrived, however long Postgres is away."""
        self._switches.append(switch)
        origin = {"update_id": _update_id()} if switch == "reset" else {"signal_number": self._signals[switch]}
        self._signals[switch] += 1
        stopping = switch in ("halt", "flatten")
        if stopping and self._rounds and not self._resets.was_reset():
            self._rounds.cancel_cycle()
        async with self._switching:
            rounds = await self._ready()
            call = SwitchCall.model_validate({"desk": rounds.ref, "switch": switch, **origin})
            try:
                rounds.see(await _store(call))
            finally:
                self._switches.pop(0)
        self._guard_now |= stopping


async def _store(call: SwitchCall) -> Snapshot:
    while True:
        try:
            return await policies.start("switch", call, call.desk, Snapshot, call.switch)
        except ActivityError as error:
            if call.update_id and _is_refusal(error):
                raise refusal(reason(error)) from None


def _update_id() -> str:
    """Unlike anything that workflow code could make up, it is the same after a reset of the workflow."""
    update = workflow.current_update_info()
    assert update
    return update.id


def _is_refusal(error: ActivityError) -> bool:
    return getattr(root_cause(error), "type", None) == REFUSED


def _is_cancelled() -> bool:
    return workflow.cancellation_reason() is not None
