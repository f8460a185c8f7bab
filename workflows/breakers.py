"""A desk's circuit breakers, as its workflow keeps them."""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError

from activities.messages import DeskRef, EventReport, WorkflowSettings
from steadyhand.model.journal import Event
from steadyhand.risk.health import LEVELS, Breaker, Health, degradation, subject_of
from workflows import policies


class Breakers:
    def __init__(self, health: Health, events: list[Event]) -> None:
        self.health = health
        self.events = events
        """These events are not in Postgres yet."""
        self._stored: Health | None = None
        self._storing = asyncio.Lock()

    @property
    def needs_storing(self) -> bool:
        """Tell whether something is not in Postgres, and not on its way there either."""
        return not self._storing.locked() and bool(self.events or self.health != self._stored)

    async def store(self, desk: DeskRef) -> None:
        """Write the health and its events to Postgres. What cannot be written now is kept for the next time."""
        async with self._storing:
            report = EventReport(desk=desk, events=list(self.events), health=self.health)
            if report.events or report.health != self._stored:
                with suppress(ActivityError):
                    summary = "; ".join(event.message for event in report.events) or "health"
                    await policies.start("report", report, desk, type(None), summary)
                    del self.events[: len(report.events)]
                    self._stored = report.health

    def record_result(self, agent: str, error: str | None, plan: WorkflowSettings) -> None:
        now, before = workflow.now(), self.health.breakers.get(agent, Breaker())
        after = before.after(error, now, plan.health)
        if after.down != before.down:
            subject = subject_of(agent, plan.exchange)
            message = f"{subject} is down: {error}" if after.down else f"{subject} is up again"
            self.events.append(Event(now, "breaker", message, alert=True))
        self._update_level(self.health.breakers | {agent: after}, plan)

    def drop(self, agents: set[str], plan: WorkflowSettings) -> None:
        kept = {name: breaker for name, breaker in self.health.breakers.items() if name not in agents}
        self._update_level(kept, plan)

    def open_agents(self, plan: WorkflowSettings) -> tuple[str, ...]:
        """Return the agents whose breakers are open, which are not to be run yet."""
        breakers = self.health.breakers
        return tuple(name for name, breaker in breakers.items() if not breaker.allows_call(workflow.now(), plan.health))

    def _update_level(self, breakers: dict[str, Breaker], plan: WorkflowSettings) -> None:
        level = degradation(Health(0, breakers).down, plan.strategies)
        if level != self.health.level:
            self.events.append(Event(workflow.now(), "degradation", f"level {level}: {LEVELS[level]}", alert=True))
        self.health = Health(level, breakers)
