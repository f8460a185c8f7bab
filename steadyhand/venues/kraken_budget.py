"""A model of Kraken's rate limits on one key, shared by its workers, and who may use them first.

Kraken tells neither an account's tier nor the state of its counters, so the model is that of the strictest tier.
Reads that protect a position may fill the call counter. Entries and routine reads leave room for them.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar
from uuid import uuid4

from pydantic import BaseModel

from steadyhand.clock import wall_time
from steadyhand.errors import Refused
from steadyhand.venues.key_lock import KeyLock

T = TypeVar("T")

HISTORY_COST = 4
"""Kraken's API reference says 2, and its support pages say 4."""
_COSTS = {"AddOrder": 0, "CancelOrder": 0, "ClosedOrders": HISTORY_COST, "QueryTrades": HISTORY_COST}
_CALL_LIMIT = 14
"""Kraken's is 15, but its counter falls in steps, and a request takes time to arrive."""
_CALLS_PER_SECOND = 0.33
_ENTRY_CEILING = 7
_ENTRIES_AT_ONCE = 4
_ROUTINE_FLOOR, _ROUTINE_RISE_PER_SECOND, _ROUTINE_CEILING = 4, 0.25, 12
_PAIR_LIMIT = 56
"""The matching engine's is 60 for each pair. The rest is kept for stops and exits, which never wait."""
_CANCEL_COST = 8
"""It is this much for the youngest orders, and less for older ones."""
_SENDS_KEPT = timedelta(minutes=1)


def cost_of(path: str) -> int:
    return _COSTS.get(path, 1)


class _Usage(BaseModel):
    written: float = 0
    empty_at: dict[str, float] = {}
    """Each counter will have fallen to zero at this time."""
    granted: dict[str, float] = {}
    """Each kind of routine read last had its turn at this time."""
    entering: str = ""
    """This worker sent the last entry."""
    sends: dict[str, datetime] = {}
    """The requests of the latest orders, by client id, expire at these times."""


@dataclass(frozen=True, slots=True)
class _Counter:
    """One counter of a record, at one moment."""

    usage: _Usage
    name: str
    per_second: float
    now: float

    @property
    def level(self) -> float:
        return max(0, self.usage.empty_at.get(self.name, 0) - self.now) * self.per_second

    def seconds_until(self, level: float) -> float:
        return max(0, self.level - level) / self.per_second

    def add(self, points: float) -> None:
        self.raise_to(self.level + points)

    def raise_to(self, level: float) -> None:
        self.usage.empty_at[self.name] = self.now + max(level, self.level) / self.per_second


class _Counters:
    def __init__(self, usage: _Usage, now: float, speed: float) -> None:
        self.usage, self.now, self._speed = usage, now, speed
        self.sent = _Counter(usage, "sent", _CALLS_PER_SECOND * speed, now)
        """This models Kraken's call counter."""
        self.reserved = _Counter(usage, "reserved", _CALLS_PER_SECOND * speed, now)
        """This also counts the calls that wait for their turn."""
        self.entries = _Counter(usage, "entries", speed, now)
        """This counts the entries of the last seconds, whose lookups are still to come."""

    def pair(self, symbol: str) -> _Counter:
        return _Counter(self.usage, symbol, self._speed, self.now)


