"""A summary as tables of text, which the terminal and the report both show."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal

from steadyhand.model.instrument import assets
from steadyhand.model.money import ZERO, money_for, plain, short_price, signed_percent
from steadyhand.model.records import changed, record
from steadyhand.research.curve import Performance, ratio
from steadyhand.research.instructions import InstructionsComparison
from steadyhand.research.name_lists import first_few
from steadyhand.research.summary import Share, Summary

_MOST_ROWS, _MOST_COINS = 25, 6
UNDEFINED = "n/a"
SYNTHETIC = "The market is synthetic: these figures say nothing about real prices."


@record
class Table:
    header: Sequence[str]
    """Its first cell names the table."""
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    """The sentences that go under it."""


def number(value: float | Decimal | None, spec: str = "z,.2f", unit: str = "") -> str:
    return UNDEFINED if value is None else f"{value:{spec}}{unit}"


def percent(value: float | None) -> str:
    return number(value, "z,.1f", "%")


def gain(value: float | None) -> str:
    return UNDEFINED if value is None else signed_percent(value)


price = short_price


def money_of(summary: Summary) -> Callable[..., str]:
    return money_for(summary.capital)


def trade_count(closed: int, still_open: int) -> str:
    """Counts open positions too, since a return beside "0" would seem to come from nowhere."""
    return f"{closed:,}" + f" + {still_open:,} open" * bool(still_open)


def headline(summary: Summary) -> str:
    return (
        f"{summary.start:%F %H:%M} to {summary.end:%F %H:%M} UTC, {summary.cycles:,} cycles of {summary.timeframe}"
        + (f", {summary.failed_cycles:,} failed" if summary.failed_cycles else "")
    )


def error_lines(errors: Mapping[str, str]) -> list[str]:
    return [f"The agent {name} failed, so the figures lack some or all of its work: {e}" for name, e in errors.items()]


def side_by_side(columns: Mapping[str, Performance]) -> Table:
    figures: dict[str, Callable[[Performance], str]] = {
        "Return": lambda p: gain(p.return_pct),
        "CAGR": lambda p: gain(p.cagr_pct),
        "Sharpe": lambda p: number(p.sharpe),
        "Sortino": lambda p: number(p.sortino),
        "Calmar": lambda p: number(p.calmar),
        "Max drawdown": lambda p: percent(p.max_drawdown_pct),
        "Its length": lambda p: number(p.max_drawdown_days, "z,.1f", " days"),
        "Longest drawdown": lambda p: number(p.longest_drawdown_days, "z,.1f", " days"),
    }
    return Table(["Performance", *columns], [[name, *map(show, columns.values())] for name, show in figures.items()])


def worst_drawdown(summary: Summary) -> list[str]:
    """Returns a sentence with the dates of the desk's worst drawdown, if it had one."""
    if not (worst := summary.worst_drawdown):
        return []
    end = f"was regained on {worst.regained:%F}" if worst.regained else "was not regained"
    return [
        f"The worst drawdown, {percent(summary.max_drawdown_pct)}, ran from {worst.peak:%F %H:%M} "
        f"to {worst.low:%F %H:%M}. Its peak {end}."
    ]


