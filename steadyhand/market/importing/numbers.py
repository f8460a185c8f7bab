"""Columns of numbers as spreadsheets and web pages print them: `$42,150.5`, `42.150,5`, `216.63K`, `0.01%`."""

import numpy as np
import pandas as pd

from steadyhand.errors import UserError
from steadyhand.market.importing.options import DecimalMark
from steadyhand.market.importing.table import Table
from steadyhand.model.candles import Floats

BLANKS = ("", "-", "--", "–", "—", ".", "null", "nan", "none", "na", "n/a", "#n/a")
_PLAIN = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?"
_CURRENCY = r"US\$|[$€£¥₹₩₿]|USD[TC]?|EUR|GBP"
_EXPONENTS = {"[Kk]": "e3", "M": "e6", "B": "e9", "T": "e12", "%": "e-2"}
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}


def is_blank(cells: "pd.Series[str]") -> "pd.Series[bool]":
    return cells.str.lower().isin(BLANKS)


def is_number(cells: "pd.Series[str]") -> "pd.Series[bool]":
    bare = _bare(cells)
    return bare.str.fullmatch(_pattern("point")) | bare.str.fullmatch(_pattern("comma"))


def read_numbers(table: Table, columns: list["pd.Series[str]"], stated: DecimalMark | None) -> Floats:
    """Convert columns of text to floats, with NaN where a cell is no number. One decimal mark holds for all."""
    cells = pd.concat(columns)
    bare = _bare(cells)
    fits = {mark: bare.str.fullmatch(_pattern(mark)).to_numpy(bool) for mark in _MARKS}
    mark = stated or ("comma" if fits["comma"].sum() > fits["point"].sum() else "point")
    if not stated and fits["comma"].sum() == fits["point"].sum():
        doubtful = fits[mark] & bare.str.contains("," if table.decimal_point else "[.,]").to_numpy(bool)
        if doubtful.any():
            at = int(doubtful.argmax())
            raise UserError(
                f"{table.at(cells.index[at])}: {cells.iloc[at]!r} is ambiguous, since its mark may separate "
                "thousands or decimals. Pass --decimal point or --decimal comma."
            )
    decimal, thousands = _MARKS[mark]
    plain = bare.where(fits[mark]).str.replace(thousands, "").str.replace("_", "").str.replace(decimal, ".")
    # Arrow's parser rounds correctly; pandas' own can be one unit off in the last place.
    numbers = plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    return np.array(numbers.reshape(len(columns), -1).T, np.float64)


def _pattern(mark: DecimalMark) -> str:
    decimal, thousands = _MARKS[mark]
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}_][0-9]{{2,3}})*[{thousands}_][0-9]{{3}}"
    return rf"-?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"


def _bare(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Drop currency signs, turn suffixes into exponents, and put `_` for a space or an apostrophe between digits."""
    if cells.str.fullmatch(_PLAIN).all():
        return cells
    spaces = r"[\s'’]"  # noqa: RUF001
    cells = cells.str.replace(_CURRENCY, "", regex=True).str.replace("−", "-")
    cells = cells.str.replace(rf"([0-9]){spaces}([0-9])", r"\1_\2", regex=True).str.replace(spaces, "", regex=True)
    cells = cells.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(r"^\+", "", regex=True)
    for suffix, exponent in _EXPONENTS.items():
        cells = cells.str.replace(f"{suffix}$", exponent, regex=True)
    return cells
