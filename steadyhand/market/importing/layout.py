"""Where a table's data begins and which column holds what."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadyhand.errors import UserError
from steadyhand.market.importing.headings import PRICES, candidates, zone_column
from steadyhand.market.importing.numbers import is_blank, is_number, read_numbers
from steadyhand.market.importing.options import Options
from steadyhand.market.importing.table import Table
from steadyhand.market.importing.time_column import time_column
from steadyhand.market.importing.times import CLOCK, looks_like_time
from steadyhand.model.candles import Floats
from steadyhand.model.instrument import assets

NAME_THEM = "Say what the columns hold, as in --columns time,open,high,low,close,volume, with _ for one to ignore."
_NAME_THE_RATE = "If a column holds the rate of one interval, name it, as in --columns time,rate."
_TOP = 100
_ORDERS = (PRICES, ("open", "close", "high", "low"), ("low", "high", "open", "close"))
"""Without a header, most exchanges order prices in the first way, then come KuCoin and Bitfinex, then Coinbase."""


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    body: pd.DataFrame
    """These rows hold the symbol's data."""
    headings: list[str]
    values: list[int]
    """These columns hold the four prices and, if there is one, the volume; or the funding rate."""
    time: "pd.Series[str]"
    time_heading: str
    zones: "pd.Series[str] | None"
    guessed: bool
    """The file has no header."""
    passed_over: list[int]
    """These rows, among or after the data, hold none."""
    notes: list[str]


def find_layout(table: Table, symbol: str, options: Options, *, funding: bool) -> Layout:
    headings, body = _header(table)
    guessed, width = not (headings or options.columns), len(headings)
    if guessed or options.columns:
        body = _from_first_time(table, body, funding=funding)
        headings = list(options.columns) or _guess_headings(table, body, options, funding=funding)
        if len(headings) > body.shape[1]:
            raise UserError(f"--columns names {len(headings)} columns, but {table.path} has {body.shape[1]}.")
        width = max(width or max(_usual_columns(body), default=0) + 1, len(headings))
    values = [_rate_column(table, headings, body)] if funding else _price_columns(table, headings)
    empty = np.logical_and.reduce([~body[column].str.contains(r"\d") for column in values])
    empty |= body[0].str.contains(r"(?i)^(?:#|(?:grand )?total|sum|average)").to_numpy(bool)
    if empty.all():
        raise UserError(f"{table.path} holds no {'rates' if funding else 'bars'}.")
    # Above the first row of data, a row without a time continues the header.
    among_data = (body.index > body.index[empty.argmin()]) | body[0].str.match(r"\d").to_numpy(bool)
    passed_over = _passed_over(table, body[empty & among_data], headings, values)
    body = body[~empty]
    if (wide := body.iloc[:, width:].ne("").any(axis=1)).any():
        raise UserError(
            f"{table.at(wide.idxmax())}: it has more cells than the file's {width} columns. "
            "A number with a comma in it must be in quotation marks."
        )
    body, notes = _rows_of(table, body, headings, symbol)
    if not funding:
        volumes = [column for _, column in candidates(headings, "volume", assets(symbol))]
        # MetaTrader has a column for the real volume even where it only counts ticks.
        values += ([column for column in volumes if body[column].str.contains("[1-9]").any()] or volumes)[:1]
        if not volumes:
            notes.append(f"No column holds the volume in {assets(symbol)[0]}, so it is stored as 0.")
        elif "tick" in headings[values[-1]].lower():
            notes.append("The volume is a count of ticks, not an amount traded.")
    if not (time := time_column(body, headings, values, options)):
        raise UserError(f"{table.path} has no column for the time, only {_list(headings)}. {NAME_THEM}")
    zones = None if (zone := zone_column(headings)) is None else body[zone]
    return Layout(body, headings, values, *time, zones, guessed, passed_over, notes)


