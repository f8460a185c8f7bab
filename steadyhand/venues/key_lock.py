"""What the processes on one key share: a lock for private calls, their nonces, and a record of the limits used."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol


class KeyLock(Protocol):
    def __call__(self) -> AbstractAsyncContextManager[int]:
        """Give one caller at a time, across processes, a nonce above every earlier one."""

    async def read_usage(self) -> tuple[str, float]:
        """Return the key's record, which is empty at first, and the time by a clock that all processes share."""

    async def swap_usage(self, old: str, new: str) -> bool:
        """Store the record unless it has changed since it was read. A frozen process can hold nobody up."""
