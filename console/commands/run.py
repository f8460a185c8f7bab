from contextlib import nullcontext
from typing import Annotated

import typer

from console.options import Config, Live, MetricsHost, MetricsPort, Preset, Queue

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
    from console.running.config_reload import read_config
    from console.running.desk import run_desk
    from console.running.live_account import require_live_flag
    from console.running.worker import monitoring_on, queues_for
    from workers.background import check_environment

    settings, config_error = read_config(config, preset)
    queues = queues_for(settings, queue or [])
    require_live_flag(settings, live)
    check_environment(settings)
    monitoring = monitoring_on(metrics_host, metrics_port)
    with dashboard_process() if dashboard else nullcontext():
        run_async(run_desk(settings, config_error, queues, live, monitoring))
