from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from console.commands import async_command
from console.options import Config, DeskName, End, Json, date_of, desk_name_of
from console.terminal import note, print_json
from steadyhand.errors import UserError

if TYPE_CHECKING:
    from console.csv_export import CsvTable
    from steadyhand.tax.lots import Method

Records = Annotated[
    Literal["fills", "trades", "funding", "transfers", "tax"],
    typer.Argument(metavar="fills|trades|funding|transfers|tax"),
]
Year = Annotated[int | None, typer.Option(metavar="YYYY", min=1970, max=9999, help="For tax: the year, in UTC.")]
LotMethod = Annotated[
    Literal["fifo", "lifo", "hifo"] | None,
    typer.Option(metavar="fifo|lifo|hifo", help="For tax: sell the oldest lot first (default), newest or dearest."),
]
Layout = Annotated[
    Literal["lots", "koinly"] | None,
    typer.Option("--format", metavar="lots|koinly", help="For tax: disposals by lot (default), or a file for Koinly."),
]


@async_command
async def export(
    what: Records = "fills",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this file, not to stdout.")] = None,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="UTC. A trade counts when it closed.")] = None,
    end: End = None,
    year: Year = None,
    method: LotMethod = None,
    layout: Layout = None,
    config: Config = None,
    name: DeskName = None,
    as_json: Json = False,
) -> None:
    """Print the fills, closed trades, funding payments, transfers of capital or a year's gains for tax, as CSV."""
    from console.connections import stored_desk
    from console.csv_export import read_table

    if out and out.is_file() and out.suffix.lower() != ".csv":
        raise UserError(f"the export would replace {out}, which is not a CSV file; name one like {what}.csv")
    if what == "tax":
        if year is None or start or end:
            raise UserError("export tax covers one calendar year: give --year, and no --start or --end")
        if method and layout == "koinly":
            raise UserError("Koinly matches lots by its own settings, so --method does not go with --format koinly")
        table, notes = await _tax(desk_name_of(config, name), year, method or "fifo", koinly=layout == "koinly")
        _deliver(table, "rows", out, as_json)
        note(notes)
        return
    if year or method or layout:
        raise UserError(f"--year, --method and --format belong to export tax; export {what} takes --start and --end")
    since, until = date_of(start), date_of(end)
    if since and until and since >= until:
        raise UserError(f"the start, {since:%F}, must be before the end, {until:%F}, which is exclusive")
    async with stored_desk(desk_name_of(config, name)) as (database, desk):
        table = await read_table(database, desk, what, since, until)
    _deliver(table, "payments" if what == "funding" else what, out, as_json)


async def _tax(name: str, year: int, method: "Method", *, koinly: bool) -> tuple["CsvTable", str]:
    """Returns the year's rows, and the notes that go with them."""
    from console.connections import stored_desk
    from console.koinly_export import koinly_table
    from console.tax_export import tax_table
    from console.views.tax import tax_notes
    from steadyhand.clock import wall_time
    from steadyhand.store.tax import tax_records
    from steadyhand.tax.report import tax_report

    async with stored_desk(name) as (database, desk):
        ledger, journal, opening = await tax_records(database, desk)
    report = tax_report(ledger, desk.settings, journal, opening, method)
    rows = [row for row in report.rows if row.time.year == year]
    fills = [booking.fill for booking in journal.bookings if booking.fill.time.year == year]
    table = koinly_table(fills, rows, desk) if koinly else tax_table(rows, desk)
    return table, tax_notes(report, desk, ledger, year, method, wall_time(), koinly=koinly)


def _deliver(table: "CsvTable", noun: str, out: Path | None, as_json: bool) -> None:
    from console.csv_export import as_csv

    if out:
        try:
            out.write_text(as_csv(table), encoding="utf-8", newline="")
        except OSError as error:
            raise UserError(f"cannot write {out}: {error.strerror}") from None
        note(f"Wrote {len(table.rows):,} {noun} to {out}.")
    if as_json:
        print_json([dict(zip(table.header, row, strict=True)) for row in table.rows])
    elif not out:
        print(as_csv(table), end="", flush=True)
