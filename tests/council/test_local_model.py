"""A real model from end to end. It proves the plumbing, and nothing about trading.

`make test-local-model` needs `llama-server` on the PATH or in LLAMA_SERVER (conda-forge has it as `llama.cpp`), and a
STEADYHAND_TEST_DATA folder with `candles/` and `news/headlines.csv.gz`. It takes half an hour on one busy core. The
chat template leads SmolLM2-135M-Instruct into calling a tool, so this does not show that a model chooses to.
"""

from collections import Counter
from datetime import UTC, datetime

import pytest

from steadyhand.config import build_settings
from steadyhand.market.recording import Recording
from steadyhand.store.llm_calls import PostgresCallLog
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


@pytest.mark.local_model
@pytest.mark.timeout(7200)
async def test_llama_cpp_calls_a_tool_reads_its_result_and_debates(rig, tmp_path):
    recording = Recording(START, START + 2 * BAR, str(shared_data("candles")))
    council = {"tools": True, "max_tool_calls": 1, "debate_rounds": 1, "analyst": False, "lessons": False}
    with llama_server(tmp_path / "llama.log", with_tools=True) as url:
        model = {"protocol": "openai", "model": "smollm2", "base_url": url, "max_tokens": 400, "timeout_seconds": 600}
        keys = {"preset": "council", "symbols": ["BTC/USDT"], "models": [model], "council": council}

        backtested, replayed = await both_runs(rig.client, rig.database, build_settings(keys), recording)

    log = PostgresCallLog(rig.database, replayed.ledger.id)
    calls = [call for bar in range(3) for call in await log.at(START + bar * BAR)]
    for call in calls:
        print(call.role, call.outcome, call.tool_use.calls if call.tool_use else call.reply)
    assert_equal_runs(backtested, replayed)
    assert any(call.is_answer and call.step and "volume_to_mean" in call.message for call in calls)
    assert any(call.is_answer and "other_traders" in call.message for call in calls)
    assert backtested.spending.cached == backtested.spending.calls == len(calls)
