"""Runs the bot of `run` in a child process, so that no failure of it can slow or stop trading."""

import logging
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from console.running.child_process import child_process, exit_with_parent
from console.telegram.setup import bot_settings, read_token
from console.terminal import note
from steadyhand.errors import UserError


def telegram_process(config: Path | None) -> AbstractContextManager[None]:
    """Runs the bot during the block, if the config lists users for it."""
    try:
        if config and (settings := bot_settings(config).telegram).allowed_users:
            read_token(settings)
            return child_process("The Telegram bot", __name__, ["telegram", "--config", str(config.absolute())])
    except UserError as error:
        note(f"Going on without the Telegram bot: {error}", logging.WARNING)
    return nullcontext()


if __name__ == "__main__":
    from console.cli import main

    exit_with_parent()
    main()
