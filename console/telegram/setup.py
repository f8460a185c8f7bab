"""Reads the bot's settings and its token. This module does not import the Telegram library."""

import os
import re
from dataclasses import field
from pathlib import Path

from filelock import FileLock

from steadyhand.config import build_settings, read_keys
from steadyhand.errors import UserError
from steadyhand.home import home
from steadyhand.model.records import record
from steadyhand.settings.desk import Settings
from steadyhand.settings.telegram import TelegramSettings


@record
class BotToken:
    secret: str = field(repr=False)

    @property
    def bot_id(self) -> str:
        """The bot's public id, with which its token begins."""
        return self.secret.partition(":")[0]

    @property
    def state_file(self) -> Path:
        return home() / "telegram" / f"{self.bot_id}.json"

    def polling_lock(self) -> FileLock:
        """Returns the lock of the one process in this home that may poll. Telegram refuses a second poller."""
        self.state_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.state_file.with_suffix(".lock"), blocking=False)


def bot_settings(config: Path | None) -> Settings:
    """Loads only the keys that the bot needs, so that no other mistake in the config keeps a halt from the desk."""
    keys = read_keys(config, without=("strategy_folder",)) if config else {}
    needed = {key: value for key, value in keys.items() if key in ("name", "mode", "telegram")}
    return build_settings(needed, str(config or "the config"))


def read_token(settings: TelegramSettings) -> BotToken:
    if not (token := os.environ.get(settings.token_env, "").strip()):
        raise UserError(f"{settings.token_env} is not set; it must hold the token that @BotFather gave your bot")
    if not re.fullmatch(r"[0-9]{1,20}:[A-Za-z0-9_-]{1,200}", token):
        raise UserError(f"{settings.token_env} does not hold a bot's token, which is digits, a colon, and then letters")
    return BotToken(token)
