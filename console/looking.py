"""The commands that look at what a desk did, or would do."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from console.options import Config, DeskName, End, Json, Preset, date_of


def trades(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """List the closed trades."""
    from console import records

    records.trades(config, desk, as_json)


def export(
    what: Annotated[Literal["fills", "trades"], typer.Argument(metavar="fills|trades")] = "fills",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this file, not to stdout.")] = None,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="UTC. A trade counts when it closed.")] = None,
    end: End = None,
    config: Config = None,
    desk: DeskName = None,
    as_json: Json = False,
) -> None:
    """Print the fills, or the closed trades, as CSV."""
    from console.export import export

    export(what, out, date_of(start), date_of(end), config, desk, as_json)


def explain(
    cycle: Annotated[
        str | None, typer.Argument(metavar="[CYCLE]", help="A cycle's id, or an order's. Default: the latest cycle.")
    ] = None,
    config: Config = None,
    desk: DeskName = None,
    as_json: Json = False,
) -> None:
    """Show a decision: its inputs, each agent's view, the scores, every rule's verdict, the orders."""
    from console import records

    records.explain(cycle, config, desk, as_json)


def advise(
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL", help="One of the desk's symbols.")],
    config: Config = None,
    preset: Preset = None,
    as_json: Json = False,
) -> None:
    """Show every agent's present view and the verdict. It sends no order."""
    from console import records

    records.advice(symbol.upper(), config, preset, as_json)
