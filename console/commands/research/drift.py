from typing import Annotated

import typer

from console.commands import async_command
from console.options import Config, DeskName, End, Json, Start, date_of, desk_name_of

Days = Annotated[
    int | None, typer.Option(min=1, max=36_500, metavar="N", help="The days before the end. Default: drift.days.")
]
Cost = Annotated[str | None, typer.Option(metavar="PCT", help="Backtest with this, and not the desk's own.")]


@async_command
async def drift(
    config: Config = None,
    name: DeskName = None,
    start: Start = None,
    end: End = None,
    days: Days = None,
    fee_pct: Cost = None,
    slippage_pct: Cost = None,
    as_json: Json = False,
) -> None:
    """Set a desk against the backtest of the same days, explain the gap in profit, and suggest costs."""
    from console.connections import stored_desk
    from console.views.drift import show_drift
    from steadyhand.research.drift.measure import desk_window, measure_drift
    from steadyhand.research.drift.window import Span

    span, given = Span(date_of(start), date_of(end), days), {"fee_pct": fee_pct, "slippage_pct": slippage_pct}
    costs = {key: text.removesuffix("%") for key, text in given.items() if text is not None}
    async with stored_desk(desk_name_of(config, name)) as (database, desk):
        measured = await measure_drift(database, desk, await desk_window(database, desk, span), costs)
    show_drift(measured, as_json)
