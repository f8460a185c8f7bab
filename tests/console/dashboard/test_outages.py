"""The dashboard without the services, and the desk without its dashboard."""

import asyncio
import re
import signal
from contextlib import suppress

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families

from console.dashboard import child_process, connections, listener
from steadyhand.risk.health import Breaker, Health
from steadyhand.store.desks import save_health
from tests.support.dashboard import serving_dashboard
from tests.support.rig import BTC, until


async def measured(site, desk=None):
    families = text_string_to_metric_families((await site.get("/metrics")).text)
    samples = [sample for family in families for sample in family.samples]
    assert all(sample.name.startswith("steadyhand_") for sample in samples)
    return {
        " ".join([sample.name, *(v for k, v in sample.labels.items() if k not in ("desk", "mode"))]): sample.value
        for sample in samples
        if sample.labels.get("desk") == desk
    }


async def test_without_temporal_and_workers_it_shows_postgres_says_so_and_stores_a_halt(rig, monkeypatch, dead_address):
    await rig.start()
    await rig.buy()
    await rig.assert_safe()
    await rig.stop_worker()
    async with rig.store.edit() as ledger:
        ledger.transition(ledger.working(BTC, "stop"), "cancelled")
    await save_health(rig.database, ledger.id, Health(1, {"regime": Breaker("open", error="no answer")}))
    silent_for = "UPDATE ledgers SET guarded = now() - make_interval(secs => $2) WHERE id = $1"
    monkeypatch.setenv("TEMPORAL_ADDRESS", dead_address)

    async with serving_dashboard() as site:
        await rig.database.execute(silent_for, ledger.id, 20)
        assert "The guard is late" in (await site.get("/")).text
        await rig.database.execute(silent_for, ledger.id, 7200)

        async def noticed():
            text = (await site.get(f"/desks/{rig.name}")).text
            return "Temporal does not answer" in text and text

        page = await until(noticed)
        for news in (
            "No worker is guarding",
            "has not run since",
            f"No stop rests for {BTC}",
            "regime is down",
        ):
            assert news in page
        assert f"{ledger.equity():,.2f}" in page
        assert (await site.get("/healthz")).json() == {"status": "ok", "postgres": True, "temporal": False}
        assert (await site.post(f"/desks/{rig.name}/halt")).status_code == 303
        assert (await rig.store.read()).risk.halt.by == "operator"
        metrics = {name.removeprefix("steadyhand_desk_"): n for name, n in (await measured(site, rig.name)).items()}

    assert metrics["equity"] == float(ledger.equity())
    assert metrics["drawdown_ratio"] > 0
    assert 7200 <= metrics["guard_age_seconds"] < 7500
    assert (metrics["state halted"], metrics["state idle"]) == (1, 0)
    assert (metrics["cycles_total no orders"], metrics["cycles_total failed"]) == (1, 0)
    assert metrics["degradation_level"] == metrics["open_breakers"] == metrics["unprotected_positions"] == 1


async def test_without_postgres_it_says_so_and_recovers(endpoints, monkeypatch, dead_address):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://desk:sesame@{dead_address}/desk")
    async with serving_dashboard() as site:
        page = await site.get("/")
        assert (page.status_code, (await site.get("/healthz")).status_code) == (503, 503)
        assert "Postgres does not answer" in page.text
        assert "sesame" not in page.text
        assert (await measured(site))["steadyhand_postgres_up"] == 0
        monkeypatch.delenv("DATABASE_URL")
        assert (await site.get("/")).status_code == 200
        assert (await measured(site))["steadyhand_postgres_up"] == 1


async def test_without_postgres_a_halt_is_still_signalled_and_the_page_says_so(rig, monkeypatch, dead_address):
    await rig.start()
    monkeypatch.setenv("DATABASE_URL", f"postgresql://desk@{dead_address}/desk")
    async with serving_dashboard() as site:
        sent, lost = await site.post(f"/desks/{rig.name}/halt"), await site.post("/desks/no-such-desk/halt")
        assert (sent.status_code, lost.status_code) == (202, 502)
        assert "is sent, and not yet stored" in sent.text
        assert "The halt was not delivered" in lost.text
    await rig.ledger(lambda ledger: ledger.risk.halt)


async def test_a_silent_connection_is_given_up_and_other_pages_keep_theirs(endpoints):
    shared = connections.Connections(check_seconds=1)
    database = await shared.database()
    async with database.acquire() as of_another_page:
        silent = psutil.Process(await database.fetchval("SELECT pg_backend_pid()"))
        silent.suspend()
        try:
            # Left to itself, asyncpg holds on to that connection for a minute.
            checked, _ = await asyncio.wait([asyncio.create_task(shared.database())], timeout=45)
        finally:
            silent.resume()
        assert [task.result() for task in checked] == [database]
        assert await of_another_page.fetchval("SELECT 1") == 1
    await shared.close()


async def test_run_serves_the_dashboard_starts_it_again_and_trades_on_while_it_is_frozen(rig):
    def dashboards():
        everyone = psutil.process_iter(["ppid", "cmdline"])
        return [
            p for p in everyone if p.info["ppid"] == run.pid and child_process.__name__ in (p.info["cmdline"] or ())
        ]

    await rig.open()
    run = await rig.spawn("-m", "console", "run", "--config", rig.config)
    await rig.start_desk()
    log = rig.folder / "processes.log"
    url = (await until(lambda: re.search(r"dashboard is at (\S+)\n", log.read_text())))[1]
    [first] = await until(dashboards)
    first.kill()
    await until(lambda: "The dashboard ended with status -9" in log.read_text())
    async with httpx2.AsyncClient(timeout=90, trust_env=False) as client:
        assert rig.name in (await client.get(url)).text
    [dashboard] = dashboards()
    dashboard.send_signal(signal.SIGSTOP)
    try:
        await rig.status(lambda status: status.last_cycle)
        assert (await rig.buy())["state"] == "filled"
    finally:
        dashboard.send_signal(signal.SIGCONT)
    run.kill()
    with suppress(psutil.NoSuchProcess):
        await until(lambda: dashboard.status() == psutil.STATUS_ZOMBIE)


def test_a_dashboard_that_cannot_start_is_only_a_note(monkeypatch, capsys):
    monkeypatch.setenv(listener.TOKEN_VARIABLE, "short")
    with child_process.dashboard_process() as url:
        assert url is None
    assert "Going on without the dashboard" in capsys.readouterr().err
