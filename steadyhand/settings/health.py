"""How patient the desk is with its agents."""

from pydantic import Field

from steadyhand.settings.section import Section


class HealthSettings(Section):
    agent_timeout_seconds: float = Field(10, gt=0, le=600)
    """How long a quant agent may compute."""
    cycle_deadline_seconds: float = Field(600, gt=0, le=86_400)
    """When a cycle is ended, if the next bar does not close sooner."""
    failures_to_open: int = Field(5, ge=1)
    """Failures in a row that open a breaker."""
    open_seconds: float = Field(60, gt=0, le=86_400)
    """How long an open breaker waits before it tries again."""
    successes_to_close: int = Field(3, ge=1)
    """Successes in a row that close it."""
