"""The timeouts and circuit breakers of a desk's agents."""

from pydantic import Field

from steadyhand.settings.section import Section


class HealthSettings(Section):
    agent_timeout_seconds: float = Field(10, gt=0, le=600)
    """How long a quant agent may compute."""
    cycle_deadline_seconds: float = Field(600, gt=0, le=86_400)
    """How long a cycle may run. It is also ended when the next bar closes."""
    failures_to_open: int = Field(5, ge=1)
    """The number of failures in a row that opens an agent's circuit breaker."""
    open_seconds: float = Field(60, gt=0, le=86_400)
    """How long an open breaker waits before it tries again."""
    successes_to_close: int = Field(3, ge=1)
    """The number of successes in a row that closes the breaker again."""
