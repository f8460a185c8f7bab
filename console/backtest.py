"""The `backtest` command."""

from console.options import Config, Data, End, Json, Preset, Start, date_of, settings_of
from console.terminal import progress


def backtest(
    data: Data,
    start: Start = None,
    end: End = None,
    config: Config = None,
    preset: Preset = None,
    as_json: Json = False,
) -> None:
    """Run the desk over recorded candles, in this process."""
    import asyncio

    from console.summary import show
    from steadyhand.market.recording import checked_span, read_market
    from steadyhand.research import backtest as engine
    from steadyhand.research.summary import summarize

    settings, dates = settings_of(config, preset), (date_of(start), date_of(end))
    market = read_market(data, settings)
    span = checked_span(market, *dates)
    with progress("Backtest") as advance:
        run = asyncio.run(engine.backtest(settings, market, *span, advance))
    show(summarize(run), as_json)
