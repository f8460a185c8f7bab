from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Annotated

import typer

from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from console.terminal import note, print_result
from steadyhand.errors import UserError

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
    amounts = {name: _amount(name, text) for name, text in given.items() if text is not None}
    await _send(desk_name_of(config, desk), as_json, action=context.info_name, symbol=symbol.upper(), **amounts)


@app.command()
@async_command
async def close(symbol: Symbol, config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Close the position at market, in any state of the desk."""
    await _send(desk_name_of(config, desk), as_json, action="close", symbol=symbol.upper())


async def _send(desk: str, as_json: bool, **fields: object) -> None:
    """Sends the order, waits for it and prints its result. Exits 1 unless it succeeded."""
    from console.desk_client import DeskClient, RequestRefused
    from steadyhand.execution.manual_order import ManualOrder
    from steadyhand.model.money import plain

    client = DeskClient(desk)
    try:
        saga = await client.start_order(ManualOrder.model_validate(fields))
        note(f"Waiting for {saga}. Ctrl-C leaves it running.")
        result = await client.wait_for_order(saga)
    except RequestRefused as refusal:
        print_result(f"Refused: {refusal}", as_json, refused=True)
        raise typer.Exit(1) from None
    intent, detail = result.intent, f": {result.detail}" if result.detail else ""
    message = f"{intent.proposal}: {intent.state}, {plain(intent.filled)} filled{detail}"
    print_result(message, as_json, saga=saga, state=intent.state, filled=intent.filled, refused=not result.succeeded)
    if not result.succeeded:
        raise typer.Exit(1)


def _amount(name: str, text: str) -> Decimal:
    with suppress(InvalidOperation):
        if Decimal("1e-15") <= (amount := Decimal(text)) <= Decimal("1e15"):
            return amount
    raise UserError(f"--{name} must be a number above zero, such as 1250.50, not {text!r}")
