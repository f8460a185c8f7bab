"""The activities that reach the venue. They run on the account's queue, whose workers alone hold its key."""

from dataclasses import dataclass

from temporalio import activity
from temporalio.exceptions import ApplicationError

from activities.desks import Desks, clock_of
from activities.heartbeat import heartbeating
from activities.messages import GuardCall, GuardReport, StepCall
from steadyhand.clock import wall_time
from steadyhand.execution.executor import perform
from steadyhand.execution.guard import GuardResult, guard
from steadyhand.execution.observation import observe
from steadyhand.execution.saga import OrderProgress
from steadyhand.execution.stop_loss import Unprotectable
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.store.desks import finish_replay


@dataclass(frozen=True)
class Execution:
    desks: Desks

    @activity.defn
    async def executor(self, call: StepCall) -> OrderProgress:
        with heartbeating():
            desk = (await self.desks.open(call.desk)).at(clock_of(call.desk))
            try:
                return await perform(desk, call.step, call.proposal)
            except Unprotectable as error:
                message = f"no stop can be placed: {error}"
                raise ApplicationError(message, type="Unprotectable", non_retryable=True) from None

    @activity.defn
    async def guard(self, call: GuardCall) -> GuardReport:
        with heartbeating():
            opened = await self.desks.open(call.desk)
            desk = opened.at(clock_of(call.desk))
            done = GuardResult([], await observe(desk)) if call.closing else await guard(desk)
        if call.closing:
            await finish_replay(self.desks.database, call.desk.ledger_id)
        else:
            await opened.record_guard_round()
        taken = wall_time()
        return GuardReport(
            snapshot=snapshot(await desk.store.read(), taken),
            unfinished=done.unfinished,
            venue_problem=next((str(p)[:300] for p in done.problems if not p.of_one_symbol), None),
            symbol_problem=next((str(p)[:300] for p in done.problems if p.of_one_symbol), None),
            next_open=opened.next_open(desk.clock.now()),
        )
