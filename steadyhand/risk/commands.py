"""The order of the operator's commands: the latest wins, and the more cautious one where the order is unknown."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from steadyhand.model.risk_state import RiskState

_OVERRULED_BY = {
    "pause": ("resume",),
    "resume": ("pause", "restore"),
    "halt": ("reset",),
    "flatten": ("reset", "restore"),
    "reset": ("halt", "flatten", "loss limit", "reset", "restore"),
    "order": ("flatten", "restore"),
    "reconfigure": ("reconfigure", "restore"),
}


@dataclass(frozen=True, slots=True)
class Command:
    """One command, with the span of time in which it is known to have been given."""

    id: str
    name: str
    earliest: datetime
    latest: datetime

    @property
    def issued(self) -> datetime:
        """A command that stops entries counts from the end of its span, and any other from the start."""
        return self.latest if self.name in ("pause", "halt", "flatten") else self.earliest

    def shifted(self, least: timedelta, most: timedelta) -> "Command":
        """Returns the same command on a clock that is ahead by between `least` and `most`.

        Clocks that may agree are taken to agree, so that commands given in quick succession keep their order.
        """
        if least <= timedelta() <= most:
            return self
        return Command(self.id, self.name, self.earliest + least, self.latest + most)


def overruled_by(command: Command, latest: Mapping[str, datetime], risk: RiskState, now: datetime) -> str | None:
    """Returns the name of a later command that overrules this one. `latest` is when each was last given.

    A time in the future comes from a clock that is wrong, and must not lock the operator out until then.
    """
    times = dict(latest)
    drawdown = risk.halt.since if risk.halt and risk.halt.by == "drawdown" else None
    if limit_reached := drawdown or risk.book.close_only_since:
        times["loss limit"] = limit_reached
    for name in _OVERRULED_BY.get(command.name, ()):
        # Temporal hands the updates of one task over in order, and they all have the same span.
        given = command.latest if name == command.name else command.issued
        if name in times and given < times[name] <= now:
            return name
    return None
