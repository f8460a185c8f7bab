"""Headlines from RSS and Atom feeds."""

import asyncio
import html
from calendar import timegm
from collections.abc import Sequence
from io import BytesIO
from urllib.parse import urlsplit

import feedparser
import httpx2

from steadyhand.council.news.headlines import Headline
from steadyhand.model.timeframe import utc

TIMEOUT_SECONDS = 10
MAX_BYTES = 5_000_000


async def fetch_all(urls: Sequence[str]) -> tuple[list[Headline], list[str]]:
    """Returns the feeds' headlines, and what went wrong with each feed that gave none."""
    headlines: list[Headline] = []
    problems: dict[str, str] = {}

    async def fetch(client: httpx2.AsyncClient, url: str) -> None:
        host = urlsplit(url).hostname or ""
        try:
            headlines.extend(await asyncio.to_thread(parse, await _download(client, url), host))
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError) as error:
            problems[url] = f"{host}: {str(error) or type(error).__name__}"

    async with httpx2.AsyncClient(follow_redirects=True, timeout=TIMEOUT_SECONDS) as client:
        await asyncio.gather(*(fetch(client, url) for url in urls))
    return headlines, sorted(problems.values())


def parse(content: bytes, source: str) -> list[Headline]:
    """Parses a feed. An entry without a time is left out, since it might be later than the bar."""
    # Given bare bytes, feedparser would first try them as the name of a file.
    feed = feedparser.parse(BytesIO(content))
    if not feed.get("version"):
        raise ValueError("it is not an RSS or Atom feed")
    return [
        Headline.cleaned(utc(timegm(time)), html.unescape(entry.title), source)
        for entry in feed.entries
        if entry.get("title") and (time := entry.get("published_parsed") or entry.get("updated_parsed"))
    ]


async def _download(client: httpx2.AsyncClient, url: str) -> bytes:
    content = bytearray()
    async with asyncio.timeout(TIMEOUT_SECONDS), client.stream("GET", url) as response:
        if response.is_error:
            raise ValueError(f"HTTP {response.status_code}")
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES:,} bytes")
    return bytes(content)
