"""Turns a failed HTTP request, on either protocol, into a `CallFailed` of the right kind."""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2

from steadyhand.council.llm.calls import CallFailed

_SPEND_CAPS = ("enforced_spend_limit_reached", "insufficient_quota")
_MAX_WAIT_SECONDS = 86_400.0


def status_failure(response: httpx2.Response) -> CallFailed:
    status, detail = response.status_code, f"HTTP {response.status_code}: {response.text}"
    if status == 402 or any(code in response.text for code in _SPEND_CAPS):
        return CallFailed("spend_cap", detail)
    if status in (408, 409, 429) or status >= 500:
        wait = _retry_after(response.headers.get("retry-after", ""))
        return CallFailed("rate_limited" if status == 429 else "unavailable", detail, retry_after=wait)
    return CallFailed("rejected", detail)


def connection_failure(error: Exception) -> CallFailed:
    cause = error.__cause__ or error
    may_have_arrived = not isinstance(cause, httpx2.ConnectError)
    return CallFailed("unavailable", f"{type(cause).__name__}: {cause}", billed=may_have_arrived)


def _retry_after(header: str) -> float | None:
    """Reads the seconds to wait from a `retry-after` header, which holds a number or a date."""
    with suppress(ValueError):
        return min(_MAX_WAIT_SECONDS, max(0.0, float(header)))
    with suppress(ValueError, TypeError):
        return min(_MAX_WAIT_SECONDS, max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()))
    return None
