"""The council that `advise` convenes."""

from datetime import datetime

from steadyhand.council.coordinator import CouncilCoordinator
from steadyhand.council.deliberation import CouncilState, ModelRanking
from steadyhand.council.factory import check_ready, make_lesson_bank, make_model_caller
from steadyhand.council.in_process import InProcessCouncil
from steadyhand.council.lessons.store import MemoryLessonStore
from steadyhand.council.llm.calls import MemoryCallLog
from steadyhand.council.llm.clients import ModelClients
from steadyhand.home import signing_key
from steadyhand.market.history import PriceHistory
from steadyhand.model.timeframe import last_close
from steadyhand.settings.desk import Settings
from steadyhand.store.council import CouncilStore
from steadyhand.store.lessons import PostgresLessonStore
from steadyhand.store.llm_calls import PostgresCallLog


async def advisory_council(
    settings: Settings, past: PriceHistory, desk: CouncilStore | None, now: datetime
) -> InProcessCouncil:
    """With a desk, it has that desk's memory and budget, and reuses the replies that the desk has for this bar."""
    check_ready(settings)
    coordinator, time = CouncilCoordinator.of(settings), last_close(now, settings.timeframe)
    if desk is None:
        caller = make_model_caller(settings, ModelClients(), MemoryCallLog(), recorded=False)
        return InProcessCouncil(
            coordinator, caller, make_lesson_bank(settings, MemoryLessonStore(), "", b""), past, live=True
        )
    caller = make_model_caller(settings, ModelClients(), PostgresCallLog(desk.database, desk.ledger_id), recorded=False)
    bank = make_lesson_bank(settings, PostgresLessonStore(desk.database, desk.ledger_id), desk.ledger_id, signing_key())
    state = await desk.before(time, coordinator.panel.name, CouncilState) or CouncilState()
    ranking = await desk.before(time, "model_selector", ModelRanking) or ModelRanking()
    return InProcessCouncil(coordinator, caller, bank, past, True, state, ranking)
