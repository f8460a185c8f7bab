"""What the executor and the guard need from the place where a ledger is kept."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from steadyhand.model.intent import Intent
from steadyhand.portfolio.ledger import Ledger


class LedgerStore(Protocol):
    """`including` names an intent that should be in the ledger even if it has ended."""

    async def read(self, including: str | None = None) -> Ledger:
        """Not to be changed, and not to be trusted past the next await."""

    async def intents(self, ids: Sequence[str]) -> dict[str, Intent]:
        """Those of them that were ever recorded."""

    async def last_filled(self) -> Intent | None:
        """The latest order that filled completely."""

    async def other_live_ledgers(self) -> dict[str, Ledger]:
        """Those of the other live desks at the same exchange, by name, without their intents."""

    def edit(self, including: str | None = None) -> AbstractAsyncContextManager[Ledger]:
        """Exclusive among all workers, and stored with its journal when the block ends. Await nothing slow in it."""
