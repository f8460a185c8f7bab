from contextlib import nullcontext
from typing import Annotated

import typer

from console.options import Config, Live, MetricsHost, MetricsPort, Preset, Queue, config_path

Dashboard = Annotated[bool, typer.Option(help="Serve the dashboard too, on loopback.")]


def run(
    config: Config = None,
    preset: Preset = None,
    live: Live = False,
    queue: Queue = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
    dashboard: Dashboard = True,
) -> None:
    """Start what is missing, a worker, and the desk; or rejoin the desk and apply the config's changes."""
    from console.connections import run_async
    from console.dashboard.child_process import dashboard_process
    from console.running.desk import run_desk
    from console.running.worker import prepare_worker
    from console.telegram.child_process import telegram_process

    setup = prepare_worker(config, preset, queue or [], live, metrics_host, metrics_port, hosts_desk=True)
    with dashboard_process() if dashboard else nullcontext(), telegram_process(config_path(config)):
        run_async(run_desk(setup))
