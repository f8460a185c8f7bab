"""The commands that run desks and workers."""

from typing import Annotated

import typer

from console.options import Config, Data, End, Json, Preset, Start

Live = Annotated[bool, typer.Option("--live", help='Send real orders. The config must say mode = "live" too.')]
Queue = Annotated[
    list[str] | None,
    typer.Option("--queue", metavar="ROLE", help="desk, account or llm; may be repeated. Default: all."),
]
MetricsPort = Annotated[int | None, typer.Option(metavar="N", min=1, max=65535, help="Serve /metrics and /healthz.")]
MetricsHost = Annotated[str, typer.Option(metavar="ADDRESS", help="Where to serve them. They need no password.")]
Dashboard = Annotated[bool, typer.Option(help="Serve the dashboard too, on loopback.")]


def demo(preset: Preset = None, as_json: Json = False) -> None:
    """Replay a few days of a synthetic market on Temporal. It needs no keys and no data."""
    from console import replaying

    replaying.demo(preset, as_json)


def replay(
    data: Data,
    start: Start = None,
    end: End = None,
    config: Config = None,
    preset: Preset = None,
    as_json: Json = False,
) -> None:
    """Run the desk on Temporal over candle files, bar after bar, on the paper venue."""
    from console import replaying

    replaying.replay(data, start, end, config, preset, as_json)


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
    from console import trading

    trading.run(queue or [], config, preset, live, (metrics_host, metrics_port), dashboard)


def worker(
    queue: Queue = None,
    config: Config = None,
    preset: Preset = None,
    live: Live = False,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """Run a worker alone. Only one on a live desk's account queue needs --live and the key."""
    from console import trading

    trading.worker(queue or [], config, preset, live, (metrics_host, metrics_port))
