"""A real model from end to end. It proves the plumbing, and nothing about trading."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from steadyhand.config import build_settings
from steadyhand.market.recording import Recording
from tests.support.council import BAR
from tests.support.llama import llama_server
from tests.support.parity import assert_equal_runs, both_runs
from tests.support.shared import shared_data

START = datetime(2021, 5, 18, tzinfo=UTC)


@pytest.mark.local_model
@pytest.mark.timeout(7200)
async def test_llama_cpp_answers_ten_cycles_of_the_council_on_real_candles(rig, tmp_path):
    recording = Recording(START, START + 10 * BAR, str(shared_data("candles")))
    news = {"file": shared_data("news/headlines.csv.gz"), "max_headlines": 3}
    with llama_server(tmp_path / "llama.log") as url:
        model = {"protocol": "openai", "model": "smollm2", "base_url": url, "max_tokens": 400, "timeout_seconds": 600}
        keys = {"preset": "council", "symbols": ["BTC/USDT"], "models": [model], "council": {"news": news}}

        backtested, replayed = await both_runs(rig.client, rig.database, build_settings(keys), recording)

    calls = await rig.database.fetch("SELECT role, outcome FROM llm_calls WHERE ledger_id = $1", replayed.ledger.id)
    print(Counter(map(tuple, calls)), f"{len(replayed.journal.bookings)} fills")
    assert_equal_runs(backtested, replayed)
    assert replayed.cycles == 10
    answered = Counter(role for role, outcome in calls if outcome == "ok")
    assert min(answered[role] for role in ("analyst", "conservative", "neutral", "aggressive")) >= 5
    assert backtested.spending.cached == backtested.spending.calls == len(calls)
