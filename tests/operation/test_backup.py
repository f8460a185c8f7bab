"""`backup`, `restore` and pruning, each in a database of its own."""

import sys
import zipfile
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest
from temporalio.client import WorkflowExecutionStatus

from steadyhand.clock import wall_time
from steadyhand.council.llm.calls import ModelCall
from steadyhand.council.llm.tools import ToolCall, ToolUse
from steadyhand.council.recorded_pitches import BarPitches
from steadyhand.errors import UserError
from steadyhand.portfolio.capital import apply_transfer
from steadyhand.store import backup
from steadyhand.store.council import CouncilStore
from steadyhand.store.database import migrations, open_database
from steadyhand.store.desks import find_desk
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.llm_calls import PostgresCallLog
from steadyhand.store.pruning import prune
from tests.live.rig import LiveRig
from tests.support.rig import finish
from workers.restoring import restore
from workers.retiring import retire_desk


@pytest.fixture
def endpoints(own_database):
    return own_database


async def steadyhand(*arguments):
    return await finish(sys.executable, "-m", "console", *arguments)


async def keep_chart(rig, time):
    """Its picture holds every byte, since COPY gives some of them a meaning."""
    chart = SimpleNamespace(digest="a-digest", png=lambda: bytes(range(256)))
    await PostgresCallLog(rig.database, rig.desk.ledger_id).keep_chart(time, chart)


async def contents(database):
    query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'study_files'"
    tables = await database.fetch(query)
    return {name: sorted(row[0] for row in await database.fetch(f"SELECT t::text FROM {name} t")) for (name,) in tables}


@pytest.mark.timeout(480)
@pytest.mark.slow
async def test_restoring_an_older_backup_books_the_fills_made_since_and_repeats_no_order(endpoints, tmp_path, exchange):
    file = tmp_path / "older.zip"
    async with LiveRig(endpoints, tmp_path) as rig:
        rig.trade_on(exchange)
        worker = await rig.run("--live")
        await rig.buy(rig.eth)
        await backup.back_up(rig.database, file)
        exchange.engine.move("ETHUSDT", "2100")
        await (await rig.order("close", rig.eth)).result()
        await rig.buy(rig.eth, notional=630)
        truth, fills = await rig.store.read(), [booking.fill for booking in await rig.store.bookings()]
        (stop,), sent = exchange.engine.stops(), len(exchange.seen("submit", "stop"))

        refused = await steadyhand("restore", file, "--replace")
        assert refused.code == 2 and "stop every one" in refused.err
        worker.terminate()
        await worker.wait()
        await rig.database.close()
        restored = await steadyhand("restore", file, "--replace")
        assert restored.code == 0 and "before-restore" in restored.err, restored.err
        rig.database = await rig._stack.enter_async_context(open_database(endpoints.database_url))
        assert len(await PostgresLedger(rig.database, truth.id).bookings()) == 1

        await rig.run("--live")
        ledger = await rig.ledger(lambda ledger: ledger.holdings() == truth.holdings())
        assert [booking.fill for booking in await rig.store.bookings()] == fills
        assert ledger.risk.paused and len(await rig.store.trades()) == 1
        status = await rig.status(lambda status: [held.stop for held in status.positions] == [stop.trigger])
        assert status.state == "paused"
        assert exchange.engine.stops() == [stop] and len(exchange.seen("submit", "stop")) == sent


