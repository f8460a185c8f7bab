"""Each `[[models]]` entry in docs/models.md runs a council against the stand-in of its server."""

import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.council.test_backtests import BTC, desk, in_and_out, run
from tests.support.council import word_counts
from tests.support.model_requests import KEY
from tests.support.model_services import Anthropic, DeepSeek, Gemini, LlamaCpp, Ollama, OpenRouter, Vllm
from tests.support.models import Calls, Says, trading

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[3] / "docs" / "models.md").read_text()
ENTRIES = {
    section.partition("\n")[0]: tomllib.loads(block)["models"][0]
    for section in re.split(r"^##+ ", PAGE, flags=re.MULTILINE)
    for block in re.findall(r"```toml\n(\[\[models\]\].*?)```", section, re.DOTALL)
}
SERVICES = {
    "Claude": Anthropic,
    "llama.cpp": LlamaCpp,
    "Ollama": Ollama,
    "vLLM": Vllm,
    "DeepSeek": DeepSeek,
    "OpenRouter": OpenRouter,
    "Gemini": Gemini,
}
LOOKS = [("candles", {"symbol": BTC, "timeframe": "1d", "count": 50}), ("lessons", {"query": "a rising market"})]


def test_each_entry_has_a_stand_in():
    assert ENTRIES.keys() == SERVICES.keys()


@pytest.mark.parametrize("name", SERVICES)
async def test_the_entry_serves_the_analyst_tools_a_debate_and_a_lesson(server, monkeypatch, name):
    entry, service = ENTRIES[name], SERVICES[name]()
    monkeypatch.setattr("steadyhand.council.factory.embed", word_counts)
    monkeypatch.setenv(entry.get("api_key_env", "MOCK_KEY"), KEY)

    def answer(request):
        """The model calls tools for as long as the server lets it, and needs to be given the reply's form."""
        if service.lets_call(request):
            return Calls(*LOOKS[: 2 - request.step])
        knows_the_form = request.schema or '"additionalProperties"' in request.instructions
        return trading(in_and_out)(request) if knows_the_form else Says(["Buy."])

    server.answer, server.service = answer, service
    local = {**entry, "base_url": server.url + urlsplit(entry.get("base_url", "")).path}
    council = {"analyst": True, "tools": True, "debate_rounds": 1}

    result = await run(desk(local, council=council), 3)

    assert (result.errors, result.spending.failed, result.spending.reserved_usd) == ({}, 0, 0)
    assert result.journal.trades and bool(result.spending.cost_usd) == ("api_key_env" in entry)
    neutral = [request for request in server.requests if request.role == "neutral"][:4]
    assert [(r.step, "other_traders" in r.facts) for r in neutral] == [(0, False), (1, False), (2, False), (0, True)]
    assert [len(each["rows"]) > 10 for each in neutral[2].results] == [True, False, True]
    assert server.requests[0].has_image == entry.get("images", name == "Claude")
    assert "reflection" in {request.role for request in server.requests}
