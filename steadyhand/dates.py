"""Reads the dates that a user gives."""

from datetime import UTC, datetime

from steadyhand.errors import UserError


def parse_time(text: str) -> datetime:
    """Returns an ISO 8601 date or time in UTC. One without a zone is taken to be in UTC."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a date; write it like 2021-04-01 or 2021-04-01T12:00") from None
