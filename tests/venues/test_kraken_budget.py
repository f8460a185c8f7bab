"""Kraken's counters, and who gets the room on them."""

import asyncio
import secrets
from contextlib import suppress

import pytest

from steadyhand.clock import wall_time
from steadyhand.errors import Throttled
from steadyhand.store.database import open_database
from steadyhand.store.key_lock import PostgresKeyLock
from steadyhand.venues.kraken_budget import CallBudget
from tests.exchanges.clients import LocalKeyLock, on, order, send, venue_at

ETH = "ETH/USDT"


class StoppedClock(LocalKeyLock):
    now = 1_000_000

    async def read_usage(self):
        return self.usage, self.now


@pytest.fixture
def lock():
    return StoppedClock()


@pytest.fixture
def budget(lock):
    return CallBudget(lock)


async def goes(waiting):
    """Whether it ends without sleeping. With a record in memory, nothing else makes it yield."""
    task = asyncio.ensure_future(waiting)
    for _ in range(10):
        await asyncio.sleep(0)
    if task.done():
        task.result()
        return True
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    return False


async def test_as_the_counter_fills_entries_wait_first_then_searches_and_lookups_last(budget):
    await budget.reserve(6.9)
    assert await goes(budget.wait_to_enter())
    await budget.reserve(1)
    assert (await goes(budget.wait_to_enter()), await goes(budget.wait_to_search())) == (False, True)
    await budget.reserve(4)
    assert (await goes(budget.wait_to_search()), await budget.grant_routine("account", 1)) == (False, False)
    assert await goes(budget.wait_to_cancel(ETH, stop=True))
    assert await goes(budget.reserve(1.9))
    assert not await goes(budget.wait_to_cancel(ETH, stop=True))
    assert await goes(budget.wait_to_cancel(ETH, stop=False))
    assert not await goes(budget.reserve(1))


async def test_entries_go_four_at_a_time_from_one_worker(budget, lock):
    other = CallBudget(lock)
    assert await goes(budget.wait_to_enter())
    assert not await goes(other.wait_to_enter())
    assert [await goes(budget.wait_to_enter()) for _ in range(4)] == [True] * 3 + [False]
    lock.now += 5
    assert await goes(other.wait_to_enter())


async def test_guards_that_ask_every_second_all_get_turns_and_leave_room_for_entries(lock):
    workers, turns = [CallBudget(lock) for _ in range(3)], []
    for second in range(300):
        lock.now += 1
        for budget in workers:
            for kind in ("open_orders", "account"):
                if await budget.grant_routine(kind, 1):
                    await budget.reserve(1)
                    turns.append(kind)
        if second % 30 == 29:
            assert await goes(workers[0].wait_to_enter())
    assert min(turns.count("open_orders"), turns.count("account")) > 40


async def test_a_routine_read_gets_its_turn_while_entries_queue(budget, lock):
    turns = 0
    for _ in range(300):
        lock.now += 1
        while await goes(budget.wait_to_enter()):
            await budget.reserve(1)
        if await budget.grant_routine("open_orders", 1):
            await budget.reserve(1)
            turns += 1
    assert turns >= 10


async def test_a_clock_that_is_set_back_does_not_fill_the_counter(budget, lock):
    await budget.spend(4)
    lock.now -= 3600
    assert await budget.spend(4) == 0


async def test_a_pairs_counter_keeps_room_for_the_stop_after_a_cancel(budget):
    for _ in range(6):
        await budget.note_cancel(ETH)
    assert await budget.note_send(ETH, "an entry", wall_time(), entry=True) > 0
    assert await budget.note_send(ETH, "a stop", wall_time(), entry=False) == 0
    assert not await goes(budget.wait_to_cancel(ETH, stop=True))
    assert await goes(budget.wait_to_cancel("BTC/USDT", stop=True))


@on("kraken")
async def test_two_workers_on_one_key_never_exceed_the_counter(exchange, endpoints):
    async def work(venue):
        await venue.wait_for_room()
        await send(venue, wanted := order(ETH, "buy", "0.1"))
        await venue.account()
        return len((await venue.lookup(wanted)).fills)

    exchange.speed, exchange.engine.depth = 30, lambda order: [order.left / 2] * 2
    key = secrets.token_hex()
    async with (
        open_database(endpoints.database_url) as database,
        venue_at(exchange, lock=PostgresKeyLock(database, key)) as one,
        venue_at(exchange, lock=PostgresKeyLock(database, key)) as other,
    ):
        turns = await asyncio.gather(*(work(venue) for venue in (one, other) * 4))
    assert turns == [2] * 8
    assert exchange.points > 15 and not exchange.exceeded


@on("kraken")
async def test_a_read_that_finds_the_counter_full_waits_and_an_order_does_not_wait_behind_it(exchange, lock):
    exchange.speed = 100
    async with venue_at(exchange, lock=lock) as venue:
        exchange.inject(exchange.error("call_counter"), "account")
        reading = asyncio.create_task(venue.account())
        while not exchange.seen("account"):
            await asyncio.sleep(0.01)
        await send(venue, order(ETH, "buy", "1"))
        assert len(exchange.seen("account")) == 1
        lock.now += 60
        assert (await reading).balances["ETH"] == 1


@on("kraken")
async def test_a_stop_that_is_moved_without_pause_is_never_refused(exchange):
    exchange.speed = 60
    exchange.engine.deposit("ETH", 1)
    async with venue_at(exchange) as venue:
        for step in range(10):
            await send(venue, stop := order(ETH, "sell", "1", "stop", "1800", 1900 + step))
            await venue.cancel(stop)
    assert len(exchange.engine.orders) == 10 and not exchange.exceeded


@on("kraken")
async def test_the_stand_in_turns_away_a_client_that_keeps_no_budget(exchange):
    exchange.speed = 0.001
    async with venue_at(exchange) as venue:
        venue.budget.speed = 100_000
        with pytest.raises(Throttled, match="EAPI:Rate limit exceeded"):
            for _ in range(16):
                await venue.account()
    assert exchange.exceeded == {"calls": 3}
