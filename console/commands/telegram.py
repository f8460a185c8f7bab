from console.commands import async_command
from console.options import Config, config_path


@async_command
async def telegram(config: Config = None) -> None:
    """Run the Telegram bot alone. `run` starts it too, if the config lists telegram.allowed_users."""
    from console.running.shutdown import stop_event
    from console.telegram.setup import bot_settings, read_token

    settings = bot_settings(config_path(config))
    token, stop = read_token(settings.telegram), stop_event()
    from console.telegram.polling import run_bot

    await run_bot(settings, token, stop)
