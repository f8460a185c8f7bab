"""Where alerts and heartbeats go. Their URLs hold secrets, so no message made here repeats any part of one."""

import logging
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from steadyhand.errors import Unavailable, UserError
from steadyhand.settings.operation import AlertSettings

if TYPE_CHECKING:
    from apprise import Apprise

SEND_SECONDS = 30
_HEARTBEAT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Destination:
    channel: str
    """The URL's scheme, as `tgram`, or `tgram-2` for the second. A corrected token thus keeps the backlog."""
    service: "Apprise" = field(repr=False)

    def send(self, title: str, body: str, *, urgent: bool = False) -> None:
        """Sends one message, and blocks for up to SEND_SECONDS."""
        kind = "warning" if urgent else "info"
        result = self.service.notify(body, title, notify_type=kind, body_format="text", timeout=SEND_SECONDS)
        if not result:
            status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
            raise Unavailable(f"it answered HTTP {status[1]}" if status else "it could not be reached, or refused")


def destinations(variable: str) -> list[Destination]:
    if not (urls := os.environ.get(variable, "").split()):
        return []
    from apprise import Apprise

    # Both quote URLs in what they log.
    for library in ("apprise", "urllib3"):
        logging.getLogger(library).propagate = False
    found, seen = [], Counter[str]()
    for number, url in enumerate(urls, 1):
        service = Apprise()
        if not service.add(url.rstrip(",")):
            raise UserError(
                f"URL {number} in {variable} is not one that Apprise knows. "
                "They look like tgram://BOT_TOKEN/CHAT_ID, and a plain webhook like jsons://HOST/PATH."
            )
        scheme = url.partition(":")[0].lower()
        seen[scheme] += 1
        found.append(Destination(scheme if seen[scheme] == 1 else f"{scheme}-{seen[scheme]}", service))
    return found


def heartbeat_url(settings: AlertSettings) -> str | None:
    if not (url := os.environ.get(settings.heartbeat_url_env, "").strip()):
        return None
    with suppress(ValueError):
        if (parts := urlsplit(url)).scheme in ("http", "https") and parts.hostname:
            return url
    raise UserError(f"{settings.heartbeat_url_env} must be one URL that starts with https:// or http://")


async def send_heartbeat(url: str) -> None:
    import aiohttp

    try:
        timeout = aiohttp.ClientTimeout(_HEARTBEAT_SECONDS)
        async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session, session.get(url) as reply:
            problem = None if reply.ok else f"it answered HTTP {reply.status}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        problem = f"it could not be reached ({type(error).__name__})"
    if problem:
        raise Unavailable(problem)
