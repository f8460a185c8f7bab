"""A council on 50 symbols, against servers that refuse a large grammar and cut a reply off at `max_tokens`."""

import json
from dataclasses import replace

import pytest

from steadyhand.council.costs import estimate
from steadyhand.council.factory import check_ready
from steadyhand.council.llm.calls import Completion
from steadyhand.council.llm.prompt import TraderRole, trader_prompt
from steadyhand.council.llm.replies import released_key
from steadyhand.council.llm.reply_cache import ReplyCache
from steadyhand.council.styles import NEUTRAL
from steadyhand.errors import UserError
from steadyhand.home import home
from steadyhand.model.timeframe import epoch
from tests.council.test_backtests import desk, entries, run
from tests.support.council import NOW
from tests.support.model_services import Anthropic, Service
from tests.support.models import Calls, Says, decision, follows_the_trend

pytestmark = pytest.mark.slow

SYMBOLS = [f"C{number:02}/USDT" for number in range(50)]
CHOSEN = {SYMBOLS[0], SYMBOLS[-1]}
REASON = "The fast average is above the slow one, volume is rising, and the regime agrees with the trend."


def fifty(model, council=None, **keys):
    council = {"lessons": False, **(council or {})}
    return desk(model, council=council, symbols=SYMBOLS, risk={"limit_correlation": False}, **keys)


def decisions(facts):
    return {
        symbol: decision(market["close"], "LONG" if symbol in CHOSEN else "HOLD", rationale=REASON)
        for symbol, market in facts["markets"].items()
    }


def answer(request):
    if request.role == "analyst":
        return follows_the_trend(request)
    if request.may_call and not request.step:
        return Calls(("candles", {"symbol": SYMBOLS[-1], "timeframe": "1d", "count": 50}))
    return Says([json.dumps({"decisions": [{"symbol": s, **said} for s, said in decisions(request.facts).items()]})])


@pytest.mark.parametrize("more", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["plain", "tools and debate"])
async def test_fifty_symbols_are_decided_on_the_default_settings_near_the_estimate(server, protocol, more):
    server.answer, server.service = answer, (Anthropic if protocol == "anthropic" else Service)(thinking=1000)
    settings = fifty(server.table(protocol), {"analyst": True, "tools": more, "debate_rounds": int(more)})

    result = await run(settings, 1)

    assert (result.errors, result.spending.failed) == ({}, 0)
    assert {fill.symbol for fill in entries(result)} == CHOSEN
    asked = [s for r in server.requests if r.role == "neutral" and not r.step for s in r.facts["markets"]]
    assert sorted(asked) == sorted(SYMBOLS * (1 + more))
    assert len(json.dumps(decisions(server.requests[0].facts))) > server.service.room(server.requests[0])
    likely = estimate(settings, [epoch(NOW)])
    assert likely.calls == result.spending.calls
    assert 0.75 < likely.likely_usd / result.spending.cost_usd < 1.5


@pytest.mark.slow
async def test_a_reply_on_all_fifty_that_the_release_cached_still_serves(server):
    server.answer = answer
    await run(fifty(server.table("openai", "whole", max_tokens=8000), strategies=["trader"]), 1)
    [whole], settings = server.requests, fifty(server.table("openai"), strategies=["trader"])
    prompt = trader_prompt(TraderRole(NEUTRAL), whole.message, tuple(SYMBOLS))
    instructions, fields = prompt.as_released
    released = replace(prompt, instructions=instructions, reply_type=type("Keyed", (), {"model_fields": fields}))
    reply = json.dumps({released_key(s): said | {"invalidation": ""} for s, said in decisions(whole.facts).items()})
    ReplyCache(home() / "replies").put(settings.models[0], released, Completion(reply, "ok", None))

    result = await run(settings, 1)

    assert (server.requests, result.spending.cached) == ([whole], 1)
    assert {fill.symbol for fill in entries(result)} == CHOSEN


def test_a_max_tokens_that_no_reply_could_fit_is_refused_with_one_that_would_do(server):
    with pytest.raises(UserError, match=r"mock has max_tokens = 400.* on 12 symbols .* set it to 1440"):
        check_ready(desk(server.table(max_tokens=400), symbols=SYMBOLS[:12]))

    check_ready(desk(server.table(max_tokens=1440), symbols=SYMBOLS[:12]))
    check_ready(fifty(server.table(max_tokens=400)))
