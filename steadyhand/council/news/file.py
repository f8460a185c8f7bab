"""Headlines from a user's table."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from steadyhand.council.news.headlines import Headline
from steadyhand.errors import UserError
from steadyhand.market.importing.headings import words, zone_column
from steadyhand.market.importing.options import Options
from steadyhand.market.importing.table import read_table
from steadyhand.market.importing.times import CLOCK, read_times
from steadyhand.model.timeframe import DAY, utc

_TIME = ("timestamp", "published", "pubdate", "datetime", "date", "time", "created", "updated")
_TITLE = ("title", "headline", "text")
_SOURCE = ("source", "publisher")
_HEADER_WITHIN = 30


def read_headlines(path: Path) -> Sequence[Headline]:
    """Returns the file's headlines, oldest first. The file is read again only when it has changed."""
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"Cannot read the headlines file {path}: {error.strerror}.") from None
    return _read(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _read(path: Path, size: int, changed: int) -> Sequence[Headline]:
    table = read_table(path)
    for above, header in enumerate(table.cells.head(_HEADER_WITHIN).to_numpy().tolist(), start=1):
        time, title = _column(header, _TIME), _column(header, _TITLE)
        if time is not None and title is not None and time != title:
            rows = table.cells.iloc[above:]
            break
    else:
        raise UserError(f"{path} needs a header with a time and a title, such as: timestamp,title,source")
    beyond = rows.iloc[:, max(at for at, name in enumerate(header) if name) + 1 :].ne("").any(axis=1)
    if beyond.any():
        raise UserError(
            f"{table.at(beyond.idxmax())} has more cells than the header. Put its title in quotation marks."
        )
    rows = rows[rows[title].ne("") & rows[title].ne(header[title])]
    if rows.empty:
        return ()
    stamps, heading, clock = rows[time], header[time], _column(header, ("time",))
    if clock is not None and clock != time:
        apart = rows[clock].str.fullmatch(CLOCK) & ~stamps.str.contains(r":|^\d{9,}")
        if apart.any():
            stamps, heading = stamps.mask(apart, stamps + " " + rows[clock]), f"{heading} {header[clock]}"

    def fail(at: int, problem: str) -> UserError:
        # What follows the first sentence names options that only `data import` has.
        advice = "Write times like 2024-01-31T16:00:00Z."
        return UserError(f"{table.at(rows.index[at])}: {stamps.iloc[at][:40]!r} {problem.split('. ')[0]}. {advice}")

    zones = None if (zone := zone_column(header)) is None else rows[zone]
    milliseconds, _ = read_times(stamps, heading, zones, Options(), fail)
    seconds = milliseconds / 1000
    # A headline with a date alone may be from any hour, so it counts as known when that day has ended.
    midnight = seconds % DAY == 0
    # pandas and spreadsheets write a column of dates with 00:00 after each.
    dates_only = midnight.all() and stamps.nunique() > 1
    seconds[midnight & (dates_only | ~stamps.str.contains(":").to_numpy(bool))] += DAY
    source = _column(header, _SOURCE)
    sources = [""] * len(rows) if source is None else rows[source].tolist()
    return sorted(map(Headline.cleaned, map(utc, seconds.tolist()), rows[title].tolist(), sources))


def _column(header: Sequence[str], names: Sequence[str]) -> int | None:
    """Finds the shortest heading with a word that begins or ends with a name: "sentiment" names no time."""
    headings = [words(heading) if len(heading) < 30 and zone_column([heading]) is None else [] for heading in header]
    for name in names:
        fitting = [at for at, said in enumerate(headings) if any(w.startswith(name) or w.endswith(name) for w in said)]
        if fitting:
            return min(fitting, key=lambda at: len("".join(headings[at])))
    return None
