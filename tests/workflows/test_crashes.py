"""Each test holds one desk at every point of an entry and of an exit, and then takes something away from them all."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest
from temporalio.service import RPCError

from tests.support.interference import Holding
from tests.support.rig import BTC, Rig, until
from tests.support.services import kill, running_services, up
from tests.support.strategies import AlwaysLong, named
from workers.services.temporal import Temporal

pytestmark = pytest.mark.slow

ENTRY = (
    *("after always_long", "after risk", "after entry.record", "before entry.submit", "sent ioc"),
    *("after entry.submit", "after entry.follow", "sent stop", "after entry.protect"),
)
EXIT = ("after exit.record", "after exit.clear", "sent market", "after exit.submit", "after exit.follow")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "points").mkdir()
    return tmp_path / "points"


@pytest.fixture(scope="module")
def own_home(tmp_path_factory, needs_services):
    home = tmp_path_factory.mktemp("crashing")
    with running_services(home):
        yield home


@asynccontextmanager
async def desks(endpoints, folder):
    """They share their queues. No timer of the guard's comes to their aid."""
    async with AsyncExitStack() as stack:
        rigs = {}
        for point in (*ENTRY, *EXIT):
            (place := folder.parent / point).mkdir()
            rig = rigs[point] = await stack.enter_async_context(Rig(endpoints, place))
            await rig.open(task_queue=rigs[ENTRY[0]].name, strategies=named(AlwaysLong), guard_seconds=3600)
            (folder / rig.name).write_text(point)
        yield rigs


async def run_to_the_points(rigs, folder):
    async def run(point, rig):
        await rig.start_desk()
        if point in EXIT:
            await rig.status(lambda status: status.last_cycle and status.positions)
            await rig.order("close")
        await until((folder / f"{rig.name}.held").exists)

    # Risk uses up an attempt for every 10 s that it is held, so it does not wait there for the others.
    last = "after risk"
    await asyncio.gather(*(run(point, rig) for point, rig in rigs.items() if point != last))
    await run(last, rigs[last])


def release(folder):
    for file in folder.iterdir():
        file.unlink()


async def assert_one_order_each(rigs):
    for point, rig in rigs.items():
        try:
            await rig.ledger(lambda ledger, entering=point in ENTRY: (BTC in ledger.positions) == entering)
            await rig.assert_safe()
            assert len(await rig.sent("buy")) == 1
            assert len(await rig.sent("sell", "market")) == (point in EXIT)
            assert len(await rig.store.bookings()) == 1 + (point in EXIT)
        except (AssertionError, TimeoutError) as error:
            error.add_note(f"the desk that was held {point}: {await rig.store.events()}")
            raise


async def test_a_worker_killed_at_any_step_leaves_one_order_and_a_stop(endpoints, folder):
    async with desks(endpoints, folder) as rigs:
        first = rigs[ENTRY[0]]
        addresses = (endpoints.temporal_address, endpoints.database_url)
        worker = await first.spawn("-m", "tests.support.interference", folder, *addresses, first.name)
        await run_to_the_points(rigs, folder)
        worker.kill()
        await worker.wait()
        await first.start_worker()
        await assert_one_order_each(rigs)
        for rig in rigs.values():
            assert (await rig.status(lambda status: status.last_cycle)).last_cycle.outcome == "ordered"


async def test_temporal_and_postgres_killed_at_any_step_leave_one_order_and_a_stop(own_home, folder):
    async with desks(await up(own_home), folder) as rigs:
        with Holding(folder).at_the_venue_too() as holding:
            await rigs[ENTRY[0]].start_worker([holding])
            await run_to_the_points(rigs, folder)
            await kill(own_home, "postgres")
            release(folder)
            await asyncio.sleep(1)
            await kill(own_home, "temporal")
            await up(own_home)
            await assert_one_order_each(rigs)


async def test_temporal_losing_its_data_at_any_step_leaves_one_order_and_a_stop(own_home, folder):
    async with desks(await up(own_home), folder) as rigs:
        with Holding(folder).at_the_venue_too() as holding:
            await rigs[ENTRY[0]].start_worker([holding])
            await run_to_the_points(rigs, folder)
            await kill(own_home, "temporal")
            Temporal(own_home).database.unlink()
            await up(own_home)
            # The activities that were held are still alive, and race the new desks.
            release(folder)
            for rig in rigs.values():
                await until(lambda rig=rig: restarted(rig))
            await assert_one_order_each(rigs)


async def restarted(rig):
    with suppress(RPCError):
        await rig.start_desk()
        return True
