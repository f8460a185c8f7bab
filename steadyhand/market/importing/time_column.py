"""Which column of a table holds its times."""

import pandas as pd

from steadyhand.market.importing.headings import candidates, is_closing_time, words
from steadyhand.market.importing.options import Options
from steadyhand.market.importing.times import CLOCK, looks_like_time, rounded_by_a_spreadsheet, zone_in


def time_column(
    body: pd.DataFrame, headings: list[str], values: list[int], options: Options
) -> tuple["pd.Series[str]", str] | None:
    """Pick the column of times that tells the most rows apart, with a column of clock times joined to its dates."""
    sample = body.head(500)
    named = [column for _, column in candidates(headings, "time")]
    clocks = [column for column in named if sample[column].str.fullmatch(rf"{CLOCK}|\d{{1,6}}").mean() > 0.5]
    clocks = [column for column in clocks if not ({"date", "day"} & set(words(headings[column])))]
    # pandas leaves its index unnamed, and yfinance calls it "Price".
    unnamed = [column for column, name in enumerate(headings) if column < 3 or {"index", "price"} & set(words(name))]
    unnamed = [column for column in unnamed if column not in (*values, *named)]
    timelike = [column for column in (*named, *unnamed) if sample[column].map(looks_like_time).mean() >= 0.5]
    dated = [column for column in timelike if column in named]
    if len(named) > 1:
        dated = [column for column in dated if column not in clocks] or dated
    dated = dated or timelike[:1] or named[:1]
    if not dated:
        return None

    def merit(column: int) -> tuple[bool, bool, int, bool, bool]:
        cells = sample[column]
        zoned = cells.str.contains(r"^\d{9,}|Z$|:\d\d ?[+-]\d\d").all()
        # Of a column in UTC and a local one, `--timezone` is meant for the local one.
        one_zone = bool(zone_in(headings[column])) != bool(options.timezone)
        opening = not is_closing_time(headings[column])
        return not rounded_by_a_spreadsheet(cells), opening, cells.nunique(), bool(zoned), one_zone

    column = max(dated, key=merit)
    clock = next((other for other in clocks if other != column), None)
    if clock is None or sample[column].str.contains(r":|^\d{9,}").any():
        return body[column], headings[column]
    times = body[clock]
    if "hour" in words(headings[clock]):
        times = times.mask(times.str.isdigit(), times + ":00")
    times = times.mask(times.str.isdigit(), times.str.pad(4 if times.str.len().max() <= 4 else 6, "left", "0"))
    times = times.mask(times.str.fullmatch(r"\d{4}"), times + "00")
    return (body[column] + " " + times).str.strip(), f"{headings[column]} {headings[clock]}"
