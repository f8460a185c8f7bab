"""The commands that look at what a desk did, or would do."""

from typing import Annotated

import typer

from console.options import Config, DeskName, Json, Preset


def trades(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """List the closed trades."""
    from console import records

    records.trades(config, desk, as_json)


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