class CallBudget:
    speed = 1.0
    """How many times faster than at Kraken the counters fall. Only tests change it."""

    def __init__(self, lock: KeyLock) -> None:
        self._lock, self._worker = lock, uuid4().hex
        self._editing, self._admitting = asyncio.Lock(), asyncio.Lock()

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds / self.speed)

    async def reserve(self, cost: int) -> None:
        """Wait for a call's turn. Turns go by arrival, so cheap calls cannot keep a dear one waiting for good."""

        def join(counters: _Counters) -> float:
            counters.reserved.add(cost)
            return counters.reserved.seconds_until(_CALL_LIMIT)

        await asyncio.sleep(await self._edit(join))

    async def spend(self, cost: int) -> float:
        """Count a call that leaves now, or return the seconds until it may. A call can be late for its turn."""

        def count(counters: _Counters) -> float:
            if not (seconds := counters.sent.seconds_until(_CALL_LIMIT - cost)):
                counters.sent.add(cost)
                counters.reserved.raise_to(counters.sent.level)
            return seconds

        return await self._edit(count)

    async def note_answered(self, cost: int, seconds: float) -> None:
        """Count a slow call again, since it may have reached Kraken only after the model let its points fall."""
        if cost and seconds * self.speed > 1:
            await self._note(lambda counters: counters.sent.raise_to(cost))

    async def note_exceeded(self) -> None:
        """Fill the counter: Kraken says that it is full, so something else has used the key."""

        def fill(counters: _Counters) -> None:
            counters.sent.raise_to(_CALL_LIMIT + 1)
            counters.reserved.raise_to(_CALL_LIMIT + 1)

        await self._note(fill)

    async def grant_routine(self, kind: str, cost: int) -> bool:
        """Tell whether a routine read may be made. The longer it has waited, the fuller it may leave the counter."""

        def grant(counters: _Counters) -> bool:
            granted = counters.usage.granted
            waited = (counters.now - granted.get(kind, 0)) * self.speed
            ceiling = min(_ROUTINE_FLOOR + waited * _ROUTINE_RISE_PER_SECOND, _ROUTINE_CEILING)
            if room := counters.reserved.level + counters.entries.level + cost <= ceiling:
                granted[kind] = counters.now
            return room

        return await self._edit(grant)

    async def wait_to_search(self) -> None:
        """Wait until a page of history leaves room for lookups. That comes sooner than room for an entry."""
        await self._wait(lambda counters: counters.reserved.seconds_until(_ROUTINE_CEILING - HISTORY_COST))

    async def wait_to_enter(self) -> None:
        """Wait for an entry's turn. Entries go in groups from one worker, so that one call can read their fills."""

        def admit(counters: _Counters) -> float:
            beside = _ENTRIES_AT_ONCE - 1 if counters.usage.entering == self._worker else 0
            seconds = max(counters.reserved.seconds_until(_ENTRY_CEILING), counters.entries.seconds_until(beside))
            if not seconds:
                counters.entries.add(1)
                counters.usage.entering = self._worker
            return seconds

        async with self._admitting:
            await self._wait(admit)

    async def wait_to_cancel(self, symbol: str, *, stop: bool) -> None:
        """Wait until a cancel has room and, for a stop, so has the read that must come before its replacement."""
        await self._wait(
            lambda counters: max(
                counters.pair(symbol).seconds_until(_PAIR_LIMIT - _CANCEL_COST),
                counters.reserved.seconds_until(_CALL_LIMIT - 1) if stop else 0,
            )
        )

    async def note_cancel(self, symbol: str) -> None:
        await self._note(lambda counters: counters.pair(symbol).add(_CANCEL_COST))

    async def note_send(self, symbol: str, client_id: str, not_after: datetime, *, entry: bool) -> float:
        """Count an order, or return the seconds until the pair has room for an entry and for replacing its stop."""

        def count(counters: _Counters) -> float:
            pair = counters.pair(symbol)
            if entry and (seconds := pair.seconds_until(_PAIR_LIMIT - _CANCEL_COST - 1)):
                return seconds
            pair.add(1)
            kept = {key: time for key, time in counters.usage.sends.items() if wall_time() - time < _SENDS_KEPT}
            counters.usage.sends = kept | {client_id: not_after}
            return 0

        return await self._edit(count)

    async def note_refused(self, client_id: str) -> None:
        await self._note(lambda counters: counters.usage.sends.pop(client_id, None))

    async def not_after(self, client_id: str) -> datetime | None:
        """Return when the request for this order expires, if any worker has just sent one."""
        return await self._edit(lambda counters: counters.usage.sends.get(client_id))

    async def _note(self, change: Callable[[_Counters], object]) -> None:
        """Record a change if possible. Losing Postgres afterwards must not hide what Kraken answered."""
        with suppress(Refused):
            await self._edit(change)

    async def _wait(self, seconds_left: Callable[[_Counters], float]) -> None:
        while seconds := await self._edit(seconds_left):
            await asyncio.sleep(seconds)

    async def _edit(self, change: Callable[[_Counters], T]) -> T:
        async with self._editing:
            while True:
                document, now = await self._lock.read_usage()
                before = _Usage.model_validate_json(document or "{}")
                usage = before.model_copy(deep=True)
                if (step := usage.written - now) > 0:
                    # The clock was set back, which must not look like a fuller counter.
                    usage.empty_at = {name: time - step for name, time in usage.empty_at.items()}
                    usage.granted = {kind: time - step for kind, time in usage.granted.items()}
                result = change(_Counters(usage, now, self.speed))
                if usage == before:
                    return result
                usage.written = now
                usage.empty_at = {name: time for name, time in usage.empty_at.items() if time > now}
                if await self._lock.swap_usage(document, usage.model_dump_json()):
                    return result
