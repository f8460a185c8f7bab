"""Circuit breakers, and what the desk may still do while some are open."""

from collections.abc import Collection
from dataclasses import field
from datetime import datetime
from typing import Literal

from steadyhand.model.records import record
from steadyhand.model.text import plain_error
from steadyhand.settings.health import HealthSettings

LEVELS = ("all agents are up", "half size, no rebalancing", "hold and close", "no decisions")
_LEVEL_WHEN_DOWN = {"technical": 2, "market_data": 2, "risk": 3, "executor": 3, "venue": 3, "position_tracker": 3}


@record
class Breaker:
    state: Literal["closed", "open", "half_open"] = "closed"
    streak: int = 0
    """The number of failures in a row while closed, or of successes in a row while half open."""
    opened: datetime | None = None
    error: str | None = None

    @property
    def down(self) -> bool:
        return self.state != "closed"

    def allows_call(self, now: datetime, rules: HealthSettings) -> bool:
        return self.state != "open" or self.opened is None or (now - self.opened).total_seconds() >= rules.open_seconds

    def after(self, error: str | None, now: datetime, rules: HealthSettings) -> "Breaker":
        if not self.allows_call(now, rules):
            return self
        if error is not None:
            if self.down or self.streak + 1 >= rules.failures_to_open:
                return Breaker("open", 0, now, error)
            return Breaker("closed", self.streak + 1, None, error)
        if self.down and self.streak + 1 < rules.successes_to_close:
            return Breaker("half_open", self.streak + 1, self.opened, self.error)
        return Breaker()


@record
class Health:
    level: int = 0
    breakers: dict[str, Breaker] = field(default_factory=dict)

    @property
    def down(self) -> list[str]:
        return [name for name, breaker in self.breakers.items() if breaker.down]

    def outages(self, exchange: str) -> list[str]:
        """Returns a line for each breaker that is not closed, with its last error."""
        return [f"{subject_of(name, exchange)} is down: {plain_error(self.breakers[name].error)}" for name in self.down]


def breaker_of(agent: str) -> str:
    """Returns the name of an agent's circuit breaker. All calls to one model, named `role.model`, share one."""
    return f"model {agent.partition('.')[2]}" if "." in agent else agent


def subject_of(breaker: str, exchange: str) -> str:
    """Returns what a breaker watches, in the owner's words. The error of `symbol` begins with the symbol's name."""
    subjects = {"venue": f"the connection to {exchange}", "market_data": f"market_data from {exchange}"}
    return (subjects | {"symbol": f"a market on {exchange}"}).get(breaker, breaker)


def is_advisory(breaker: str) -> bool:
    """Returns whether the desk is as safe without this agent. It is not probed, since model calls cost money."""
    return breaker.startswith("model ") or breaker in ("news", "briefing")


def degradation(down: Collection[str], strategies: Collection[str]) -> int:
    level = max((_LEVEL_WHEN_DOWN.get(agent, 1) for agent in down if not is_advisory(agent)), default=0)
    return max(level, 2) if strategies and all(strategy in down for strategy in strategies) else level
