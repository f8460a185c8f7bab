from typing import Annotated

import typer

from console.amounts import amount_of
from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from console.terminal import note, print_result

app = typer.Typer(help="Send a manual order, through risk.", no_args_is_help=True)

Symbol = Annotated[str, typer.Argument(metavar="SYMBOL", help="Such as BTC/USDT.")]
Notional = Annotated[str, typer.Option("--notional", metavar="N", help="The value, in the desk's currency.")]
Stop = Annotated[str, typer.Option("--stop", metavar="PRICE", help="Where the position is closed at a loss.")]
Limit = Annotated[str | None, typer.Option("--limit", metavar="PRICE", help="Rest at this price until the timeout.")]
Target = Annotated[str | None, typer.Option("--target", metavar="PRICE", help="Where the guard takes the profit.")]


@app.command("sell", help="Sell a perpetual short, with a stop. Waits for the order, and exits 1 if it is refused.")
@app.command("buy", help="Buy, with a stop. Waits for the order, and exits 1 if it is refused.")
@async_command
async def enter(
    context: typer.Context,
    symbol: Symbol,
    notional: Notional,
    stop: Stop,
    limit: Limit = None,
    target: Target = None,
    config: Config = None,
    desk: DeskName = None,
    as_json: Json = False,
) -> None:
    given = {"notional": notional, "stop": stop, "limit": limit, "target": target}
    amounts = {name: amount_of(f"--{name}", text) for name, text in given.items() if text is not None}
    await _send(desk_name_of(config, desk), as_json, action=context.info_name, symbol=symbol.upper(), **amounts)


@app.command()
@async_command
async def close(symbol: Symbol, config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Close the position at market, in any state of the desk."""
    await _send(desk_name_of(config, desk), as_json, action="close", symbol=symbol.upper())


@app.command("move-stop")
@async_command
async def move_stop(
    symbol: Symbol,
    price: Annotated[str, typer.Argument(metavar="PRICE", help="The new stop.")],
    config: Config = None,
    desk: DeskName = None,
    as_json: Json = False,
) -> None:
    """Move the position's stop. A tighter one passes in any state of the desk, and a wider one goes through risk."""
    stop = amount_of("PRICE", price)
    await _send(desk_name_of(config, desk), as_json, action="move_stop", symbol=symbol.upper(), stop=stop)


async def _send(desk: str, as_json: bool, **fields: object) -> None:
    """Sends the order, waits for it and prints its result. Exits 1 unless it succeeded."""
    from console.desk_client import DeskClient
    from console.desk_results import OrderResult, RequestRefused, StopResult
    from console.views.command_result import action_of, reply_to, reply_to_failure
    from steadyhand.execution.manual_order import ManualOrder

    client, order = DeskClient(desk), ManualOrder.model_validate(fields)
    result: OrderResult | StopResult
    try:
        saga = await client.start_order(order)
        note(f"Waiting for {saga}. Ctrl-C leaves it running.")
        if order.action == "move_stop":
            result = await client.wait_for_stop(saga, order.symbol)
            figures: dict[str, object] = {"stop": result.stop, "resting": result.resting}
        else:
            result = await client.wait_for_order(saga)
            figures = {"state": result.intent.state, "filled": result.intent.filled}
    except RequestRefused as refusal:
        print_result(reply_to_failure(desk, action_of(order), refusal), as_json, desk=desk, refused=True)
        raise typer.Exit(1) from None
    print_result(reply_to(result), as_json, desk=desk, saga=saga, **figures, refused=not result.succeeded)
    if not result.succeeded:
        raise typer.Exit(1)
