"""Activities that fail, stall or are held at a chosen point, in an otherwise real worker."""

import asyncio
import sys
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from unittest import mock

from temporalio import activity, workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.worker import (
    ActivityInboundInterceptor,
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowOutboundInterceptor,
)

from activities.heartbeat import heartbeating
from activities.messages import AGENT_TIMEOUT, AgentCall, StepCall
from steadyhand.store.database import open_database
from steadyhand.venues.paper.venue import PaperVenue
from workers.connection import connect
from workers.worker import serving


class Around(Interceptor):
    """`around` gets the activity's name (`entry.submit` for a step of a saga), its argument, and the activity."""

    def intercept_activity(self, next):
        around = self.around

        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                (call,) = input.args
                call = call[0] if isinstance(call, list) else call
                name = (
                    f"{call.proposal.role}.{call.step}" if isinstance(call, StepCall) else activity.info().activity_type
                )
                return await around(name, call, lambda: next.execute_activity(input))

        return Inbound(next)


class Failing(Around):
    """By activity: `error`, `timeout`, `hang`, or the seconds by which it is late. Change `how` to mend them."""

    def __init__(self, **how):
        self.how, self.hung = how, set()

    async def around(self, name, call, run):
        match self.how.get(name):
            case "error":
                raise ApplicationError("it is broken", non_retryable=True)
            case "timeout":
                raise ApplicationError("no answer", type=AGENT_TIMEOUT, non_retryable=True)
            case "hang":
                self.hung.add(name)
                with heartbeating():
                    while self.how.get(name) == "hang":
                        await asyncio.sleep(0.1)
            case float(seconds):
                await asyncio.sleep(seconds)
        return await run()


class LateCycles(Interceptor):
    """A desk's cycle is named as running, and starts only once the desk has had a signal."""

    def workflow_interceptor_class(self, input):
        class Inbound(WorkflowInboundInterceptor):
            signalled = False

            def init(self, outbound):
                inbound = self

                class Outbound(WorkflowOutboundInterceptor):
                    async def start_child_workflow(self, input):
                        await workflow.wait_condition(lambda: inbound.signalled)
                        return await super().start_child_workflow(input)

                super().init(Outbound(outbound))

            async def handle_signal(self, input):
                self.signalled = True
                await super().handle_signal(input)

        return Inbound


class Holding(Around):
    """Holds each desk at the point that a file of its name in `folder` gives, until that file is gone.

    A point is `before NAME`, `after NAME` (done, and Temporal not yet told), or `sent KIND`: the venue has the order,
    and the ledger has not heard. Arriving there makes the file `<desk>.held`.
    """

    _desk = ContextVar("desk")

    def __init__(self, folder):
        self.folder = Path(folder)

    async def around(self, name, call, run):
        if isinstance(call, RawValue):
            call = activity.payload_converter().from_payload(call.payload, AgentCall)
        self._desk.set(getattr(call, "desk", call).name)
        await self._reach(f"before {name}")
        result = await run()
        await self._reach(f"after {name}")
        return result

    @contextmanager
    def at_the_venue_too(self):
        submit = PaperVenue.submit

        async def submit_and_hold(venue, order, not_after):
            report = await submit(venue, order, not_after)
            await self._reach(f"sent {order.kind}")
            return report

        with mock.patch.object(PaperVenue, "submit", submit_and_hold):
            yield self

    async def _reach(self, point):
        wanted = self.folder / self._desk.get()
        if wanted.exists() and wanted.read_text() == point:
            wanted.with_suffix(".held").touch()
            with heartbeating():
                while wanted.exists():
                    await asyncio.sleep(0.1)


async def _serve(folder, address, url, queue):
    queues = {queue: "desk", f"{queue}-account-paper": "account", f"{queue}-llm": "llm"}
    with Holding(folder).at_the_venue_too() as holding:
        async with open_database(url) as database, serving(await connect(address), database, queues, [holding]):
            await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