def _header(table: Table) -> tuple[list[str], pd.DataFrame]:
    """Return the row above the data that names the most kinds of column, and the rows under it."""
    best, most = None, 1
    for position, row in enumerate(table.cells.head(_TOP).to_numpy().tolist()):
        if _is_data(row, 4):
            break
        found = [candidates(row, role) for role in (*PRICES, "time", "rate", "volume")]
        named = len({ranked[0][1] for ranked in found if ranked})
        if named > most or (best is None and found[5] and not row[0]):
            best, most = position, named
    if best is None:
        return [], table.cells
    headings = table.cells.iloc[best].tolist()
    while not headings[-1]:
        headings.pop()
    return headings, table.cells.iloc[best + 1 :]


def _is_data(row: list[str], least_figures: int) -> bool:
    figures = sum(bool(re.search(r"\d", cell)) and not re.search(r"[^\W\d]{5}", cell) for cell in row)
    return figures >= least_figures and any(map(looks_like_time, row)) and not re.search(r":$|^#", row[0])


def _from_first_time(table: Table, body: pd.DataFrame, *, funding: bool) -> pd.DataFrame:
    for position, row in enumerate(body.head(_TOP).to_numpy().tolist()):
        # A row of numbers with a broken time is data too, and must be reported rather than taken for a title.
        if _is_data(row, 2 if funding else 4) or (sum(bool(re.fullmatch(r"\d+[.,]\d+", cell)) for cell in row) >= 4):
            return body.iloc[position:]
    raise UserError(
        f"{table.path} has no row with a time and numbers among its first {_TOP}. Candles need a time, open, high, "
        "low and close; funding rates need a time and a rate, and --funding."
    )


def _usual_columns(body: pd.DataFrame) -> list[int]:
    return [column for column in range(body.shape[1]) if body[column].head(500).ne("").mean() > 0.5]


def _refuse_unknown_headings(table: Table, body: pd.DataFrame, *, funding: bool) -> None:
    """The row above the data is a header, not a title, if it is wide or names the time of a column of rates."""
    for number, row in table.cells[table.cells.index < body.index[0]].tail(1).iterrows():
        named = row.ne("").sum()
        if (named >= 5 or (funding and named > 1 and candidates(list(row), "time"))) and not is_number(row).any():
            advice = _NAME_THE_RATE if funding else NAME_THEM
            raise UserError(f"{table.at(number)}: these headings are unknown: {_list(list(row))}. {advice}")


def _guess_headings(table: Table, body: pd.DataFrame, options: Options, *, funding: bool) -> list[str]:
    _refuse_unknown_headings(table, body, funding=funding)
    sample, usual = body.head(500), _usual_columns(body)
    headings = [""] * (max(usual, default=0) + 1)
    time = next((column for column in usual if sample[column].map(looks_like_time).mean() >= 0.5), len(headings))
    numeric = [column for column in usual if column > time and is_number(sample[column]).mean() >= 0.5]
    if len(numeric) not in ((1, 2, 5) if funding else range(4, len(headings))):
        raise UserError(f"{table.path} has no header, and its columns fit no usual layout. {NAME_THEM}")
    headings[time] = "time"
    if time + 1 < len(headings) and sample[time + 1].str.fullmatch(CLOCK).mean() >= 0.5:
        headings[time : time + 2] = "date", "time"
    numbers = read_numbers(table, [sample[column] for column in numeric[:6]], options.decimal)
    if not funding:
        names = _price_order(numbers)
    elif len(numeric) == 2:
        # Binance's archive has the interval in hours before the rate; others have the mark price after it.
        names = ["", "rate"] if (numbers[:, 0] >= 1).all() else ["rate", ""]
    else:
        names = ["rate"] if len(numeric) == 1 else [*PRICES, "volume"]
    for column, name in zip(numeric, names, strict=False):
        headings[column] = name
    return headings


