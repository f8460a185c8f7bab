"""Whether a desk may open a position, as the pages, the metrics, the command line and the workflow's query say it."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from console.dashboard.notices import stop_notices
from console.desk_client import DeskClient
from steadyhand.clock import wall_time
from steadyhand.execution.stop_loss import record_exit
from steadyhand.model.risk_state import EntryBlock
from steadyhand.risk.health import Breaker, Health
from steadyhand.store.desks import record_guard_round, save_health
from tests.console.dashboard.test_outages import measured
from tests.support.dashboard import HOSTILE, Visitor, serving_dashboard, text_of
from tests.support.memory import open_desk
from tests.support.rig import BTC, until


async def begin_cooldown(rig):
    end = (wall_time() + timedelta(hours=3)).replace(microsecond=0)
    async with rig.store.edit() as ledger:
        ledger.risk.cooldown_until = end
    return end


async def test_a_cooldown_shows_alike_everywhere(rig, site):
    await rig.start(strategies=["trend"], risk={"max_losses_in_a_row": 2})
    await rig.status(lambda status: status.last_cycle)
    end = await begin_cooldown(rig)
    queried = (await rig.status(lambda status: status.entries.until)).entries
    asked, _ = await DeskClient.connected(rig.name, rig.database, rig.client).status()
    for entries in (queried, asked.entries):
        assert (entries.may_open, entries.until, entries.obstacles[0].code) == (False, end, "cooldown")

    home, overview = [text_of(await site.get(path)) for path in ("/", f"/desks/{rig.name}")]
    card = home.partition(f"{rig.name} paper ")[2]
    assert card.startswith("no entries") and f"{rig.name} no entries" in overview
    for page in (card, overview):
        assert f"Cooldown 2 trades in a row were losses. Until {end:%F %H:%M} UTC." in page
    assert "Losses in a row reached 2 of 2" in overview
    assert card.partition("decided ")[2].split()[1] == "s"

    metrics = await measured(site, rig.name)
    assert metrics["steadyhand_desk_may_open"] == 0
    assert metrics["steadyhand_desk_entries_resume_timestamp_seconds"] == end.timestamp()
    assert [name.split()[1:] for name in metrics if "obstacle cooldown" in name] == [["cooldown", "desk", "warning"]]


async def test_the_list_of_desks_names_the_exchange_and_the_symbol_that_are_down(rig, site):
    await rig.open()
    exchange = rig.settings.exchange.id
    for level, name, error, shown in (
        (3, "venue", "the market: it gives no prices", f"Exchange outage The connection to {exchange} is down"),
        (1, "symbol", f"{BTC}: no answer", f"a market on {exchange} is down: {BTC}: no answer"),
    ):
        await save_health(rig.database, rig.desk.ledger_id, Health(level, {name: Breaker("open", error=error)}))
        assert shown in text_of(await site.get("/")).partition(rig.name)[2]


async def test_without_temporal_no_page_or_metric_says_that_a_guarded_desk_may_open(rig, monkeypatch, dead_address):
    await rig.open(guard_seconds=3600)
    await record_guard_round(rig.database, rig.desk.ledger_id)
    monkeypatch.setenv("TEMPORAL_ADDRESS", dead_address)
    async with serving_dashboard() as site:

        async def overview():
            text = text_of(await site.get(f"/desks/{rig.name}"))
            return "Temporal does not answer" in text and text

        page, home = await until(overview), text_of(await site.get("/"))
        assert f"{rig.name} unknown" in page and f"{rig.name} paper unknown" in home
        assert "May open" not in page + home
        assert (await measured(site, rig.name))["steadyhand_desk_may_open"] == 0


async def test_a_stop_that_rests_is_never_called_missing():
    bench = await open_desk({BTC: (100,)})
    await bench.decide(bench.signal(BTC))
    ledger, held = bench.ledger, bench.ledger.positions[BTC]

    def titles():
        return [(notice.severe, notice.title) for notice in stop_notices(ledger, has_worker=False)]

    assert titles() == []
    ledger.positions[BTC] = replace(held, stop=Decimal(99))
    assert titles() == [(False, f"The stop of {BTC} is to be replaced")]
    stop = ledger.working(BTC, "stop")
    ledger.transition(stop, "cancelled")
    assert titles() == [(True, f"No stop rests for {BTC}")]
    record_exit(ledger, held, "flatten", bench.now)
    assert titles() == [(True, f"Closing {BTC}")]
    ledger.save_intent(stop)
    assert titles() == [(False, f"{BTC} is being closed")]


@pytest.mark.slow
async def test_a_dead_worker_shows_long_before_the_guard_is_due(rig, site):
    async def says(text):
        return text in text_of(await site.get(f"/desks/{rig.name}"))

    await rig.start(guard_seconds=3600)
    await rig.status(lambda status: status.last_cycle)
    await until(lambda: says(f"{rig.name} running"))
    await rig.stop_worker()
    await until(lambda: says(f"{rig.name} offline"))
    assert await says("No worker is guarding this desk")
    await rig.start_worker()
    await until(lambda: says("May open positions"))


@pytest.mark.slow
async def test_in_a_browser_the_reasons_fit_a_phone_and_a_page_that_cannot_update_is_not_green(rig, visitor):
    await rig.start(strategies=["trend"], risk={"entry_interval_minutes": 0})
    await rig.status(lambda status: status.last_cycle)
    page = visitor.page
    for path, card in (("/", f"article:has-text('{rig.name}')"), (f"/desks/{rig.name}", "main")):
        async with serving_dashboard() as own:
            await Visitor(page, str(own.base_url)).open(path)
            await visitor.sees("May open positions", within=card)
        await page.locator("#lost").wait_for()
        shown = await page.locator(card).inner_text()
        assert not any(claim in shown for claim in ("running", "May open", "guard ran", "next bar", "decided"))
        assert await page.locator(card).locator(".if-lost").is_visible()
        await page.goto("about:blank")

    await begin_cooldown(rig)
    await DeskClient.connected(rig.name, rig.database, rig.client).halt()
    async with rig.store.edit() as ledger:
        ledger.risk.blocks[BTC] = EntryBlock("order_unknown", f"`{HOSTILE}`")
    visitor = Visitor(page, visitor.url)
    for path in ("/", f"/desks/{rig.name}"):
        shown = await visitor.open(path)
        assert all(text in shown for text in ("halted by the operator", "Cooldown", f"unknown ({BTC})", HOSTILE))
    assert await page.locator(".notice code").first.inner_text() == f"steadyhand reset --desk {rig.name}"
