"""The settings of the Telegram bot."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from steadyhand.settings.operation import Variable
from steadyhand.settings.section import Section


class TelegramSettings(Section):
    allowed_users: tuple[int, ...] = Field((), max_length=100)
    """The numeric ids of the Telegram users who may see and control this desk. With none, `run` starts no bot."""
    token_env: Variable = "STEADYHAND_TELEGRAM_TOKEN"
    """The environment variable that holds the bot's token."""
    base_url: str = "https://api.telegram.org"
    """The address of the Bot API, for a server of your own."""

    @model_validator(mode="before")
    @classmethod
    def _holds_no_token(cls, keys: object) -> object:
        if isinstance(keys, dict) and "token" in keys:
            raise ValueError(
                "token would hold a secret, and the config is stored; "
                f"set the environment variable {cls.model_fields['token_env'].default} instead"
            )
        return keys

    @field_validator("allowed_users", mode="before")
    @classmethod
    def _are_ids_of_users(cls, users: object) -> object:
        if isinstance(users, list | tuple) and not all(type(user) is int and 0 < user < 2**52 for user in users):
            raise ValueError(
                "must be users' numeric ids without quotes, like [123456789], and neither names nor a group's "
                "negative id; `steadyhand telegram` shows the id of whoever writes to the bot"
            )
        return users

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_address = False
        # A token has a colon in it.
        if not is_address or not url.isprintable() or any(mark in url for mark in "@?#% ") or ":" in parts.path:
            raise ValueError("must look like http://host:port, without the token or credentials: the config is stored")
        return url.rstrip("/")
