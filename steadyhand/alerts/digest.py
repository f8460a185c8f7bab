"""Composes one message from the waiting alerts. A repeat is delayed and counted; no alert is dropped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from steadyhand.model.journal import Booking, Event
from steadyhand.model.money import plain
from steadyhand.model.text import desk_command, one_line
from steadyhand.risk.entry_status import EntryStatus

ROUTINE = ("fill", "summary")
_NEVER_DELAYED = (*ROUTINE, "halt", "flatten", "reset", "liquidation", "restore", "capital")
_MOST_FILLS = 8
_MOST_CHARACTERS = 1200
"""The room for alerts in one message. With the fills it stays under Discord's limit of 2,000."""
_LONGEST_ALERT = 900
_LONGEST_MESSAGE, _LONGEST_OBSTACLE = 1850, 500
"""With its title, a message that ends with the desk's obstacles still fits Discord's limit."""
_FIRST_WAIT, _WAIT_GROWTH = timedelta(minutes=1), 5


@dataclass(frozen=True, slots=True)
class LastSent:
    """When an alert about one problem was last sent, and how long the next has to wait."""

    time: datetime
    wait: timedelta


@dataclass(frozen=True, slots=True)
class Digest:
    subject: str
    body: str
    urgent: bool
    alerts: int
    """How many of the waiting alerts it covers, from the oldest. It covers every fill."""
    last_sent: dict[str, LastSent]


def fill_event(booking: Booking) -> Event:
    fill = booking.fill
    action = f"{'bought' if fill.side == 'buy' else 'sold'} {plain(fill.quantity)} {fill.symbol} at {plain(fill.price)}"
    return Event(fill.time, "fill", f"{action} ({booking.strategy}, {booking.role})")


def digest(
    alerts: Sequence[Event],
    fills: Sequence[Event],
    last_sent: Mapping[str, LastSent],
    now: datetime,
    longest_wait: timedelta,
    desk: str,
) -> Digest | None:
    """Returns the message to send, or None while only delayed repeats wait. They go along with any other message."""

    def is_due(alert: Event) -> bool:
        before = last_sent.get(_repeat_key(alert))
        return before is None or now >= before.time + before.wait

    if not fills and not any(map(is_due, alerts)):
        return None
    groups, covered = _group(alerts)
    remembered = {key: before for key, before in last_sent.items() if now < before.time + 2 * longest_wait}
    for key, group in groups.items():
        if group[0].kind not in _NEVER_DELAYED:
            wait = remembered[key].wait * _WAIT_GROWTH if key in remembered else _FIRST_WAIT
            remembered[key] = LastSent(now, min(wait, longest_wait))
    shown = sorted([*groups.values(), *([fill] for fill in fills[-_MOST_FILLS:])], key=lambda group: group[-1].time)
    lines = [_line(group) for group in shown]
    if len(fills) > _MOST_FILLS:
        export = desk_command(desk, "export", "fills")
        lines.append(f"and {len(fills) - _MOST_FILLS} earlier fills, which {export} lists")
    kinds = sorted(dict.fromkeys(group[0].kind for group in shown), key=lambda kind: kind in ROUTINE)
    subject = ", ".join(kinds[:4]).replace("_", " ")
    return Digest(subject, "\n".join(lines), kinds[0] not in ROUTINE, covered, remembered)


def with_obstacles(body: str, entries: EntryStatus, desk: str) -> str:
    """Ends a message with what stops entries now and what to do about it, as far as there is room."""
    lines = [one_line(str(each), _LONGEST_OBSTACLE) for each in entries.obstacles if each.severity != "routine"]
    for count in reversed(range(len(lines) + 1) if lines else ()):
        rest = [f"{desk_command(desk, 'status')} lists all that stops entries."] * (count < len(lines))
        if len(text := "\n".join([body, "", f"{entries.summary}.", *lines[:count], *rest])) <= _LONGEST_MESSAGE:
            return text
    return body


def _group(alerts: Sequence[Event]) -> tuple[dict[str, list[Event]], int]:
    """Groups as many alerts as fit one message, ordered by each group's latest so that the current state is last."""
    groups: dict[str, list[Event]] = {}
    length = 0
    for covered, alert in enumerate(alerts):
        if (key := _repeat_key(alert)) not in groups:
            length += len(_line([alert, alert]))
            if groups and length > _MOST_CHARACTERS:
                return groups, covered
        groups[key] = groups.pop(key, [])
        groups[key].append(alert)
    return groups, len(alerts)


def _repeat_key(alert: Event) -> str:
    """Returns a key that is equal for alerts which differ only in their times, prices and ids."""
    if alert.kind == "capital":
        return f"capital {alert.time}"  # Each transfer's amount matters.
    return f"{alert.kind} {re.sub(r'[0-9a-f]*[0-9][0-9a-f.]*', '#', alert.message[:_LONGEST_ALERT])}"


def _line(group: Sequence[Event]) -> str:
    repeats = f" ({len(group)} like this since {group[0].time:%m-%d %H:%M})" if len(group) > 1 else ""
    return f"{group[-1].time:%m-%d %H:%M} UTC  {group[-1].message[:_LONGEST_ALERT]}{repeats}"
