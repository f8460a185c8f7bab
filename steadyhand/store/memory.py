"""The backtest's stores. Nothing in them ever waits, so nothing needs a lock."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from steadyhand.model.intent import WORKING, Intent
from steadyhand.model.journal import Booking, EquityPoint, Journal, Transfer
from steadyhand.model.orders import Payment
from steadyhand.model.position import Trade
from steadyhand.portfolio.ledger import Ledger
from steadyhand.venues.paper.account import PaperAccount, PaperOrder


@dataclass(slots=True)
class InMemoryLedgerStore:
    ledger: Ledger
    journal: Journal = field(default_factory=Journal)
    _ended: set[str] = field(default_factory=set)
    """The ids of the ended intents that the ledger still holds."""

    async def read(self, including: str | None = None) -> Ledger:
        if self._ended or (including and including not in self.ledger.intents):
            self.edit(including)
        return self.ledger

    async def intents(self, ids: Sequence[str]) -> dict[str, Intent]:
        return {key: self.journal.intents[key] for key in ids if key in self.journal.intents}

    async def last_filled(self) -> Intent | None:
        return next((intent for intent in reversed(self.journal.intents.values()) if intent.state == "filled"), None)

    async def other_live_ledgers(self) -> dict[str, Ledger]:
        return {}

    def edit(self, including: str | None = None) -> Self:
        ledger, ended = self.ledger, self._ended
        if ended and (len(ended) > 1 or including not in ended):
            ledger.intents = {key: intent for key, intent in ledger.intents.items() if intent.state in WORKING}
            ended.clear()
        if including and including not in ledger.intents and including in self.journal.intents:
            ledger.intents[including] = self.journal.intents[including]
            ended.add(including)
        return self

    async def __aenter__(self) -> Ledger:
        return self.ledger

    async def __aexit__(self, *error: object) -> None:
        if self.ledger.journal:
            self.file_entries()

    def file_entries(self) -> None:
        """Moves the ledger's new entries to the journal."""
        journal = self.journal
        for entry in self.ledger.journal:
            if isinstance(entry, Intent):
                journal.intents[entry.order.client_id] = entry
                if entry.state not in WORKING:
                    self._ended.add(entry.order.client_id)
            elif isinstance(entry, EquityPoint):
                journal.equity.append(entry)
            elif isinstance(entry, Booking):
                journal.bookings.append(entry)
            elif isinstance(entry, Trade):
                journal.trades.append(entry)
            elif isinstance(entry, Payment):
                journal.payments.append(entry)
            elif isinstance(entry, Transfer):
                journal.transfers.append(entry)
            else:
                journal.events.append(entry)
        self.ledger.journal.clear()


@dataclass(slots=True)
class InMemoryPaperStore:
    account: PaperAccount
    _ended: dict[str, PaperOrder] = field(default_factory=dict)
    _filed: int = 0

    async def read(self) -> PaperAccount:
        return self.account

    def edit(self) -> Self:
        return self

    async def ended(self, client_id: str) -> PaperOrder | None:
        for placed in self.account.ended[self._filed :]:
            self._ended[placed.order.client_id] = placed
        self._filed = len(self.account.ended)
        return self._ended.get(client_id)

    async def ended_since(self, since: datetime) -> Sequence[PaperOrder]:
        return [placed for placed in self.account.ended if placed.time >= since]

    async def __aenter__(self) -> PaperAccount:
        return self.account

    async def __aexit__(self, *error: object) -> None:
        """Does nothing, since the account was edited in place."""
