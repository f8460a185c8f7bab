from datetime import timedelta

from steadyhand.home import home
from tests.live.rig import LiveRig
from workers.doctor import findings


async def complaints(rig, folder=None):
    found = [finding async for finding in findings(folder or home(), rig.settings)]
    assert all(bool(finding.remedy) == (finding.outcome != "ok") for finding in found)
    return {finding.check: finding.detail for finding in found if finding.outcome == "failed"}


async def test_without_services_it_says_so_and_still_checks_the_rest(rig, tmp_path):
    rig.configure()
    rig.exchange.outage = (503, "away")
    assert (await complaints(rig, tmp_path / "no-home")).keys() == {"postgres", "temporal", "data"}
    assert not (tmp_path / "no-home").exists()


async def test_it_finds_missing_workers_a_wrong_clock_and_old_bars(rig):
    await rig.open()
    now = rig.exchange.clock()
    rig.exchange.clock = lambda: now - timedelta(days=3).total_seconds()
    assert (await complaints(rig)).keys() == {"workers", "workflow", "guard", "clock", "data"}


async def test_it_finds_a_stop_and_coins_that_the_venue_lacks(rig):
    await rig.start()
    await rig.buy()
    assert not await complaints(rig)
    await rig.stop_worker()
    async with rig.venue.store.edit() as account:
        account.resting.clear()
        account.balances["BTC"] /= 2
    details = [f.detail async for f in findings(home(), rig.settings) if f.check == "ledger"]
    assert len(details) == 2 and "BTC, and the venue only" in details[0] and "no stop rests" in details[1]


async def test_it_does_not_hold_a_paper_ledger_against_a_live_account(rig):
    await rig.open()
    rig.configure(mode="live")
    found = await complaints(rig)
    assert "has a paper ledger" in found["desk"] and not found.keys() & {"key", "ledger"}


async def test_it_tries_a_live_key_before_the_desk_is_opened(endpoints, tmp_path, exchange, monkeypatch):
    async with LiveRig(endpoints, tmp_path) as rig:
        rig.trade_on(exchange)
        assert "STEADYHAND_EXCHANGE_KEY" in (await complaints(rig))["key"]
        for name, value in rig.key.items():
            monkeypatch.setenv(name, value)
        exchange.can_withdraw = True
        found = await complaints(rig)
    assert "withdrawals" in found and "key" not in found
    assert not exchange.seen("submit", "stop", "cancel")
