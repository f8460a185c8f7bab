import asyncio
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from steadyhand.config import amend
from steadyhand.model.intent import Proposal
from steadyhand.research.backtest import execute
from steadyhand.risk.approval import approval_problem
from steadyhand.risk.controls import apply_command
from tests.support.memory import BTC, ETH, HOUR, START, open_desk


async def approved(**signal):
    bench = await open_desk({ETH: [100], BTC: [100]})
    (verdict,) = bench.verdicts(bench.signal(ETH, **{"exposure": 0.5} | signal))
    return bench, verdict.proposal


def amounts(low, high):
    return st.decimals(low, high, places=2)


# Each leaves an order that the limits would allow, so that only the signature stands in its way.
CHANGES = st.one_of(
    st.tuples(st.just("order"), st.just("quantity"), amounts(10, 20)),
    st.tuples(st.just("order"), st.just("price"), amounts(100, "100.49")),
    st.tuples(st.just("terms"), st.just("stop"), amounts(95, "97.99")),
    st.tuples(st.just("terms"), st.just("target"), amounts(101, 200)),
    st.tuples(st.just("approval"), st.just("signature"), st.text(max_size=64)),
    st.sampled_from(
        [
            ("order", "symbol", BTC),
            ("order", "client_id", "0" * 32),
            ("order", "kind", "limit"),
            ("order", "seen_price", Decimal(1)),
            ("terms", "time_limit_minutes", 5),
            ("terms", "confidence", 1.0),
            ("approval", "expires", START + HOUR),
            (None, "approval", None),
            (None, "strategy", "manual"),
            (None, "role", "rebalance"),
            (None, "role", "exit"),
            (None, "exposure", 1.0),
            (None, "rest_until", START + HOUR),
        ]
    ),
)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(CHANGES)
def test_a_changed_order_is_not_sent(change):
    async def run():
        bench, proposal = await approved()
        part, name, value = change
        fields = {part: replace(getattr(proposal, part), **{name: value})} if part else {name: value}
        await execute(bench.desk, replace(proposal, **fields))
        assert bench.account.sequence == 0

    asyncio.run(run())


@pytest.mark.parametrize(("seconds", "orders"), [(300, 1), (301, 0)])
async def test_an_approval_lasts_five_minutes_by_the_desks_clock(seconds, orders):
    bench = await open_desk({ETH: [100]})
    bench.desk.clock.market_time = START + HOUR - timedelta(seconds=seconds)
    proposal = (await bench.ask("buy", ETH, 500, 98)).proposal
    bench.desk.clock.market_time = START + HOUR
    await execute(bench.desk, proposal)
    assert len(bench.sent("buy")) == orders


async def test_an_approval_is_honoured_once_even_after_its_position_has_closed():
    bench = await open_desk({ETH: [100]})
    proposal = await bench.order("buy", ETH, 500, 98)
    await execute(bench.desk, proposal)
    await bench.order("close", ETH)
    await execute(bench.desk, proposal)
    assert (len(bench.sent("buy")), bench.held(ETH)) == (1, 0)


@pytest.mark.parametrize("other", [{"name": "other"}, {"mode": "live"}, {}], ids=["desk", "mode", "key"])
async def test_an_approval_holds_for_one_desk_mode_and_key(other):
    bench, proposal = await approved()
    key = bench.desk.signing_key if other else b"another key"
    assert "does not match" in approval_problem(proposal, amend(bench.desk.settings, other), key, START)


async def test_an_approval_survives_json():
    bench, proposal = await approved(exposure=1, confidence=1, leverage=1, time_limit_minutes=480, target=110)
    adapter = TypeAdapter(Proposal)
    travelled = adapter.validate_json(adapter.dump_json(proposal))
    assert approval_problem(travelled, bench.desk.settings, bench.desk.signing_key, START) is None


@pytest.mark.parametrize("switch", ["pause", "halt"])
async def test_an_approved_entry_is_not_sent_once_the_desk_has_stopped(switch):
    bench, proposal = await approved()
    apply_command(bench.ledger, switch, START)
    await execute(bench.desk, proposal)
    assert bench.sent("buy") == []


async def test_two_approvals_that_each_fit_cannot_pass_a_limit_together():
    bench = await open_desk({ETH: [100]})
    for verdict in [await bench.ask("buy", ETH, 1500, 98), await bench.ask("buy", ETH, 1500, 98)]:
        assert not verdict.denials
        await execute(bench.desk, verdict.proposal)
    assert bench.held(ETH) == 15


async def test_an_exit_sells_no_more_than_the_ledger_holds():
    bench = await open_desk({ETH: [100]})
    bench.account.balances["ETH"] = Decimal(50)
    await bench.order("buy", ETH, 500, 98)
    proposal = (await bench.ask("close", ETH)).proposal
    await execute(bench.desk, replace(proposal, order=replace(proposal.order, quantity=Decimal(55))))
    assert bench.account.balances["ETH"] == 50
