"""The `worker` command."""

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
    from console.running.live_account import require_consent
    from console.running.worker import check_models, existing_desk, monitoring_on, queues_for, running_worker
    from workers.duties import check_environment

    settings, mistake = read_config(config, preset)
    queues = queues_for(settings, queue or [])
    if trades := "account" in queues.values():
        require_consent(settings, live)
    check_environment(settings)
    monitoring = monitoring_on(metrics_host, metrics_port)

    async def serve() -> None:
        async with open_postgres() as database:
            desk = await existing_desk(database, settings, mistake)
            async with (
                running_worker(await connect_temporal(), database, settings, queues, live and trades, monitoring) as (
                    _,
                    stop,
                ),
                in_background(check_strategies(database, desk))
                if desk and "desk" in queues.values()
                else nullcontext(),
            ):
                if "llm" in queues.values():
                    await check_models(database, desk.settings if desk and mistake else settings)
                note(f"Working on {', '.join(queues)}.")
                await stop.wait()

    run_async(serve())
