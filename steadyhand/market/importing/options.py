"""What a user can say about a file when the file itself does not."""

from dataclasses import dataclass
from typing import Literal

from steadyhand.model.timeframe import Timeframe

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
RateUnit = Literal["fraction", "percent"]


@dataclass(frozen=True, slots=True)
class Options:
    timeframe: Timeframe | None = None
    columns: tuple[str, ...] = ()
    """This says what each column holds, left to right, in place of the file's header."""
    date_order: DateOrder | None = None
    timezone: str | None = None
    """It applies to times that carry no offset."""
    decimal: DecimalMark | None = None
    rate_unit: RateUnit | None = None
    skip_bad_rows: bool = False
