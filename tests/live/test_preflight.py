"""What is checked before the first live order."""

from decimal import Decimal as D

import pytest

from steadyhand.errors import UserError
from steadyhand.market.client import connect
from steadyhand.market.credentials import Credentials
from steadyhand.settings.exchange import ExchangeSettings
from steadyhand.venues.preflight import preflight, require_passed, update_entry_block
from tests.exchanges.clients import on, on_all_but, venue_at
from tests.live.bench import live_bench


async def checked(bench, **options):
    return await preflight(bench.desk.venue, bench.desk.settings, bench.ledger, **options)


async def troubles(bench):
    found = {check.name: check.outcome for check in await checked(bench) if check.outcome != "ok"}
    if bench.exchange.id == "binanceus":  # It has no way to ask what a key may do.
        assert found.pop("withdrawals") == "warning"
    return found


@pytest.fixture(autouse=True)
def isolated(exchange):
    exchange.margin_type, exchange.leverage = "ISOLATED", 1


async def test_a_sound_account_passes_and_nothing_is_changed(bench):
    assert await troubles(bench) == {}
    assert not bench.exchange.seen("submit", "stop", "cancel")


@on_all_but("binanceus", "hyperliquid")  # A wallet's key never changes what it may do.
async def test_a_key_that_can_withdraw_fails_even_if_the_first_answer_is_lost(bench):
    bench.exchange.can_withdraw = True
    bench.exchange.inject("drop_reply", "profile")
    with pytest.raises(UserError, match="can withdraw"):
        require_passed(await checked(bench))


async def test_a_wrong_key_fails(bench):
    async with venue_at(bench.exchange, key=("Wrong", bench.exchange.secret)) as venue:
        [check] = await preflight(venue, bench.desk.settings, bench.ledger)
    assert (check.name, check.outcome) == ("key", "failed")


@on_all_but("binanceus", "hyperliquid")
@pytest.mark.slow
@pytest.mark.parametrize("fault", ["refuse", "html"])
async def test_what_a_venue_does_not_tell_is_only_a_warning(bench, fault):
    bench.exchange.inject(fault, "profile", times=999)
    found = await troubles(bench)
    assert found["withdrawals"] == "warning"
    assert "failed" not in found.values()


async def test_missing_capital_a_wrong_clock_and_a_higher_fee_are_named(bench):
    bench.engine.balances["USDT"], bench.engine.fee_rate, bench.engine.skew = D(9999), D("0.008"), 90
    assert await troubles(bench) == {"capital": "failed", "clock": "failed", "fees": "warning"}


async def test_capital_too_small_for_every_market_fails(exchange):
    async with live_bench(exchange, capital={exchange.quote: 9}) as bench:
        assert await troubles(bench) == {"minimums": "failed"}


@on("binance")
async def test_a_market_without_a_price_is_a_warning(bench):
    del bench.ledger.marks[bench.symbol]
    assert await troubles(bench) == {"minimums": "warning"}


@on("binanceusdm")
async def test_hedge_mode_more_leverage_and_the_owners_position_fail(bench):
    bench.exchange.hedged, bench.exchange.leverage = True, 20
    bench.engine.place("ETHUSDT", "sell", 1)
    assert await troubles(bench) == dict.fromkeys(("position mode", "margin", "positions"), "failed")


@on("binance")
async def test_on_an_open_desk_a_failure_blocks_entries_until_a_preflight_passes(bench):
    for can_withdraw, vetoes in ((True, ["preflight"]), (False, [])):
        bench.exchange.can_withdraw = can_withdraw
        async with bench.store.edit() as ledger:
            update_entry_block(ledger, await checked(bench, opening=False), bench.now)
        assert await bench.vetoes() == vetoes


@on("binance", "binanceusdm")
async def test_demo_mode_signs_for_the_demo_hosts_only(bench):
    client = connect(ExchangeSettings(id=bench.exchange.id, demo=True), Credentials("key", "secret"))
    assert "//demo-" in client.sign("order", [bench.desk.venue.private_api], "GET", {})["url"]
    async with live_bench(bench.exchange, exchange={"demo": True}) as demo:
        assert await troubles(demo) == {"withdrawals": "warning"}
        await demo.buy()
        assert demo.stops == [(1, 1900)]
