from datetime import timedelta
from decimal import Decimal

import pytest

from steadyhand.portfolio.book import Book
from steadyhand.risk.controls import apply_command
from steadyhand.risk.review import denials_for
from tests.support.memory import BTC, ETH, HOUR, PERPETUAL, codes, open_desk

DAY = timedelta(days=1)
NO_PERIOD_LIMITS = {"daily_loss_pct": 100, "weekly_loss_pct": 100}


async def equity_becomes(bench, equity, after=HOUR):
    bench.ledger.cash["USDT"] = bench.account.balances["USDT"] = Decimal(equity)
    await bench.skip(after)


def vetoes(bench, **signal):
    """Of an entry in BTC, apart from the candles having run out."""
    (proposal,) = bench.allocate(bench.signal(BTC, **signal)).proposals
    denials = denials_for(proposal, Book(bench.ledger, bench.desk.settings), bench.now)
    return [denial.code for denial in denials if denial.code != "stale_data"]


async def test_a_days_loss_stops_entries_until_midnight_even_if_it_is_won_back():
    bench = await open_desk({BTC: [100]})
    await equity_becomes(bench, 9701)
    assert vetoes(bench) == []
    await equity_becomes(bench, 9700)
    await equity_becomes(bench, 9900, 21 * HOUR)
    assert vetoes(bench) == ["daily_loss"]
    await bench.step()
    assert vetoes(bench) == []
    assert [event.alert for event in bench.events("daily_loss")] == [True]


async def test_a_loss_while_nobody_looked_counts_against_the_new_day():
    bench = await open_desk({BTC: [100]})
    await equity_becomes(bench, 9600, 30 * HOUR)
    assert vetoes(bench) == ["daily_loss"]


async def test_a_weeks_loss_stops_entries_until_monday():
    risk = {"daily_loss_pct": 100, "close_only_drawdown_pct": 50, "max_drawdown_pct": 50}
    bench = await open_desk({BTC: [100]}, risk=risk)
    await equity_becomes(bench, 9001, DAY)
    assert vetoes(bench) == []
    await equity_becomes(bench, 9000, DAY)
    await equity_becomes(bench, 9500, 5 * DAY - HOUR)
    assert vetoes(bench) == ["weekly_loss"]
    await bench.step()
    assert vetoes(bench) == []


async def test_drawdown_is_measured_from_the_peak():
    bench = await open_desk({BTC: [100]}, risk=NO_PERIOD_LIMITS)
    for equity, expected in [(12_300, []), (11_317, []), (11_316, ["drawdown"]), (11_071, ["drawdown"])]:
        await equity_becomes(bench, equity)
        assert vetoes(bench) == expected
    await equity_becomes(bench, 11_069)
    await equity_becomes(bench, 12_300)
    assert vetoes(bench) == ["halted"]
    assert len(bench.events("halt")) == 1


async def test_close_only_ends_with_a_recovery():
    bench = await open_desk({BTC: [100]}, risk=NO_PERIOD_LIMITS)
    await equity_becomes(bench, 9200)
    await equity_becomes(bench, 9300)
    assert vetoes(bench) == []


async def test_a_reset_lifts_the_halt_and_measures_from_here_but_keeps_the_days_limit():
    bench = await open_desk({BTC: [100]}, risk={"weekly_loss_pct": 100})
    await equity_becomes(bench, 8900)
    apply_command(bench.ledger, "reset", bench.now)
    await bench.step()
    assert (vetoes(bench), bench.ledger.risk.book.peak) == (["daily_loss"], 8900)


@pytest.mark.parametrize("equity", [9150, 8900], ids=["close only", "halted"])
async def test_a_state_that_a_drawdown_set_is_lifted_after_thirty_days_with_an_alert(equity):
    bench = await open_desk({BTC: [100]})
    await equity_becomes(bench, equity)
    await bench.skip(30 * DAY - HOUR)
    assert "drawdown" in vetoes(bench)
    await bench.step()
    assert vetoes(bench) == []
    assert [event.alert for event in bench.events("reset")] == [True]


@pytest.mark.parametrize(
    ("days", "switch", "code"), [(0, "resume", "halted"), (30, "halt", "halted"), (30, "pause", "paused")]
)
async def test_time_lifts_nothing_that_the_operator_set_or_when_it_is_turned_off(days, switch, code):
    bench = await open_desk({BTC: [100]}, risk={"auto_reset_days": days})
    await equity_becomes(bench, 8900)
    apply_command(bench.ledger, switch, bench.now)
    await bench.skip(400 * DAY)
    assert code in vetoes(bench)


async def test_giving_a_command_twice_reports_it_once():
    bench = await open_desk({BTC: [100]})
    for switch in ("pause", "pause", "resume", "resume", "halt", "halt", "resume"):
        apply_command(bench.ledger, switch, bench.now)
    await bench.guard()
    assert [event.kind for event in bench.journal.events] == ["pause", "resume", "halt"]
    assert vetoes(bench) == ["halted"]


async def round_trips(bench, count):
    for _ in range(count):
        await bench.order("buy", ETH, 100, 50)
        await bench.step()
        await bench.order("close", ETH)


async def test_five_losses_in_a_row_start_a_cooldown_and_a_win_starts_the_count_again():
    closes = [99, 98, 97, 96, 97, 96, 95, 94, 93, 92]
    bars = [
        (before, max(before, close), min(before, close), close)
        for before, close in zip([100, *closes], closes, strict=False)
    ]
    bench = await open_desk({BTC: [100], ETH: bars})
    await round_trips(bench, 9)
    assert vetoes(bench) == []
    await round_trips(bench, 1)
    await bench.guard()
    await bench.skip(timedelta(minutes=59))
    assert vetoes(bench) == ["cooldown"]
    await bench.skip(timedelta(minutes=1))
    assert vetoes(bench) == []


async def test_a_reversal_whose_exit_is_the_last_loss_does_not_open():
    bench = await open_desk({PERPETUAL: [(100, 100, 99, 99)]}, risk={"max_losses_in_a_row": 1})
    await bench.decide(bench.signal(PERPETUAL))
    await bench.step()
    await bench.decide(bench.signal(PERPETUAL, -1))
    assert not bench.held(PERPETUAL)
    assert "cooldown" in bench.events("order_abandoned")[0].message


@pytest.mark.parametrize(
    ("limit", "code", "lasts"),
    [("daily_loss_pct", "mandate_daily_loss", 23 * HOUR), ("max_drawdown_pct", "mandate_drawdown", 30 * DAY)],
)
async def test_a_mandates_loss_stops_that_strategy_alone(limit, code, lasts):
    bench = await open_desk({BTC: [100], ETH: [(100, 100, 96, 96)]}, mandates={"alpha": {limit: 0.5}})
    await bench.decide(bench.signal(ETH, stop=95.9))
    await bench.step()
    assert (vetoes(bench), vetoes(bench, strategy="beta")) == ([code], [])
    assert list(map(codes, await bench.decide(bench.signal(ETH, 0)))) == [[]]
    await bench.skip(lasts - HOUR)
    assert vetoes(bench) == [code]
    await bench.step()
    assert vetoes(bench) == []