def tables(summary: Summary, most_rows: int = _MOST_ROWS) -> list[Table]:
    """Returns the tables of a summary, less those that have no rows. `most_rows` shortens the long ones."""
    tagged = any(trade.entry_tag or trade.exit_tag for trade in summary.trade_list)
    every = [
        changed(side_by_side({"Desk": summary, "Buy and hold": summary.benchmark}), notes=worst_drawdown(summary)),
        _trading(summary),
        *([a_and_b(summary.instructions, summary.currency, money_of(summary))] if summary.instructions else []),
        _shares(summary, "Symbol", _best_and_worst(summary.by_symbol, most_rows)),
        _shares(summary, "Strategy", summary.by_strategy),
        _shares(summary, "Entry tag", _best_and_worst(summary.by_entry_tag, most_rows) if tagged else []),
        _shares(summary, "Exit tag", _best_and_worst(summary.by_exit_tag, most_rows) if tagged else []),
        _years(summary),
        _universe(summary, most_rows // 3),
        _positions(summary, most_rows),
        _counts("Exit", "Trades", summary.exits),
        _counts("Veto", "Orders", summary.vetoes),
        _counts("Cut by", "Orders", summary.cuts),
        _counts("Skipped", "Times", summary.skipped),
    ]
    return [table for table in every if table.rows]


def a_and_b(found: InstructionsComparison, currency: str, money: Callable[..., str]) -> Table:
    sides, days = (found.a, found.b), f"{found.days:,} day{'s' * (found.days != 1)}"
    spread = (
        f", with a 95% interval of {' to '.join(money(end, True) for end in found.interval)}" if found.interval else ""
    )
    notes = [
        found.conclusion,
        f"B's net result less A's is {money(found.difference, True)} {currency} over {days}{spread}.",
        "Both sides trade on paper, with the styles weighed equally and without the risk rules, "
        "so neither figure is the desk's profit.",
    ]
    if found.missed_bars:
        notes.append(f"Bars left out because a side gave no pitch: {found.missed_bars:,}.")
    if not found.is_net:
        notes.append(f"The net figures leave out the calls of the bars on which a dollar had no price in {currency}.")
    rows = [
        [f"Paper gain, {currency}", *(money(side.gain, True) for side in sides)],
        ["Calls' cost, USD", *(number(side.cost_usd) for side in sides)],
        [f"Net, {currency}", *(money(side.net, True) for side in sides)],
        ["Paper trades", *(f"{side.trades:,}" for side in sides)],
    ]
    return Table(["Instructions", "A, in use", "B, in shadow"], rows, notes)


def _best_and_worst(shares: Sequence[Share], most: int) -> Sequence[Share]:
    """Ranks a long list by profit, and if it has over `most` shares adds up its middle in one row."""
    ranked, ends = sorted(shares, key=lambda share: -share.pnl), (most - 1) // 2
    if len(shares) <= most:
        return ranked if len(shares) > _MOST_ROWS else shares
    middle = ranked[ends:-ends]
    trades, wins = sum(s.trades for s in middle), sum(s.trades * (s.win_rate_pct or 0) for s in middle)
    pnl, fees = sum((s.pnl for s in middle), ZERO), sum((s.fees for s in middle), ZERO)
    funding = sum((s.funding for s in middle), ZERO)
    others = Share(f"({len(middle):,} others)", trades, ratio(wins, trades), None, pnl, fees, funding=funding)
    return [*ranked[:ends], others, *ranked[-ends:]]


def _counts(title: str, unit: str, counts: Mapping[str, int]) -> Table:
    return Table([title, unit], [[reason, f"{count:,}"] for reason, count in counts.items()])


def _trading(summary: Summary) -> Table:
    money, unit, gross = money_of(summary), summary.currency, summary.pnl + summary.fees - summary.funding
    rows = [[f"Capital, {unit}", money(summary.capital)], [f"Profit, {unit}", money(summary.pnl, signed=True)]]
    held = sum((position.pnl for position in summary.open_positions), ZERO)
    others = {"Of it, from open positions": held, "Of it, from holding coins": summary.holdings_pnl}
    if shown := [[name, money(part, signed=True)] for name, part in others.items() if money(part) != money(ZERO)]:
        rows += [["Of it, from closed trades", money(summary.pnl - held - summary.holdings_pnl, signed=True)], *shown]
    if (models := summary.models).calls:
        rows += [
            [f"Profit after the models' cost, {unit}", money(summary.pnl_after_models, signed=True)],
            ["Models' cost / paid in this run, USD", f"{number(models.cost_usd)} / {number(models.paid_usd)}"],
            ["Calls / failed / cached", f"{models.calls:,} / {models.failed:,} / {models.cached:,}"],
        ]
        if models.unanswered:
            rows.append(["Calls not waited for", f"{models.unanswered:,}"])
        if models.reserved_usd:
            rows.append(["Of the cost, a worst case, USD", number(models.reserved_usd)])
    rows.append([f"Before fees{' and funding' * bool(summary.funding)}, {unit}", money(gross, signed=True)])
    rows.append([f"Fees, {unit}", money(summary.fees)])
    if summary.funding:
        rows.append([f"Funding, {unit}", money(summary.funding, signed=True)])
    rows += [
        ["Trades / fills", f"{summary.trades:,} / {len(summary.fills):,}"],
        ["Win rate", percent(summary.win_rate_pct)],
        ["Profit factor", number(summary.profit_factor)],
        ["Average win to loss", number(summary.win_to_loss)],
        ["Time in the market", percent(summary.time_in_market_pct)],
        ["Turnover", number(summary.turnover, "z,.1f", "× a year")],
        ["Halts / resets", f"{summary.halts:,} / {summary.resets:,}"],
    ]
    return Table(["Trading", ""], rows)


def _shares(summary: Summary, title: str, shares: Sequence[Share]) -> Table:
    money, holds = money_of(summary), any(share.hold_return_pct is not None for share in shares)
    funded = bool(summary.funding)
    return Table(
        [
            title,
            "Profit",
            "Trades",
            "Win rate",
            "Profit factor",
            "Fees",
            *["Funding"] * funded,
            *["Buy and hold"] * holds,
        ],
        [
            [
                *(
                    share.name or "(no tag)",
                    money(share.pnl, signed=True),
                    f"{share.trades:,}",
                    percent(share.win_rate_pct),
                ),
                *(number(share.profit_factor), money(share.fees), *[money(share.funding, signed=True)] * funded),
                *[gain(share.hold_return_pct)] * holds,
            ]
            for share in shares
        ],
    )


def _years(summary: Summary) -> Table:
    return Table(
        ["Year", "Return", "Buy and hold", "Drawdown", "Drawdown of holding", "Trades closed"],
        [
            [
                *(str(year.year), gain(year.return_pct), gain(year.benchmark_return_pct)),
                *(percent(year.max_drawdown_pct), percent(year.benchmark_max_drawdown_pct), f"{year.trades:,}"),
            ]
            for year in summary.by_year
        ],
    )


def _universe(summary: Summary, most: int) -> Table:
    """Lists the latest changes of a universe's members."""
    rows: list[list[str]] = []
    before: Sequence[str] = ()
    for membership in summary.universe:
        now = membership.members
        rows.append([f"{membership.time:%F %H:%M}", str(len(now)), _coins(now, before), _coins(before, now)])
        before = now
    title = "Universe" if len(rows) <= most else f"Universe, last {most} of {len(rows):,} changes"
    return Table([title, "Members", "Joined", "Left"], rows[-most:])


def _coins(symbols: Sequence[str], without: Sequence[str]) -> str:
    others = set(without)
    return first_few([assets(symbol)[0] for symbol in symbols if symbol not in others], _MOST_COINS)


def _positions(summary: Summary, most: int) -> Table:
    money, held_now = money_of(summary), summary.open_positions
    largest = sorted(held_now, key=lambda held: -abs(held.quantity * held.price))[:most]
    title = "Still open" if len(held_now) <= most else f"Still open, largest {most} of {len(held_now)}"
    sold, funded = any(held.pnl_parts.realized for held in held_now), bool(summary.funding)
    rows = []
    for held in held_now if len(held_now) <= most else largest:
        parts = held.pnl_parts
        amounts = (parts.unrealized, *[parts.realized] * sold, -parts.fees, *[parts.funding] * funded, held.pnl)
        prices = map(price, (held.entry_price, held.price, held.stop))
        rows.append(
            [held.symbol, held.strategy, f"{held.opened:%F}", plain(held.quantity), *prices]
            + [money(amount, signed=True) for amount in amounts]
        )
    names = ("Unrealised", *["Earlier exits"] * sold, "Fees", *["Funding"] * funded, "Profit")
    return Table([title, "Strategy", "Since", "Quantity", "Entry", "Last", "Stop", *names], rows)
