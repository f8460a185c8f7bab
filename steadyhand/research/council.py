"""The council in a backtest, with its calls and its lessons in memory."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial

from steadyhand.council.coordinator import CouncilCoordinator
from steadyhand.council.factory import check_ready, make_lesson_bank, make_model_caller
from steadyhand.council.in_process import InProcessCouncil, retried
from steadyhand.council.lessons.reflection import EntryRationale, reflect
from steadyhand.council.lessons.store import MemoryLessonStore
from steadyhand.council.llm.calls import MemoryCallLog
from steadyhand.council.llm.clients import ModelClients
from steadyhand.execution.desk import Desk
from steadyhand.model.signal import Signal
from steadyhand.research.run import Run
from steadyhand.store.memory import MemoryLedger
from steadyhand.strategies.agent import Reading


class BacktestCouncil:
    def __init__(self, desk: Desk, store: MemoryLedger) -> None:
        settings = desk.settings
        check_ready(settings)
        caller = make_model_caller(settings, ModelClients(), MemoryCallLog(), recorded=True)
        bank = make_lesson_bank(settings, MemoryLessonStore(), store.ledger.id, desk.signing_key)
        self._council = InProcessCouncil(CouncilCoordinator.of(settings), caller, bank, desk.market, live=False)
        self._store, self._reviewed = store, 0
        self._rationales: dict[tuple[str, datetime], EntryRationale] = {}
        self._name, self._order = self._council.coordinator.panel.name, list(settings.mandates)

    async def joined(
        self, others: list[Signal], now: datetime, readings: Mapping[str, Mapping[str, Reading]]
    ) -> list[Signal]:
        """Its signals among the others, in the order of the strategies. The reflections that are due finish first."""
        ledger = self._store.ledger
        if self._council.coordinator.settings.council.lessons:
            await self._reflect(now)
        result = await self._council.decide(now, readings, ledger)
        for kind, message in result.alerts:
            ledger.log_event(now, kind, message, alert=True)
        for symbol, signal in result.signals.items():
            self._rationales[symbol, now] = EntryRationale(signal, readings[symbol].get("regime"))
        return sorted([*others, *result.signals.values()], key=lambda signal: self._order.index(signal.strategy))

    async def close(self, run: Run) -> Run:
        """The run with the council's own agents, their errors and their cost."""
        caller, agents = self._council.caller, self._council.agents
        await caller.clients.close()
        errors = run.errors | {agent: error for agent, error in agents.items() if error}
        at = run.agents.index(self._order[0])
        ran = [*run.agents[:at], *agents, *run.agents[at:]]
        return replace(run, agents=ran, errors=errors, spending=await caller.log.spending())

    async def _reflect(self, now: datetime) -> None:
        council, journal = self._council, self._store.journal
        due, self._reviewed = journal.trades[self._reviewed :], len(journal.trades)
        for trade in due:
            if trade.strategy == self._name:
                rationale = self._rationales.get(
                    (trade.symbol, journal.intents[trade.entry_id].proposal.time), EntryRationale()
                )
                await retried(
                    partial(reflect, trade, rationale, now, council.coordinator.settings, council.caller, council.bank)
                )
