"""One recording, backtested and replayed."""

from console.running.replay import stored_run
from steadyhand.cycle.roster import assemble
from tests.support.backtests import checked_backtest, with_working_deciders
from workers.launch import open_replay, start_desk
from workers.queues import queues_of
from workers.worker import serving
from workflows.desk import MOST_EVENTS


async def both_runs(client, database, settings, recording, most_events=MOST_EVENTS):
    roster = assemble(settings)
    market = recording.load(roster.settings)
    desk = await open_replay(database, roster, recording, market)
    async with serving(client, database, queues_of(desk.settings)):
        await (await start_desk(client, desk, most_events)).result()
    replayed = with_working_deciders(await stored_run(database, desk, market))
    return await checked_backtest(settings, recording.load(roster.settings), recording.start, recording.end), replayed


def assert_equal_runs(backtested, replayed):
    def fills(run):
        return [(f.time, f.symbol, f.side, f.quantity, f.price, f.fee) for f in (b.fill for b in run.journal.bookings)]

    assert (replayed.cycles, replayed.failed_cycles) == (backtested.cycles, 0)
    assert fills(replayed) == fills(backtested)
    assert replayed.journal.equity == backtested.journal.equity
    assert [t.pnl for t in replayed.journal.trades] == [t.pnl for t in backtested.journal.trades]
    assert replayed.vetoes == backtested.vetoes
    assert replayed.skips == backtested.skips
    assert replayed.errors == backtested.errors
    assert set(replayed.agents) == set(backtested.agents)
