"""The buttons, on a phone, while Postgres, Temporal or the worker is stopped or frozen."""

import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from decimal import Decimal

import psutil
import pytest

from console import desk_client, desk_workflow
from console.dashboard import connections
from tests.support.rig import BTC
from tests.support.services import server_pid, up
from workers import services

pytestmark = pytest.mark.slow

WHY_NOT = {
    "postgres": "Postgres does not answer",
    "temporal": "Temporal does not answer",
    "worker": "no worker answers",
}


@asynccontextmanager
async def frozen(pid):
    parent = psutil.Process(pid)
    parent.suspend()
    children = parent.children(recursive=True)
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (*children, parent):
            with suppress(psutil.NoSuchProcess):
                process.resume()


@asynccontextmanager
async def outage(rig, home, service, how):
    if service == "worker":
        await rig.stop_worker()
        yield
        await rig.start_worker()
    elif how == "frozen":
        async with frozen(server_pid(home, service)):
            yield
    else:
        await asyncio.to_thread(services.down, home, service)
        try:
            yield
        finally:
            await up(home)


async def tabs_that_ask(rig, visitor):
    """Three tabs, each with a question that waits for its answer, and the label of that answer."""
    held = (await rig.assert_safe()).positions[BTC]
    questions = {
        f"close?position={held.entry_id}": "Yes, close",
        f"move-stop?position={held.entry_id}&price={round(held.stop * Decimal('1.01'))}": "Yes, move the stop",
        "reset": "Yes, lift the halt",
    }
    tabs = {label: await visitor.another_tab() for label in questions.values()}
    for path, label in questions.items():
        await tabs[label].page.goto(f"{visitor.url}/desks/{rig.name}/{path}")
    return tabs


async def answer(tab, *labels):
    for label in labels:
        await tab.tap("button", label)
    return await tab.reply()


@pytest.mark.parametrize("how", ["stopped", "frozen"])
@pytest.mark.parametrize("service", WHY_NOT)
async def test_each_button_says_what_did_not_happen_and_only_the_stored_ones_act_later(
    rig, visitor, home, monkeypatch, service, how
):
    if (service, how) == ("worker", "frozen"):
        await rig.open()
        away = frozen((await rig.spawn("-m", "console", "worker", "--config", rig.config)).pid)
        await rig.start_desk()
        await rig.status(lambda status: status.last_cycle and not status.running_cycle)
    else:
        await rig.start()
        away = outage(rig, home, service, how)
    await rig.buy()
    await desk_client.DeskClient(rig.name).halt()
    tabs, second = await tabs_that_ask(rig, visitor), await visitor.another_tab()
    for tab in (visitor, second):
        await tab.page.goto(f"{visitor.url}/desks/{rig.name}/events")

    async def switch():
        if service != "postgres":
            return await answer(second, "Pause")
        await second.sees("Postgres does not answer")
        assert await second.page.locator("#lost").is_hidden()
        return await answer(second, "Halt", "Yes, halt")

    async def flatten():
        if service == "postgres":
            await visitor.sees("Postgres does not answer")
        return await answer(visitor, "Flatten", "Yes, flatten")

    with monkeypatch.context() as sooner:
        sooner.setattr(desk_workflow, "_WORKER_TIMEOUT", timedelta(seconds=2))
        if service == "postgres":
            sooner.setattr(connections, "_PATIENCE_SECONDS", 2)
        if service == "temporal":
            sooner.setattr(desk_workflow, "RPC_TIMEOUT", timedelta(seconds=1))
            sooner.setattr(desk_workflow, "_DESCRIBE_TIMEOUT", timedelta(seconds=1))
        async with away:
            switched, flattened, *refused = await asyncio.gather(
                switch(), flatten(), *(answer(tab, label) for label, tab in tabs.items())
            )
            page = await visitor.page.inner_text("body")

    for state, said in refused:
        assert (state, f"The desk {rig.name} did not" in said, WHY_NOT[service] in said) == ("failed", True, True), said
    assert flattened[0] == "unfinished"
    assert rig.name in switched[1] and rig.name in flattened[1]
    assert {"postgres": "not yet stored", "temporal": "could not be told", "worker": "is paused"}[service] in switched[
        1
    ]
    waits_for = {"postgres": "no position is closed", "temporal": "waiting for a worker", "worker": "No worker answers"}
    assert waits_for[service] in flattened[1]
    assert not any(raw in page for raw in ("Errno", "Method Not Allowed", "The dashboard does not answer"))

    ledger = await rig.ledger(lambda ledger: not ledger.positions)
    assert ledger.risk.halt and ledger.risk.paused == (service != "postgres")
    assert [trade.exit_reason for trade in await rig.store.trades()] == ["flatten"]
    assert not await rig.events("stop_moved")
    await visitor.sees("the operator asked to close every position")


async def test_a_page_that_cannot_update_blames_the_dashboard_only_if_that_is_gone(visitor):
    page = visitor.page
    await visitor.open("/")
    for lost, blamed in (
        (f"{visitor.url}/", "could not read this page's figures"),
        ("**", "dashboard does not answer"),
    ):
        await page.route(lost, lambda route: route.abort())
        await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        await visitor.sees(blamed, within="#lost")
