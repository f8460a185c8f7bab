"""The settings of alerts, and of how long old cycles are kept."""

from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from steadyhand.settings.section import Section


def _names_a_variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and name.isupper()):
        raise ValueError("must be the name of an environment variable, in capitals, and not the secret itself")
    return name


Variable = Annotated[str, Field(max_length=100), AfterValidator(_names_a_variable)]


class AlertSettings(Section):
    urls_env: Variable = "STEADYHAND_ALERT_URLS"
    """The environment variable that holds the Apprise URLs, with spaces between them."""
    fills: bool = True
    """Whether every fill is sent as an alert."""
    daily_summary: bool = True
    """Whether a summary is sent once a day."""
    summary_hour_utc: int = Field(0, ge=0, le=23)
    """The hour of that summary."""
    repeat_minutes: float = Field(60, ge=1, le=1440)
    """The longest wait between two alerts about the same recurring problem."""
    heartbeat_url_env: Variable = "STEADYHAND_HEARTBEAT_URL"
    """The environment variable that holds a URL to call while the desk is guarded."""
    heartbeat_seconds: float = Field(60, ge=1, le=86_400)
    """How often that URL is called."""

    @model_validator(mode="before")
    @classmethod
    def _holds_no_url(cls, keys: object) -> object:
        for key, variable in (("url", "urls_env"), ("urls", "urls_env"), ("heartbeat_url", "heartbeat_url_env")):
            if isinstance(keys, dict) and key in keys:
                raise ValueError(
                    f"{key} would hold a secret, and the config is stored; "
                    f"set the environment variable {cls.model_fields[variable].default} instead"
                )
        return keys


class RecordSettings(Section):
    keep_days: int = Field(90, ge=0, le=36_500)
    """How long a cycle that made no order and moved no level keeps its agents' outputs and prompts. 0 is for good."""
