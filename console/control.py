"""The commands that speak to a running desk."""

from decimal import Decimal, InvalidOperation
from typing import Annotated

import typer

from console.options import Config, DeskName, Json, Preset
from steadyhand.errors import UserError

order = typer.Typer(help="Send a manual order, through risk.", no_args_is_help=True)

Symbol = Annotated[str, typer.Argument(metavar="SYMBOL", help="Such as BTC/USDT.")]
Notional = Annotated[str, typer.Option("--notional", metavar="N", help="The value, in the desk's currency.")]
Stop = Annotated[str, typer.Option("--stop", metavar="PRICE", help="Where the position is closed at a loss.")]
Limit = Annotated[str | None, typer.Option("--limit", metavar="PRICE", help="Rest at this price until the timeout.")]
Target = Annotated[str | None, typer.Option("--target", metavar="PRICE", help="Where the guard takes the profit.")]


def status(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Show the desk's state, health and positions. Exits 1 if no worker answers."""
    from console import messaging

    messaging.status(config, desk, as_json)


def pause(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Open nothing new. The guard, stops and exits go on."""
    from console import messaging

    messaging.switch("pause", config, desk, as_json)


def resume(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Allow entries again after a pause."""
    from console import messaging

    messaging.switch("resume", config, desk, as_json)


def halt(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """The kill switch: cancel the cycle and resting entries, keep the stops. It holds until `reset`."""
    from console import messaging

    messaging.switch("halt", config, desk, as_json)


def flatten(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Halt, and close every position of the trading book."""
    from console import messaging

    messaging.switch("flatten", config, desk, as_json)


def reset(
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only clear what this agent has learned.")] = None,
    config: Config = None,
    desk: DeskName = None,
    as_json: Json = False,
) -> None:
    """Lift a halt or a close-only state, and measure drawdown from here."""
    from console import messaging

    messaging.reset(agent, config, desk, as_json)


def reconfigure(config: Config = None, preset: Preset = None, as_json: Json = False) -> None:
    """Apply the edited config to the running desk."""
    from console import messaging

    messaging.reconfigure(config, preset, as_json)


@order.command("sell", help="Sell a perpetual short, with a stop. Waits for the order, and exits 1 if it is refused.")
@order.command("buy", help="Buy, with a stop. Waits for the order, and exits 1 if it is refused.")
def enter(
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
    from console import messaging

    given = {"notional": notional, "stop": stop, "limit": limit, "target": target}
    amounts = {name: _amount(name, text) for name, text in given.items() if text is not None}
    messaging.order({"action": context.info_name, "symbol": symbol.upper(), **amounts}, config, desk, as_json)


@order.command()
def close(symbol: Symbol, config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Close the position at market, in any state of the desk."""
    from console import messaging

    messaging.order({"action": "close", "symbol": symbol.upper()}, config, desk, as_json)


def _amount(name: str, text: str) -> Decimal:
    try:
        if Decimal("1e-15") <= (amount := Decimal(text)) <= Decimal("1e15"):
            return amount
    except InvalidOperation:
        pass
    raise UserError(f"--{name} must be a number above zero, such as 1250.50, not {text!r}")
