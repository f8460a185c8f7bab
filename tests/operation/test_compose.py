"""docker-compose.yml: what it declares, and its own commands run as processes."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import aiohttp
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from steadyhand.settings.telegram import TelegramSettings
from tests.live.rig import LiveRig
from tests.support.inbox import SECRET, Inbox
from tests.support.rig import finish, until
from workers.services.ports import spare_ports

ROOT = Path(__file__).parents[2]
METRICS = {
    "steadyhand_worker_reaches",
    "steadyhand_heartbeats_total",
    "temporal_activity_schedule_to_start_latency_seconds_bucket",
}


def services_with(dotenv):
    text = (ROOT / "docker-compose.yml").read_text()
    return yaml.safe_load(re.sub(r"\$\{(\w+):-([^}]*)\}", lambda m: dotenv.get(m[1], m[2]), text))["services"]


def test_images_are_pinned_ports_are_on_loopback_and_only_one_service_has_the_key():
    services = services_with({})
    for service in services.values():
        assert "build" in service or re.search(r":\d+\.\d+\.\d+", service["image"])
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        assert ("healthcheck" in service) == (service["restart"] == "unless-stopped")
    assert [name for name in services if "STEADYHAND_EXCHANGE_KEY" in services[name]["environment"]] == [
        "worker-account"
    ]


def test_the_telegram_token_reaches_only_the_service_that_starts_the_bot():
    variable = TelegramSettings().token_env
    given = [each for each in services_with({variable: "1:a"}).values() if each["environment"].get(variable) == "1:a"]
    assert [service["command"].split()[0] for service in given] == ["run"]
    assert f"\n{variable}=\n" in (ROOT / "deploy/env.example").read_text()


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file():
    subprocess.run(["docker-compose", "--env-file", "deploy/env.example", "config", "--quiet"], cwd=ROOT, check=True)


async def test_the_namespace_job_can_be_repeated(endpoints, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(endpoints.temporal_cli).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("TEMPORAL_ADDRESS", endpoints.temporal_address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "compose")
    assert [(await finish("sh", ROOT / "deploy/temporal/namespace.sh")).code for _ in range(2)] == [0, 0]


async def get(port, path):
    try:
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as reply:
            return await reply.text() if reply.ok else None
    except aiohttp.ClientError:
        return None


@pytest.mark.timeout(480)
@pytest.mark.slow
async def test_its_services_trade_report_and_drain(endpoints, tmp_path, exchange, monkeypatch):
    async def start(name):
        service, port = services[name], ports[name]
        command = re.sub(r"\b(9464|8780)\b", str(port), service["command"]).replace("0.0.0.0", "127.0.0.1")
        environment = os.environ | {key: value or "" for key, value in service["environment"].items()} | here
        process = await rig.spawn("-m", "console", *shlex.split(command), env=environment)
        await until(lambda: get(port, "/healthz"), 200)
        return process

    async def measured():
        text = "".join([await get(ports[name], "/metrics") or "" for name in ("worker-desk", "worker-account")])
        samples = {sample.name for family in text_string_to_metric_families(text) for sample in family.samples}
        return text if samples >= METRICS else None

    async with LiveRig(endpoints, tmp_path) as rig:
        inbox = rig._stack.enter_context(Inbox())
        rig.trade_on(exchange, alerts={"heartbeat_seconds": 1})
        monkeypatch.setenv("PYTHONPATH", str(ROOT))
        monkeypatch.chdir(tmp_path)
        here = {"DATABASE_URL": endpoints.database_url, "TEMPORAL_ADDRESS": endpoints.temporal_address}
        dotenv = rig.key | {
            "RUN_OPTIONS": "--live",
            "STEADYHAND_ALERT_URLS": inbox.url,
            "STEADYHAND_HEARTBEAT_URL": inbox.heartbeat_url,
            "STEADYHAND_DASHBOARD_TOKEN": "a-token-of-some-length",
        }
        services = {name: service for name, service in services_with(dotenv).items() if "build" in service}
        ports = dict(zip(services, spare_ports(len(services)), strict=True))
        rig.launch = lambda *_: start("worker-account")
        account, *_ = await asyncio.gather(rig.run(), *(start(name) for name in services if name != "worker-account"))

        for name, value in dotenv.items():
            monkeypatch.setenv(name, value)
        await until(lambda: inbox.beats)
        doctor = await rig.command("doctor", "--json")
        assert doctor.code == 0, doctor.out
        passed = {finding["check"] for finding in doctor.json["findings"] if finding["outcome"] == "ok"}
        assert passed >= {"postgres", "temporal", "workers", "guard", "key", "clock", "data", "ledger", "alerts"}

        metrics, cycle = await until(measured), (await rig.status(lambda status: status.last_cycle)).last_cycle.id
        await until(lambda: f'"cycle": "{cycle}"' in rig.log)

        # SIGTERM comes while the buy is at the exchange.
        exchange.inject(lambda request: os.kill(account.pid, signal.SIGTERM), "submit")
        await rig.order(symbol=rig.eth)
        assert await account.wait() == 0
        assert [stop.quantity for stop in exchange.engine.stops()] == [exchange.engine.holding("ETHUSDT")]
        await until(lambda: "bought 0.5 ETH/USDT" in inbox.text)

        assert cycle in [json.loads(line).get("cycle") for line in rig.log.splitlines()]
        history = (await rig.handle.fetch_history()).to_json()
        setup = await rig.database.fetchval(
            "SELECT l::text || c::text FROM ledgers l JOIN alert_channels c ON ledger_id = id WHERE desk = $1", rig.name
        )
        assert SECRET not in rig.log + history + setup + doctor.out + metrics
