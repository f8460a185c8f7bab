"""Choosing a desk's symbols and copying their candles to Postgres, which the `market_data` agent does first."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from activities.desks import OpenDesk
from steadyhand.clock import Clock
from steadyhand.errors import Unavailable, UserError
from steadyhand.market.market import missing_bar
from steadyhand.model.journal import Event
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.universe import due_refresh, traded_symbols


async def refresh_universe(desk: OpenDesk, time: datetime, clock: Clock) -> Ledger:
    """Chooses the members again if that is due, and returns the ledger. If it fails, the next cycle tries again."""
    ledger, universe = await desk.ledger.read(), desk.settings.universe
    if not (universe and (due := due_refresh(ledger, desk.settings, time))):
        return ledger
    refresh, problem = None, ""
    try:
        async with asyncio.timeout(desk.refresh_seconds):
            refresh = await desk.candidates.refresh(universe, due, clock, desk.members_to_confirm(ledger))
    except Unavailable as error:
        problem = str(error)
    except TimeoutError:
        problem = f"the candidates' candles were not all read within {desk.refresh_seconds:.0f} s"
    async with desk.ledger.edit() as ledger:
        if refresh:
            refresh.apply(ledger, clock.now())
        else:
            message = f"the universe keeps its members until the next cycle: {problem}"
            ledger.log_event(clock.now(), "universe_delayed", message, alert=True)
    return ledger


async def copy_market(desk: OpenDesk, ledger: Ledger, time: datetime) -> dict[str, Event | None]:
    """Copies the candles of the traded symbols and the references, and returns each one's problem, if it has one."""
    symbols, depth = traded_symbols(ledger, desk.settings), desk.stored.setup.lineup.depth
    halted = ledger.universe.halted
    problems = await _copy_all(desk, [symbol for symbol in symbols if symbol not in depth.references], halted, time)
    return problems | await _copy_all(desk, depth.references, halted, time, beside=symbols)


async def _copy_all(
    desk: OpenDesk, symbols: Sequence[str], halted: Collection[str], time: datetime, beside: Sequence[str] = ()
) -> dict[str, Event | None]:
    copies = (_copy(desk, symbol, time, beside, waits=symbol not in halted) for symbol in symbols)
    return dict(zip(symbols, await asyncio.gather(*copies), strict=True))


async def _copy(desk: OpenDesk, symbol: str, time: datetime, beside: Sequence[str], *, waits: bool) -> Event | None:
    """Copies the symbol's candles to Postgres, and returns any problem. Old candles allow exits, and no entries."""
    depth = desk.past.deepened(symbol, desk.stored.setup.lineup.depth, beside, time)
    try:
        while not await desk.past.copy_candles(desk.market, symbol, depth, time):
            if not waits:
                return missing_bar(symbol, time, alert=False)
            if problem := await desk.market.wait_for_bar(symbol, time):
                return problem
    except Unavailable as error:
        return Event(time, "market_down", f"no candles for {symbol}: {error}", alert=True)
    try:
        if depth.funding:
            await desk.past.copy_funding(desk.market, symbol, depth, time)
    except Unavailable as error:
        return Event(time, "stale_data", f"no funding rates for {symbol}: {error}", alert=True)
    return None


async def copy_for_drift(desk: OpenDesk, time: datetime) -> None:
    """Copies what only the backtest of the desk's days reads, one request at a time, and leaves out what fails.

    That is the bars in which a universe's former members were last traded, and funding rates that no agent uses.
    """
    settings, depth = desk.settings, desk.stored.setup.lineup.depth
    needs_rates = settings.perpetual and not depth.funding and time.minute == 0
    if not (settings.universe or needs_rates):
        return
    traded, earlier = traded_symbols(await desk.ledger.read(), settings), dict[str, str]()
    if settings.universe:
        for before in (time, time - timedelta(seconds=settings.bar_seconds)):
            earlier |= (await desk.cycles.previous(before, "market_data")).views
    for symbol in dict.fromkeys((*traded, *earlier)):
        with suppress(Unavailable, UserError):
            if symbol not in traded:
                await desk.past.copy_candles(desk.market, symbol, depth, time)
            if settings.perpetual and (needs_rates or symbol not in traded):
                await desk.past.copy_funding(desk.market, symbol, depth, time)
