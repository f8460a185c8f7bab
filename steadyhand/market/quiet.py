"""The pause that an exchange has asked for. Asking again before it has passed is what turns a rate limit into a ban."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from steadyhand.settings.exchange import ExchangeSettings

_LONGEST_WAIT_SECONDS = 2


@dataclass(slots=True)
class Quiet:
    until: float = 0.0

    def keep(self, seconds: float) -> None:
        self.until = max(self.until, time.monotonic() + seconds)

    async def wait(self) -> float:
        """Sits out a short pause. Of a long one, returns the seconds that are left."""
        left = self.until - time.monotonic()
        if 0 < left <= _LONGEST_WAIT_SECONDS:
            await asyncio.sleep(left)
        return left if left > _LONGEST_WAIT_SECONDS else 0


@cache
def quiet_at(settings: ExchangeSettings) -> Quiet:
    """Limits are counted by IP address, so prices and orders share one."""
    return Quiet()


def pause_asked(status: int, headers: Mapping[str, str]) -> int | None:
    if status not in (418, 429):
        return None
    after = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
    return int(after) if after.isdecimal() else 1
