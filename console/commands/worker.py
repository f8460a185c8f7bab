from contextlib import nullcontext

from console.options import Config, Live, MetricsHost, MetricsPort, Preset, Queue
from console.terminal import note


def worker(
    queue: Queue = None,
    config: Config = None,
    preset: Preset = None,
    live: Live = False,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """Run a worker alone. Only one on a live desk's account queue needs --live and the key."""
    from console.connections import connect_temporal, open_postgres, run_async
    from console.running.config_reload import check_strategies, in_background, read_config
    from console.running.live_account import require_live_flag
    from console.running.worker import check_models, existing_desk, monitoring_on, queues_for, running_worker
    from workers.background import check_environment

    settings, config_error = read_config(config, preset)
    queues = queues_for(settings, queue or [])
    if trades := "account" in queues.values():
        require_live_flag(settings, live)
    check_environment(settings)
    monitoring = monitoring_on(metrics_host, metrics_port)

    async def serve() -> None:
        async with open_postgres() as database:
            desk = await existing_desk(database, settings, config_error)
            client, runs_strategies = await connect_temporal(), "desk" in queues.values()
            async with (
                running_worker(client, database, settings, queues, live and trades, monitoring) as (_, stop),
                in_background(check_strategies(database, desk)) if desk and runs_strategies else nullcontext(),
            ):
                if "llm" in queues.values():
                    await check_models(database, desk.settings if desk and config_error else settings)
                note(f"Working on {', '.join(queues)}.")
                await stop.wait()

    run_async(serve())
