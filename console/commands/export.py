from pathlib import Path
from typing import Annotated, Literal

import typer

from console.commands import async_command
from console.options import Config, DeskName, End, Json, date_of, desk_name_of
from console.terminal import note, print_json
from steadyhand.errors import UserError


@async_command
async def export(
    what: Annotated[Literal["fills", "trades", "funding"], typer.Argument(metavar="fills|trades|funding")] = "fills",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this file, not to stdout.")] = None,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="UTC. A trade counts when it closed.")] = None,
    end: End = None,
    config: Config = None,
    name: DeskName = None,
    as_json: Json = False,
) -> None:
    """Print the fills, the closed trades or the funding payments as CSV."""
    from console.connections import stored_desk
    from console.csv_export import as_csv, read_table

    since, until = date_of(start), date_of(end)
    if since and until and since >= until:
        raise UserError(f"the start, {since:%F}, must be before the end, {until:%F}, which is exclusive")
    if out and out.is_file() and out.suffix.lower() != ".csv":
        raise UserError(f"the export would replace {out}, which is not a CSV file; name one like {what}.csv")

    async with stored_desk(desk_name_of(config, name)) as (database, desk):
        table = await read_table(database, desk, what, since, until)
    if out:
        try:
            out.write_text(as_csv(table), encoding="utf-8", newline="")
        except OSError as error:
            raise UserError(f"cannot write {out}: {error.strerror}") from None
        note(f"Wrote {len(table.rows):,} {'payments' if what == 'funding' else what} to {out}.")
    if as_json:
        print_json([dict(zip(table.header, row, strict=True)) for row in table.rows])
    elif not out:
        print(as_csv(table), end="")
