from typing import Annotated

import typer

from console.options import Config, Data, End, Json, Preset, Start, date_of, settings_of
from console.terminal import strategy_progress

Samples = Annotated[
    int | None,
    typer.Option(
        min=1, max=100_000, help="Random bars to compare for each symbol. Default: 40, fewer past 10 symbols."
    ),
]


def lookahead(
    data: Data,
    start: Start = None,
    end: End = None,
    config: Config = None,
    preset: Preset = None,
    samples: Samples = None,
    as_json: Json = False,
) -> None:
    """Find agents that peek at later bars, need more history than they declare, or keep state. Exits 1 on a finding."""
    import asyncio

    from console.views.research import show_audits
    from steadyhand.market.recording import checked_span, read_market
    from steadyhand.research import lookahead as study

    settings = settings_of(config, preset)
    market = read_market(data, settings)
    span = checked_span(market, date_of(start), date_of(end))
    with strategy_progress("Agents") as advance:
        audits = asyncio.run(study.lookahead(settings, market, *span, samples, advance))
    show_audits(audits, as_json)
    if any(audit.findings for audit in audits):
        raise typer.Exit(1)
