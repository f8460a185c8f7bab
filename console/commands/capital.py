import secrets
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Annotated

import typer

from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from console.terminal import note, print_result
from steadyhand.errors import UserError

app = typer.Typer(help="Change what the desk may use. It moves no money.", no_args_is_help=True)

Amount = Annotated[str, typer.Argument(metavar="AMOUNT", help="Such as 2500 or 0.05.")]
Asset = Annotated[str | None, typer.Argument(metavar="[ASSET]", help="The desk's currency, unless a coin is named.")]
Id = Annotated[str | None, typer.Option("--id", metavar="TEXT", help="A transfer acts once under the same id.")]
_NEGATIVE_AMOUNTS_REACH_THE_COMMAND = {"ignore_unknown_options": True}


@app.command(
    "remove",
    help="Take free money or coins from the desk, for you to withdraw. Exits 1 if it is refused.",
    context_settings=_NEGATIVE_AMOUNTS_REACH_THE_COMMAND,
)
@app.command(
    "add",
    help="Give the desk money or coins that its account holds and no desk uses. Exits 1 if it is refused.",
    context_settings=_NEGATIVE_AMOUNTS_REACH_THE_COMMAND,
)
@async_command
async def transfer(
    context: typer.Context,
    amount: Amount,
    asset: Asset = None,
    transfer_id: Id = None,
    config: Config = None,
    desk: DeskName = None,
    as_json: Json = False,
) -> None:
    from pydantic import ValidationError

    from console.desk_client import DeskClient
    from console.desk_results import RequestRefused
    from console.views.command_result import reply_to_failure
    from steadyhand.execution.transfer_request import TransferRequest

    given = {"action": context.info_name, "amount": _number(amount), "asset": asset and asset.upper()}
    given["id"] = secrets.token_hex(8) if transfer_id is None else transfer_id
    try:
        request = TransferRequest.model_validate(given)
    except ValidationError as error:
        rules = {
            "amount": f"AMOUNT must be above zero with at most 8 decimals, such as 1250.50, not {amount[:40]!r}",
            "asset": f"ASSET must be a name such as BTC, not {str(asset)[:40]!r}",
            "id": "--id takes up to 64 letters, digits and the signs _ . : -, and begins with a letter or a digit",
        }
        raise UserError(rules[str(error.errors()[0]["loc"][0])]) from None
    name = desk_name_of(config, desk)
    note(f"Sending the transfer {request.id}. With `--id {request.id}` it can be sent again, and still acts once.")
    try:
        result = await DeskClient(name).transfer(request)
    except RequestRefused as refusal:
        print_result(reply_to_failure(name, f"{request.action} capital", refusal), as_json, desk=name, refused=True)
        raise typer.Exit(1) from None
    print_result(result.message, as_json, desk=name, refused=False, **result.model_dump(exclude={"message"}))


def _number(text: str) -> Decimal | None:
    with suppress(InvalidOperation):
        if len(text) <= 40:
            return Decimal(text)
    return None
