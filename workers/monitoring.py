"""A worker's /healthz and /metrics. They answer from its event loop, so a stuck worker fails its health check."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import aiohttp
from aiohttp import web
from prometheus_client import Gauge, generate_latest
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.client import Client
from temporalio.service import RPCError

from steadyhand.errors import UserError
from steadyhand.store.database import Database, is_reachable

_REACHES = Gauge("steadyhand_worker_reaches", "Whether the service answers this worker.", ["service"])
_PROBE_TIMEOUT = timedelta(seconds=3)


@dataclass(frozen=True, slots=True)
class Monitoring:
    host: str
    port: int
    sdk_metrics_url: str


@asynccontextmanager
async def serving_health_and_metrics(
    client: Client, database: Database, at: Monitoring, stop: asyncio.Event
) -> AsyncIterator[None]:
    async def reached() -> dict[str, bool]:
        temporal, postgres = await asyncio.gather(
            _temporal_answers(client), is_reachable(database, _PROBE_TIMEOUT.total_seconds())
        )
        return {"temporal": temporal, "postgres": postgres}

    async def healthz(_: web.Request) -> web.Response:
        services = await reached()
        status = "draining" if stop.is_set() else "ok" if all(services.values()) else "failing"
        return web.json_response({"status": status, **services}, status=200 if status == "ok" else 503)

    async def metrics(_: web.Request) -> web.Response:
        for service, up in (await reached()).items():
            _REACHES.labels(service).set(up)
        text = generate_latest()
        with suppress(aiohttp.ClientError, TimeoutError):
            async with aiohttp.request("GET", at.sdk_metrics_url, timeout=aiohttp.ClientTimeout(5)) as reply:
                text += await reply.read()
        return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, at.host, at.port).start()
        except (OSError, UnicodeError) as error:
            raise UserError(f"cannot serve /metrics at {at.host}:{at.port}: {error}") from None
        yield
    finally:
        await runner.cleanup()


async def _temporal_answers(client: Client) -> bool:
    try:
        async with asyncio.timeout(_PROBE_TIMEOUT.total_seconds()):
            await client.workflow_service.get_system_info(GetSystemInfoRequest(), timeout=_PROBE_TIMEOUT)
    except (RPCError, TimeoutError):
        return False
    return True
