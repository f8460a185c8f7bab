import pytest

from steadyhand.config import amend, build_settings
from steadyhand.errors import UserError


def test_a_universe_replaces_a_presets_symbols_and_the_reverse():
    chosen = build_settings({"preset": "trend", "universe": {"top": 5}})
    assert (chosen.symbols, chosen.universe.top) == ((), 5)
    assert amend(chosen, {"universe": {"refresh_days": 1}}).universe.top == 5
    listed = amend(chosen, {"symbols": ["ETH/USDT"]})
    assert (listed.symbols, listed.universe) == (("ETH/USDT",), None)
    assert amend(listed, {"universe": {}}).symbols == ()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"universe": {}, "symbols": ["BTC/USDT"]}, "keep one of them"),
        ({"symbols": []}, "symbols: needs at least 1"),
        ({"symbols": [f"C{n}/USDT" for n in range(251)]}, "at most 250 symbols, and this list has 251"),
        ({"universe": {"top": 201}}, "universe.top: a universe has at most 200 members"),
        ({"universe": {"tops": 3}}, "unknown key universe.tops .did you mean top"),
        ({"universe": {"quote": "usdt"}}, "universe.quote: must be a currency in capitals"),
        ({"universe": {"quote": "EUR"}}, "currency and capital must be in it too"),
        ({"universe": {"exclude": ["doge"]}}, "item 1 must look like DOGE"),
        ({"universe": {}, "preset": "thirds"}, "rebalancing needs a fixed list"),
        ({"universe": {}, "mode": "live", "exchange": {"id": "binanceusdm"}}, "live desk on perpetuals needs a fixed"),
        ({"universe": {}, "mandates": {"trend": {"symbols": ["BTC"]}}}, "not like BTC/USDT"),
    ],
)
def test_a_mistake_is_refused_in_plain_words(keys, said):
    with pytest.raises(UserError, match=said):
        build_settings(keys)
