"""The notes that go with a tax export: what it covers, how it adds up to the desk's profit, and what it leaves out."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from steadyhand.model.account import Correction
from steadyhand.model.money import ZERO, plain
from steadyhand.portfolio.ledger import Ledger
from steadyhand.store.desks import StoredDesk
from steadyhand.tax.gains import Realised
from steadyhand.tax.lots import Method
from steadyhand.tax.report import TaxReport

_PARTS = {
    "coins": ("sale", "swap", "fee"),
    "perpetuals": ("long", "short"),
    "funding": ("funding",),
}


def tax_notes(
    report: TaxReport, desk: StoredDesk, ledger: Ledger, year: int, method: Method, now: datetime, *, koinly: bool
) -> str:
    name, currency = desk.settings.name, ledger.currency
    rows = [row for row in report.rows if row.time.year == year]
    lines = [f"Desk {name}, the year {year} in UTC, by {method.upper()}, in {currency}."]
    if desk.kind != "live":
        lines.append(f"This is a {desk.kind} desk. Its trades were simulated, so none of them belongs in a tax return.")
    if not rows:
        years = sorted({row.time.year for row in report.rows})
        others = f"Years with something: {', '.join(map(str, years))}." if years else "Nor was anything in other years."
        lines.append(f"Nothing was realised in {year}. {others}")
    if year >= now.year and desk.kind != "replay" and not ledger.retired:
        lines.append(f"{year} has not ended, so export it again when it has.")
    lines += ["", *_reconciliation(report, rows, year), ""]
    lines += _cautions(report, rows, ledger, year, koinly)
    lines.append(_LEFT_OUT_OF_KOINLY if koinly else _LEFT_OUT.format(currency=currency))
    lines.append("This is a record of the desk's trades, and no tax advice.")
    return "\n".join(lines)


_LEFT_OUT = (
    "Left out: coins and trades outside this desk, gains on {currency} itself, conversion to your tax currency, "
    "your country's rules (pooling, wash sales, its tax year), and the costs of models and servers."
)
_LEFT_OUT_OF_KOINLY = (
    "Koinly matches lots and prices by its own settings, so its totals will differ from these. "
    "Left out: deposits, withdrawals, what the desk began with or was given, and trades outside this desk. "
    "Import the earlier years too, and nothing that Koinly already reads from the exchange."
)


def _reconciliation(report: TaxReport, rows: list[Realised], year: int) -> list[str]:
    """Lists the amounts with every digit, so that they can be added up by hand."""
    figures = [
        (f"Realised in {year}: {part}", _total([row for row in rows if row.kind in kinds]))
        for part, kinds in _PARTS.items()
        if any(row.kind in kinds for row in rows)
    ] or [(f"Realised in {year}", ZERO)]
    others = {
        "Realised in earlier years": _total([row for row in report.rows if row.time.year < year]),
        "Realised in later years": _total([row for row in report.rows if row.time.year > year]),
        "Unrealised, on coins that left without a sale": report.unrealised_removed,
        "Not explained by the journal": report.unexplained,
    }
    figures += [(label, amount) for label, amount in others.items() if amount]
    figures.append(("Unrealised, at the desk's latest prices", report.unrealised_held))
    figures.append(("= The desk's profit", report.profit))
    parts = [(label, *plain(amount).partition(".")) for label, amount in figures]
    left, whole = (max(len(each[column]) for each in parts) for column in (0, 1))
    return [f"  {label:<{left}}  {units:>{whole}}{point}{decimals}" for label, units, point, decimals in parts]


def _cautions(report: TaxReport, rows: list[Realised], ledger: Ledger, year: int, koinly: bool) -> Iterator[str]:
    if report.unexplained or report.unexplained_coins:
        coins = "".join(f", and {plain(gap)} {asset}" for asset, gap in report.unexplained_coins.items())
        yield (
            f"Warning: the ledger differs from its journal by {plain(report.unexplained)} {ledger.currency} of "
            f"profit{coins}. Check the rows against the exchange's statements."
        )
    if not koinly and (unknown := sum(not row.cost_known for row in rows)):
        yield (
            f"Rows with cost_known = no: {unknown:,}. The desk did not buy those coins, "
            "so put in your own cost and date."
        )
    if outside := sum(isinstance(row.source, Correction) for row in rows):
        yield f"Positions closed outside the desk: {outside:,}. Take their real results from the exchange."
    for removal in report.removals:
        transfer, dates = removal.transfer, sorted({lot.acquired.date() for lot in removal.lots if lot.acquired})
        if transfer.time.year == year and dates:
            acquired = f"on {dates[0]}" if len(dates) == 1 else f"from {dates[0]} to {dates[-1]}"
            how = "was missing from the account" if transfer.reason == "write_down" else "left the desk"
            known = "cost" if all(lot.origin == "bought" for lot in removal.lots) else "stood in the books at"
            yield (
                f"{plain(-transfer.amount)} {transfer.asset} {how} on {transfer.time:%F}, which counts as no disposal. "
                f"It was acquired {acquired}, and {known} {plain(removal.cost)} {ledger.currency} with fees."
            )
    for each in ledger.account.corrections:
        if each.time.year == year and each.is_conversion:
            yield (
                f"{plain(each.before)} {each.key} became {plain(each.after)} at a price jump on {each.time:%F}, "
                "which counts as no disposal."
            )


def _total(rows: list[Realised]) -> Decimal:
    return sum((row.gain for row in rows), ZERO)
