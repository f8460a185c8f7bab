"""What the executor and the guard need from the place where a ledger is kept."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from steadyhand.model.intent import Intent
from steadyhand.portfolio.ledger import Ledger


class LedgerStore(Protocol):
    """Keeps one desk's ledger. `including` names an intent that should be in the ledger even if it has ended."""

    async def read(self, including: str | None = None) -> Ledger:
        """Return the ledger, which must not be changed and may be out of date after the next await."""

    async def intents(self, ids: Sequence[str]) -> dict[str, Intent]:
        """Return the intents with these ids that were ever recorded."""

    async def last_filled(self) -> Intent | None:
        """Return the latest order that filled completely."""

    async def other_live_ledgers(self) -> dict[str, Ledger]:
        """Return the ledgers of the other live desks at the same exchange, by name, without their intents."""

    def edit(self, including: str | None = None) -> AbstractAsyncContextManager[Ledger]:
        """Lock the ledger among all workers, and store it when the block ends. Await nothing slow in the block."""
