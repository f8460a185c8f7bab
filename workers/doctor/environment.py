"""Checks of the environment's secrets, and of the exchange's public data and clock."""

import os
from collections.abc import AsyncIterator, Iterator

from steadyhand.alerts.destinations import destinations, heartbeat_url
from steadyhand.clock import WallClock, wall_time
from steadyhand.errors import Unavailable, UserError
from steadyhand.execution.membership import CandidateReader
from steadyhand.market.exchange import ExchangeMarket
from steadyhand.model.timeframe import epoch
from steadyhand.portfolio.universe import last_refresh
from steadyhand.settings.desk import Settings
from steadyhand.venues.preflight import judge_clock
from workers.doctor.finding import Finding

_LATE_BAR_SECONDS = 60


def check_secrets(settings: Settings) -> Iterator[Finding]:
    for model in settings.models:
        if variable := model.api_key_env:
            if os.environ.get(variable, "").strip():
                yield Finding("model key", "ok", f"{variable} is set for {model.model}; it was not tried")
            else:
                remedy = f"Set {variable} for the workers on the llm queue."
                yield Finding("model key", "failed", f"{model.model} has no key here", remedy)
    alerts = settings.alerts
    try:
        if found := destinations(alerts.urls_env):
            yield Finding("alerts", "ok", f"they go to {', '.join(each.channel for each in found)}")
        else:
            remedy = f"Set {alerts.urls_env}, and try it with `steadyhand test-alert`."
            yield Finding("alerts", "warning", "they are stored, and sent nowhere", remedy)
        if heartbeat_url(alerts):
            yield Finding("heartbeat", "ok", f"every {alerts.heartbeat_seconds:g} s while the desk is guarded")
        else:
            remedy = f"Set {alerts.heartbeat_url_env} to the URL of a monitor that expects regular calls."
            yield Finding("heartbeat", "warning", "nobody would hear that this machine has died", remedy)
    except UserError as error:
        yield Finding("alerts", "failed", str(error), "Correct the variable. No worker starts with it as it is.")


async def check_market_data(settings: Settings) -> AsyncIterator[Finding]:
    exchange = ExchangeMarket(settings.exchange)
    try:
        now, late, symbols = wall_time(), [], list(settings.symbols)
        if universe := settings.universe:
            chosen = await CandidateReader(exchange).selection(universe, last_refresh(universe, now), WallClock())
            symbols, detail = chosen.members, chosen.describe([], chosen.members, ())
            remedy = "Check universe.quote, universe.min_age_days and universe.exclude."
            yield Finding("universe", "ok", detail) if symbols else Finding("universe", "failed", detail, remedy)
        for symbol in symbols:
            await exchange.quote(symbol, now)
            bars = await exchange.candles(symbol, settings.timeframe, now, 1)
            if not len(bars) or epoch(now) - bars.close_time[-1] > settings.bar_seconds + _LATE_BAR_SECONDS:
                late.append(symbol)
        if late:
            remedy = "See whether the exchange has suspended it. The desk opens nothing on old bars."
            yield Finding("data", "failed", f"the latest bar is missing for {', '.join(late)}", remedy)
        else:
            yield Finding("data", "ok", f"{exchange.source} has a price and the latest bar for every symbol")
        yield await _clock(exchange)
    except UserError as error:
        yield Finding("data", "failed", str(error), "Correct `symbols` or `timeframe` in the config.")
    except Unavailable as error:
        yield Finding("data", "failed", str(error), "Check the network, and that the exchange serves this country.")
    finally:
        await exchange.close()


async def _clock(exchange: ExchangeMarket) -> Finding:
    remedy = "`timedatectl set-ntp true` keeps this machine's clock right."
    try:
        check = judge_clock(await exchange.clock_offset())
    except Unavailable:
        return Finding("clock", "warning", "the exchange does not tell its time", remedy)
    return Finding("clock", check.outcome, check.detail, None if check.outcome == "ok" else remedy)
