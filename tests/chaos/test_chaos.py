"""A short chaos run. Its latencies are not judged here."""

import pytest

from tests.chaos.run import chaos, named_acts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("needs_services")]

ACTS = ((("weather", "freeze"), 4, 2), (("postgres",), 2, 1), (("temporal",), 2, 1), (("kill",), 4, 2))


async def test_under_every_kind_of_fault_the_exchange_and_the_ledger_agree(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYHAND_HOME", str(tmp_path))
    report = await chaos(tmp_path, acts=ACTS, orders=None)
    assert report.findings == {}
    assert {"worker kill", "worker freeze", "temporal restart", "postgres restart"} <= set(report.faults)
    assert report.orders >= 8


async def test_lies_a_reset_and_commands_during_an_outage_sell_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYHAND_HOME", str(tmp_path))
    report = await chaos(tmp_path, acts=named_acts("lies,reset,commands"), orders=None)
    assert report.findings == {}
    assert {"wrong ticker", "stale ticker", "wrong balance", "workflow reset"} <= set(report.faults)
