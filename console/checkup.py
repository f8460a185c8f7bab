"""What `doctor` and `test-alert` do."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path

import typer

from console.options import settings_of
from console.session import run_async
from console.terminal import print_json, stdout
from steadyhand.alerts.destinations import beat, destinations, heartbeat_url
from steadyhand.errors import Unavailable, UserError
from steadyhand.home import home
from steadyhand.isolation.loading import load_roster
from steadyhand.settings.desk import Settings
from workers.doctor import findings
from workers.doctor.finding import Finding

_STYLES = {"ok": None, "warning": "yellow", "failed": "red"}


def examine(config: Path | None, preset: str | None, as_json: bool) -> None:
    settings = run_async(load_roster(settings_of(config, preset))).settings
    run_async(_report(findings(home(), settings), as_json))


def try_alerts(config: Path | None, as_json: bool) -> None:
    run_async(_report(_trials(settings_of(config)), as_json))


async def _trials(settings: Settings) -> AsyncIterator[Finding]:
    alerts = settings.alerts
    found, url = destinations(alerts.urls_env), heartbeat_url(alerts)
    if not found and not url:
        raise UserError(f"set {alerts.urls_env} to one or more Apprise URLs, such as tgram://BOT_TOKEN/CHAT_ID")
    title = f"Steadyhand {settings.name} ({settings.mode}): test"
    for destination in found:
        yield await _trial(destination.channel, asyncio.to_thread(destination.send, title, "Alerts reach you here."))
    if url:
        yield await _trial("heartbeat", beat(url))


async def _trial(name: str, sending: Awaitable[None]) -> Finding:
    try:
        await sending
    except Unavailable as error:
        return Finding(name, "failed", str(error), "Check its URL, and that this machine can reach it.")
    return Finding(name, "ok", "delivered")


async def _report(coming: AsyncIterator[Finding], as_json: bool) -> None:
    found = []
    async for finding in coming:
        found.append(finding)
        if not as_json:
            remedy = f"\n{'':<22}{finding.remedy}" if finding.remedy else ""
            line = f"{finding.outcome:<8} {finding.check:<12} {finding.detail}{remedy}"
            stdout().print(line, style=_STYLES[finding.outcome], soft_wrap=True)
    healthy = all(finding.outcome != "failed" for finding in found)
    if as_json:
        print_json({"ok": healthy, "findings": found})
    if not healthy:
        raise typer.Exit(1)
