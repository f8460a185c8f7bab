import typer

from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from console.terminal import print_result


@async_command
async def retire(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """End a flat desk for good, free its claim on the account and keep its records. Exits 1 if it is refused."""
    from console.desk_client import DeskClient
    from console.desk_results import RequestRefused
    from console.views.capital import reply_to_retirement
    from console.views.command_result import reply_to_failure

    name = desk_name_of(config, desk)
    try:
        result = await DeskClient(name).retire()
    except RequestRefused as refusal:
        print_result(reply_to_failure(name, "retire", refusal), as_json, desk=name, refused=True)
        raise typer.Exit(1) from None
    ledger = result.ledger
    print_result(
        reply_to_retirement(result),
        as_json,
        desk=name,
        refused=False,
        retired=ledger.retired,
        repeated=result.repeated,
        equity=ledger.equity(),
        pnl=ledger.profit(),
        released={asset: amount for asset, amount in ledger.holdings().items() if amount > 0},
    )
