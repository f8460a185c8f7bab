from collections.abc import AsyncIterator, Awaitable

import typer

from console.commands import async_command
from console.options import Config, Json, settings_of
from steadyhand.errors import Unavailable, UserError


@async_command
async def test_alert(config: Config = None, as_json: Json = False) -> None:
    """Send a test message to each alert URL, and call the heartbeat URL. Exits 1 if one fails."""
    import asyncio

    from console.views.findings import show_findings
    from steadyhand.alerts.destinations import destinations, heartbeat_url, send_heartbeat
    from workers.doctor.finding import Finding

    settings = settings_of(config)
    alerts = settings.alerts
    found, url = destinations(alerts.urls_env), heartbeat_url(alerts)
    if not found and not url:
        raise UserError(f"set {alerts.urls_env} to one or more Apprise URLs, such as tgram://BOT_TOKEN/CHAT_ID")
    title = f"Steadyhand {settings.name} ({settings.mode}): test"

    async def attempt(channel: str, sending: Awaitable[None]) -> Finding:
        try:
            await sending
        except Unavailable as error:
            return Finding(channel, "failed", str(error), "Check its URL, and that this machine can reach it.")
        return Finding(channel, "ok", "delivered")

    async def attempts() -> AsyncIterator[Finding]:
        for each in found:
            yield await attempt(each.channel, asyncio.to_thread(each.send, title, "Alerts reach you here."))
        if url:
            yield await attempt("heartbeat", send_heartbeat(url))

    if not await show_findings(attempts(), as_json):
        raise typer.Exit(1)
