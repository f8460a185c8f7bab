"""Stored alerts on their way through Apprise to a loopback webhook."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from steadyhand.alerts.channels import channels_with_backlog
from steadyhand.alerts.notices import alert_if_unguarded, log_daily_summary
from steadyhand.alerts.sender import AlertSender
from steadyhand.clock import wall_time
from steadyhand.config import build_settings
from steadyhand.errors import UserError
from steadyhand.model.money import plain
from steadyhand.model.risk_state import EntryBlock
from steadyhand.risk.controls import apply_command
from steadyhand.store.desks import find_desk, record_guard_round
from tests.support.inbox import SECRET, Inbox
from tests.support.rig import until
from workers.background import background_tasks, heartbeat
from workers.retiring import retire_desk


@pytest.fixture
def inbox(monkeypatch):
    with Inbox() as inbox:
        monkeypatch.setenv("STEADYHAND_ALERT_URLS", inbox.url)
        yield inbox


async def report(rig, message, age=timedelta(), alert=True):
    async with rig.store.edit() as ledger:
        ledger.log_event(wall_time() - age, "halt", message, alert=alert)


async def carry(rig, desk=None, senders=1):
    """One look by each of several workers, at the same moment."""
    senders = [AlertSender(rig.database, gap=timedelta()) for _ in range(senders)]
    await asyncio.gather(*(sender.set_desks([desk or rig.desk]) for sender in senders))
    await asyncio.gather(*(sender.dispatch() for sender in senders))
    await asyncio.gather(*(sender.wait_for_sends(60) for sender in senders))


async def test_trading_does_not_wait_for_a_dead_endpoint_and_the_alerts_arrive_when_it_is_back(rig, inbox, caplog):
    inbox.status = 503
    inbox.answering.clear()
    await rig.start(alerts={"daily_summary": False})
    async with background_tasks(rig.database, rig.settings):
        await report(rig, "the first trouble")
        await until(lambda: inbox.attempts)
        await rig.buy()
        await rig.assert_safe()
        assert not inbox.messages

        inbox.status = 200
        inbox.answering.set()
        await until(lambda: inbox.messages)
    assert inbox.text.count("the first trouble") == inbox.text.count("bought") == 1
    assert inbox.messages[0]["title"] == f"Steadyhand {rig.name} (paper): halt, fill"
    assert "wait for json" in caplog.text


async def test_the_summary_tells_of_closed_trades_and_open_positions(rig):
    await rig.start()
    await rig.buy()
    await (await rig.order("close")).result()
    await rig.buy()
    now = wall_time()
    await log_daily_summary(rig.database, replace(rig.desk, created=now - timedelta(days=2), last_guard_round=now), now)
    (trade,), (held,) = await rig.store.trades(), (await rig.store.read()).positions.values()
    summary = (await rig.events("summary"))[-1].message
    assert f"trades closed: 1, for {trade.pnl:+,.2f}" in summary and f"holds {plain(held.quantity)} BTC" in summary
    assert "state: May open positions\n" in summary


async def test_an_alert_ends_with_what_stops_entries_and_a_command_that_names_the_desk(rig, inbox):
    await rig.open()
    async with rig.store.edit() as ledger:
        apply_command(ledger, "halt", wall_time())
        for number in range(30):
            ledger.risk.blocks[f"C{number}/USDT"] = EntryBlock("delisted", f"C{number} is gone")
    await carry(rig)
    [message] = [each["message"] for each in inbox.messages]
    alert, _, summary, halt, *_, last = message.splitlines()
    assert alert.endswith("the operator halted the desk") and summary == "Opens no position now."
    assert f"`steadyhand reset --desk {rig.name}` lifts the halt" in halt
    assert last.startswith(f"`steadyhand status --desk {rig.name}` lists") and len(message) < 1900


async def test_several_workers_send_each_alert_once(rig, inbox):
    await rig.open()
    for number in range(3):
        await report(rig, f"trouble {number}")
        await carry(rig, senders=4)
    assert [message["message"][-9:] for message in inbox.messages] == ["trouble 0", "trouble 1", "trouble 2"]


async def test_a_failing_destination_neither_holds_up_nor_repeats_on_the_other(rig, inbox, monkeypatch):
    await rig.open()
    with Inbox() as broken:
        broken.status = 401
        monkeypatch.setenv("STEADYHAND_ALERT_URLS", f"{broken.url}, {inbox.url}")
        await report(rig, "trouble")
        await carry(rig)
        (behind,) = await channels_with_backlog(rig.database, [rig.desk.ledger_id], including_delayed=True)
        assert (behind.name, behind.problem, len(inbox.messages)) == ("json", "it answered HTTP 401", 1)
        broken.status = 200

        async def mended():
            await carry(rig)
            return broken.messages

        await until(mended)
    assert len(broken.messages) == len(inbox.messages) == 1


async def test_replays_plain_events_and_the_distant_past_are_not_sent(rig, inbox):
    await rig.open()
    await report(rig, "last week", age=timedelta(days=7))
    await report(rig, "routine", alert=False)
    await report(rig, "just now")
    await carry(rig, replace(rig.desk, kind="replay"))
    assert not inbox.messages
    await carry(rig)
    assert inbox.text.endswith("just now") and "\n" not in inbox.text


async def test_the_summary_is_made_once_a_day_by_one_worker(rig):
    await rig.open(alerts={"summary_hour_utc": 7})
    await log_daily_summary(rig.database, rig.desk, rig.desk.created)
    assert not await rig.events("summary")
    for days in (1, 1, 2):
        later = rig.desk.created + timedelta(days=days)
        await asyncio.gather(*(log_daily_summary(rig.database, rig.desk, later) for _ in range(3)))
    first, _ = await rig.events("summary")
    assert first.alert and first.message.startswith("equity 10,000.00 USDT: 0.00 in a day")
    assert "state: Opens no position now; No worker is guarding this desk\n" in first.message


async def test_a_silent_guard_stops_the_heartbeat_and_raises_one_alert(rig, inbox):
    await rig.open()
    await record_guard_round(rig.database, rig.desk.ledger_id)
    await heartbeat(rig.database, rig.name, inbox.heartbeat_url)
    await alert_if_unguarded(rig.database, await find_desk(rig.database, rig.name), wall_time())
    assert inbox.beats == 1 and not await rig.events("unguarded")

    await rig.database.execute("UPDATE ledgers SET guarded = now() - interval '5 min' WHERE desk = $1", rig.name)
    await heartbeat(rig.database, rig.name, inbox.heartbeat_url)
    for _ in range(2):
        await alert_if_unguarded(rig.database, await find_desk(rig.database, rig.name), wall_time())
    assert inbox.beats == len(await rig.events("unguarded")) == 1


async def test_a_retired_desk_sends_no_heartbeat(rig, inbox):
    await rig.open()
    await record_guard_round(rig.database, rig.desk.ledger_id)
    await retire_desk(rig.database, rig.desk)
    await heartbeat(rig.database, rig.name, inbox.heartbeat_url)
    assert inbox.beats == 0


async def test_the_test_alert_says_which_destination_failed(rig, inbox, monkeypatch):
    rig.configure()
    with Inbox() as broken:
        broken.status = 404
        monkeypatch.setenv("STEADYHAND_ALERT_URLS", f"{inbox.url} {broken.url}")
        monkeypatch.setenv("STEADYHAND_HEARTBEAT_URL", inbox.heartbeat_url)
        monkeypatch.setenv("STEADYHAND_LOG_LEVEL", "debug")
        done = await rig.command("test-alert", "--json")
    outcomes = {finding["check"]: finding["outcome"] for finding in done.json["findings"]}
    assert (done.code, outcomes) == (1, {"json": "ok", "json-2": "failed", "heartbeat": "ok"})
    assert len(inbox.messages) == 1 and SECRET not in done.out + done.err


@pytest.mark.parametrize("key", ["urls", "urls_env", "heartbeat_url", "heartbeat_url_env"])
def test_a_url_in_the_config_is_refused_and_not_repeated(key):
    with pytest.raises(UserError, match="environment variable") as refusal:
        build_settings({"alerts": {key: f"tgram://{SECRET}/1"}})
    assert SECRET not in str(refusal.value)


async def test_a_worker_refuses_an_unknown_url_and_names_it_by_its_place(rig, monkeypatch):
    rig.configure()
    monkeypatch.setenv("STEADYHAND_ALERT_URLS", f"json://127.0.0.1/a telegram:{SECRET}")
    done = await rig.command("worker")
    assert done.code == 2 and "URL 2 in STEADYHAND_ALERT_URLS" in done.err
    assert SECRET not in done.out + done.err