async def test_a_restore_brings_back_every_table_and_a_damaged_file_changes_nothing(rig, tmp_path):
    await rig.start()
    await rig.buy()
    await rig.assert_safe()
    await rig.stop_worker()
    pitches = BarPitches(("a-model",), {"BTC/USDT": {"neutral": None}})
    await CouncilStore(rig.database, rig.desk.ledger_id).record_pitches(wall_time(), pitches)
    await keep_chart(rig, wall_time())
    saved, file = await contents(rig.database), tmp_path / "backup.zip"
    assert (await backup.back_up(rig.database, file)).rows.keys() == saved.keys() - {"migrations"}
    assert file.stat().st_mode & 0o777 == 0o600
    await rig.database.execute("DELETE FROM fills; DELETE FROM llm_charts")
    changed = await contents(rig.database)

    whole = file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        inside = archive.getinfo("candles.copy").header_offset + 500
    for damaged in (b"", b"a note", whole[: len(whole) // 2], whole[:inside] + bytes(8) + whole[inside + 8 :]):
        (tmp_path / "damaged.zip").write_bytes(damaged)
        with pytest.raises(UserError, match="damaged"):
            await restore(rig.client, rig.database, tmp_path / "damaged.zip")
    assert await contents(rig.database) == changed
    assert (await rig.handle.describe()).status == WorkflowExecutionStatus.RUNNING

    await restore(rig.client, rig.database, file)
    restored = await contents(rig.database)
    assert {table for table in saved if saved[table] != restored[table]} == {"ledgers", "events", "commands"}
    assert (await rig.store.read()).risk.paused
    assert (await rig.handle.describe()).status == WorkflowExecutionStatus.TERMINATED


async def test_a_restore_keeps_the_transfers_and_revives_no_retired_desk(rig, tmp_path):
    await rig.open()
    async with rig.store.edit() as ledger:
        transfer = apply_transfer(ledger, rig.settings, "top-up", "USDT", Decimal(500), wall_time())
    await backup.back_up(rig.database, tmp_path / "before.zip")
    retired, _ = await retire_desk(rig.database, rig.desk)
    await backup.back_up(rig.database, tmp_path / "after.zip")
    for name in ("before.zip", "after.zip"):
        await restore(rig.client, rig.database, tmp_path / name)
        ledger, desk = await rig.store.read(), await find_desk(rig.database, rig.name)
        assert (ledger.retired, desk.retired, ledger.risk.paused) == (retired.retired, retired.retired, False)
        assert (await rig.store.transfers(), ledger.units) == ([transfer], retired.units)


async def test_a_backup_of_an_older_schema_is_migrated_and_one_of_a_newer_refused(rig, tmp_path, monkeypatch):
    await rig.open()
    scripts = migrations()
    for name, known in (("older.zip", {1: scripts[1]}), ("newer.zip", scripts | {999: ""})):
        with monkeypatch.context() as patch:
            patch.setattr(backup, "migrations", known.copy)
            await backup.back_up(rig.database, tmp_path / name)
    with pytest.raises(UserError, match="newer Steadyhand"):
        await restore(rig.client, rig.database, tmp_path / "newer.zip")
    await restore(rig.client, rig.database, tmp_path / "older.zip")
    assert await rig.database.fetchval("SELECT count(*) FROM migrations") == len(scripts)
    assert (await rig.store.read()).equity() == 10_000


async def test_keep_deletes_only_the_older_backups(endpoints, tmp_path):
    names = ["steadyhand-20200101T000000.000Z.zip", "steadyhand-20200102T000000.000Z.zip", "steadyhand-mine.zip"]
    for name in names:
        (tmp_path / name).touch()
    made = (await steadyhand("backup", tmp_path, "--keep", 2, "--json")).json["file"]
    assert {str(path) for path in tmp_path.iterdir()} == {made, *(str(tmp_path / name) for name in names[1:])}


async def test_pruning_spares_the_ledger_the_costs_and_the_reasons_of_every_order(rig):
    await rig.start(records={"keep_days": 30})
    await rig.buy()
    idle, ordered = [await rig.cycle(bars_ago) for bars_ago in (3, 2)]
    await rig.stop_worker()
    await rig.database.execute("UPDATE intents SET cycle = $1", ordered.log.id)
    calls = PostgresCallLog(rig.database, rig.desk.ledger_id)
    for record in (idle, ordered):
        call = ModelCall(record.log.time, "neutral", "a-model", 0, "v1", "rules", "the prompt", None, "ok", Decimal(1))
        use = ToolUse((ToolCall("1", "lessons", "{}"),), "{}")
        await calls.reserve(replace(call, prompt_hash="a-hash", tool_use=use), Decimal(5))
    undecided = idle.log.time - timedelta(hours=1)
    for time in (idle.log.time, ordered.log.time, undecided):
        await keep_chart(rig, time)
    before = await contents(rig.database)

    assert await prune(rig.database, rig.desk, wall_time() + timedelta(days=29)) == 0
    assert await prune(rig.database, rig.desk, wall_time() + timedelta(days=31)) == 1
    after = await contents(rig.database)
    changed = {table for table in before if before[table] != after[table]}
    assert changed == {"cycles", "agent_outputs", "llm_calls", "llm_charts"}
    assert [await calls.charts(time) for time in (idle.log.time, ordered.log.time, undecided)] == [[], ["a-digest"], []]
    assert [(await calls.at(record.log.time))[0].tool_use for record in (idle, ordered)] == [None, use]
    assert (await rig.cycles.record(ordered.log.id)).outputs == ordered.outputs
    assert [(await calls.at(record.log.time))[0].message for record in (idle, ordered)] == ["(pruned)", "the prompt"]
    assert (await calls.spending()).cost_usd == 2
    explained = await rig.command("explain", idle.log.id)
    assert explained.code == 0 and "pruned" in explained.out and "hash a-hash" in explained.out
