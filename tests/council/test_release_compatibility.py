"""The council sends models what release 0.1.0 sent, and reads what that release stored."""

import json
from hashlib import sha256

import pytest

from steadyhand.config import build_settings
from steadyhand.council.deliberation import CouncilState
from steadyhand.market.recording import Recording
from steadyhand.store.database import decode, encode
from tests.support.backtests import checked_backtest
from tests.support.council import BAR, NOW
from tests.support.models import decision, trading

SENT = {
    "anthropic": {
        "analyst": "cf18e909617d31cb",
        "conservative": "ec4b7b436cb52666",
        "neutral": "8de44835f52db94e",
        "aggressive": "0d65201d85e29975",
        "reflection": "c8869748919e2596",
    },
    "openai": {
        "analyst": "9f27e5155a94fd59",
        "conservative": "b0781994c046a83a",
        "neutral": "1f1712c4fecc9ec5",
        "aggressive": "3871daed1d0a3475",
        "reflection": "0b317c51f34edd82",
    },
}
"""The SHA-256 of each request's body, from running this test on release 0.1.0."""
STORED = """{
"benches": {"BTC/USDT": {"close": 101.5, "weights": [1.0], "seats": [{
    "stance": {"exposure": 0.75, "confidence": 0.8, "stop": 95.0, "target": 120.0, "leverage": 2.0,
               "rationale": "it goes up", "invalidation": "a close under 95"},
    "memory": 0.002, "turnover": 0.75, "abstained": true, "fresh": true, "veto": "no_size"}]}},
"gate": {"version": "v1", "newest_seen": "v2", "failed_bars": 1, "trial": {
    "version": "v2", "bars": 3, "lead": 0.01,
    "shadows": {"BTC/USDT": {"weights": [1.0], "exposure": 0.75, "served": 0.5}}}},
"troubles": [["news", "a feed is down"]]
}"""


@pytest.mark.parametrize("protocol", ["anthropic", "openai"])
async def test_the_first_request_in_each_role_is_the_releases_byte_for_byte(server, protocol, tmp_path):
    """Other words would void cached replies. A reply class's name and docstring are sent too, in its schema."""
    server.answer = trading(lambda market: decision(market["close"], "CLOSE" if market["stances"] else "LONG"))
    (news := tmp_path / "news.csv").write_text(f"timestamp,title\n{NOW:%FT%TZ},All is calm\n")
    keys = {"models": [server.table(protocol, images=False)], "council": {"news": {"file": news}}}
    settings, end = build_settings({"preset": "council", "symbols": ["BTC/USDT"], **keys}), NOW + 4 * BAR

    await checked_backtest(settings, Recording(NOW, end, seed=1).load(settings), NOW, end)

    first = {request.role: json.dumps(request.body).encode() for request in reversed(server.requests)}
    assert {role: sha256(body).hexdigest()[:16] for role, body in first.items()} == SENT[protocol]


def test_a_state_that_the_release_stored_is_read_whole():
    renamed = (
        STORED.replace('"benches"', '"symbols"').replace('"seats"', '"traders"').replace('"troubles"', '"problems"')
    )

    state = decode(CouncilState, STORED)

    assert json.loads(encode(state)) == json.loads(renamed)
    assert decode(CouncilState, encode(state)) == state