def _price_order(numbers: Floats) -> list[str]:
    def possible(order: tuple[str, ...], column: int | None = None) -> float:
        opening, high, low, close = (numbers[:, order.index(name)] for name in PRICES)
        inside = (opening, close) if column is None else (numbers[:, column],)
        return float(np.mean((low <= np.minimum.reduce(inside)) & (np.maximum.reduce(inside) <= high)))

    order = next((order for order in _ORDERS if possible(order) > 0.9), PRICES)
    # Kraken's API puts the average price before the volume.
    average = numbers.shape[1] > 5 and possible(order, 4) > 0.9
    return [*order, *([""] if average else []), "volume"]


def _price_columns(table: Table, headings: list[str]) -> list[int]:
    if missing := [role for role in PRICES if not candidates(headings, role)]:
        hint = "If it holds funding rates, pass --funding." if candidates(headings, "rate") else NAME_THEM
        raise UserError(f"{table.path} has no column for the {' or '.join(missing)}, only {_list(headings)}. {hint}")
    return [_only(table, headings, role) for role in PRICES]


def _rate_column(table: Table, headings: list[str], body: pd.DataFrame) -> int:
    if candidates(headings, "rate"):
        return _only(table, headings, "rate")
    if all(candidates(headings, role) for role in PRICES):
        # freqtrade stores a rate as the open of a bar whose other prices are zero.
        opening, *others = (body[column] for column in _price_columns(table, headings))
        if all((~cells.str.contains("[1-9]") | (cells == opening)).all() for cells in others):
            return int(str(opening.name))
        raise UserError(f"{table.path} holds candles, not funding rates. Leave out --funding.")
    raise UserError(f"{table.path} has no column for the rate, only {_list(headings)}. {_NAME_THE_RATE}")


def _only(table: Table, headings: list[str], role: str) -> int:
    (rank, column), *others = candidates(headings, role)
    for other_rank, other in others:
        if other_rank == rank and not table.cells[column].equals(table.cells[other]):
            raise UserError(
                f"{table.path}: column {column + 1} ({headings[column]!r}) and column {other + 1} "
                f"({headings[other]!r}) could each be the {role}. {NAME_THEM}"
            )
    return column


def _passed_over(table: Table, empty: pd.DataFrame, headings: list[str], values: list[int]) -> list[int]:
    """Find footers, repeated headers and times without prices. Anything else that lacks numbers is a broken row."""
    empty = empty[empty[values[0]] != headings[values[0]]]
    timed = empty[0].str.match(r"\d")
    spoiled = np.logical_or.reduce([~is_blank(empty[column]) for column in values])
    if (broken := timed & (spoiled | (empty[0].str.count(r"\d") > 24) | empty[0].str.contains(r"\d[,;\t].*\d"))).any():
        row = broken.idxmax()
        raise UserError(f"{table.at(row)}: there are no numbers where they belong in {_list(list(empty.loc[row]))}.")
    return list(empty.index)


def _rows_of(table: Table, body: pd.DataFrame, headings: list[str], symbol: str) -> tuple[pd.DataFrame, list[str]]:
    if not (found := candidates(headings, "symbol")):
        return body, []
    cells = body[found[0][1]]
    names = [name for name in cells.unique() if name]
    wanted = "".join(assets(symbol))
    own = [name for name in names if _pair_name(name) in (wanted, assets(symbol)[0])]
    if len(names) > 1 and not own:
        raise UserError(f"{table.path} holds {_list(names)}, and none of them is {symbol}.")
    if len(names) > len(own) > 0:
        return body[cells.isin(own)], [f"The file holds several symbols; only the rows of {_list(own)} were read."]
    return body, [f"The file calls its symbol {_list(names)}; it was stored as {symbol}."] if names and not own else []


def _pair_name(name: str) -> str:
    return re.sub(r"[\W_]|(PERPETUAL|PERP|SWAP)$|:.{3,4}$|^\w{5,}:", "", name.upper()).replace("XBT", "BTC")


def _list(cells: list[str]) -> str:
    return ", ".join([repr(cell[:60]) for cell in cells if cell][:15])
