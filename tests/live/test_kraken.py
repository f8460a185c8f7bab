"""A desk on Kraken whose account may not trade all that it lists."""

import pytest

from steadyhand.errors import UserError
from steadyhand.venues.preflight import preflight, require_passed, update_entry_block
from tests.exchanges.clients import on
from tests.exchanges.kraken import refusal
from tests.live.bench import live_bench

pytestmark = on("kraken")


async def checked(bench, **options):
    return await preflight(bench.desk.venue, bench.desk.settings, bench.ledger, **options)


async def test_a_restricted_order_is_sent_once_and_refused_in_krakens_words(bench):
    bench.exchange.restricted.add("USDT")
    await bench.buy()
    assert (len(bench.exchange.seen("submit")), bench.exchange.seen("lookup")) == (1, [])
    assert "USDT trading restricted for DE." in bench.events("order_refused")[0].message


async def test_the_preflight_names_a_restricted_pair_and_places_nothing(exchange, monkeypatch):
    monkeypatch.setattr("steadyhand.venues.preflight.RESTRICTIONS_SECONDS", {"new desk": 60, "open desk": 60})
    async with live_bench(exchange, coins=("ETH", "SOL", "XRP")) as bench:
        exchange.restricted.add("SOL")
        with pytest.raises(UserError, match=r"may not trade SOL/USDT \(.*SOL trading restricted for DE"):
            require_passed(await checked(bench))
        checks = await checked(bench, opening=False)
        async with bench.store.edit() as ledger:
            update_entry_block(ledger, checks, bench.now)
        assert await bench.vetoes() == ["preflight"]
    assert not exchange.engine.orders


async def test_an_error_about_funds_is_no_restriction(bench):
    bench.exchange.weather = lambda request: "validate" in request.params and refusal("EOrder:Insufficient funds")
    assert [check.outcome for check in await checked(bench) if check.name == "restrictions"] == ["ok"]


async def test_an_open_desk_does_not_wait_for_every_symbol_to_be_checked(bench, monkeypatch):
    monkeypatch.setattr("steadyhand.venues.preflight.RESTRICTIONS_SECONDS", {"open desk": 0})
    checks = await checked(bench, opening=False)
    assert [check.outcome for check in checks if check.name == "restrictions"] == ["warning"]
