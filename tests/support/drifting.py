"""Replays in which something is done to the desk on the way, and their drift."""

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from steadyhand.clock import MarketClock
from steadyhand.cycle.roster import assemble
from steadyhand.research.drift.comparison import compare
from steadyhand.research.drift.measure import desk_window, read_records
from steadyhand.research.drift.window import Span
from steadyhand.store.desks import desk_of_ledger
from workers.launch import open_replay, start_desk
from workers.queues import queues_of
from workers.worker import serving


class BeforeCycles(Interceptor):
    """Calls each bar's function after the guard's round and before the cycle, with the desk at that time."""

    def __init__(self, actions):
        self.actions, self.desks = dict(actions), None

    def intercept_activity(self, following):
        outer = self

        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, given):
                call = given.args[0]
                if activity.info().activity_type == "market_data" and (act := outer.actions.pop(call.time, None)):
                    opened = await outer.desks.open(call.desk)
                    await act(opened.at(MarketClock(call.time)))
                    await outer.desks.reopen(call.desk.ledger_id)
                return await self.next.execute_activity(given)

        return Inbound(following)


async def replayed(rig, settings, recording, actions=()):
    roster, interceptor = assemble(settings), BeforeCycles(actions)
    desk = await open_replay(rig.database, roster, recording, recording.load(roster.settings))
    async with serving(rig.client, rig.database, queues_of(desk.settings), [interceptor]) as interceptor.desks:
        await (await start_desk(rig.client, desk)).result()
    assert not interceptor.actions
    return await desk_of_ledger(rig.database, desk.ledger_id)


async def drift_of(rig, desk, start=None, end=None, **costs):
    """In this process, which saves the start of another."""
    window = await desk_window(rig.database, desk, Span(start, end))
    drift = await compare(await read_records(rig.database, desk, window, costs))
    assert sum(drift.parts.values()) == drift.gap == drift.desk_profit - drift.backtest_profit
    return drift


def parts_of(drift):
    return {cause: amount for cause, amount in drift.parts.items() if amount}


def assert_no_drift(drift):
    assert (drift.orders.latest, drift.signals.latest, parts_of(drift), drift.gap) == ([], [], {}, 0)
    assert not [note for note in drift.notes if "failed" in note]
