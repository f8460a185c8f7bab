"""Loads users' strategies in a separate process, to read their attributes without running their code here."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.roster import BUILT_IN, Roster, assemble, cannot_load, load_seconds, load_strategy
from steadyhand.errors import UserError
from steadyhand.isolation.process import UserProcess
from steadyhand.model.timeframe import Timeframe
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Agent
from steadyhand.strategies.strategy import Strategy

_START_SECONDS = 120
"""Python and our own modules may take this long to start on a busy machine. No user code runs in that time."""
_SECRETS = (
    *("STEADYHAND_EXCHANGE_", "STEADYHAND_SIGNING_", "STEADYHAND_ALERT_", "STEADYHAND_HEARTBEAT_"),
    *("STEADYHAND_DASHBOARD_", "STEADYHAND_TELEGRAM_", "STEADYHAND_TEMPORAL_", "TEMPORAL_"),
)
"""The environment variables that begin with these are withheld from users' code."""
_DATABASE_SECRETS = ("DATABASE_URL", "PGPASSWORD", "POSTGRES_PASSWORD")


@dataclass(frozen=True, slots=True)
class AgentAttributes:
    """What a worker needs to know of an agent whose code it does not load."""

    name: str
    lookback: int
    higher: dict[Timeframe, int]
    uses_funding: bool
    warmup: int
    values: str
    """Its parameters as JSON text, which its stored memory is filed under."""
    mandate: dict[str, float] | None
    """The defaults of its mandate, if it is a strategy."""
    references: tuple[str, ...]

    @classmethod
    def of(cls, agent: Agent) -> "AgentAttributes":
        mandate = None
        if isinstance(agent, Strategy):
            mandate = {key: float(getattr(agent, key)) for key in ("least_confidence", "least_reward_to_risk")}
        higher = {timeframe: int(bars) for timeframe, bars in agent.higher.items()}
        values, warmup = json.dumps(agent.values, default=str), int(agent.warmup or 0)
        funding, references = bool(agent.uses_funding), tuple(agent.references)
        return cls(agent.name, int(agent.lookback), higher, funding, warmup, values, mandate, references)

    def placeholder(self, timeframe: Timeframe) -> Any:
        """Returns an agent with these attributes and none of the user's methods."""
        keys = ("name", "lookback", "higher", "uses_funding", "warmup", "references")
        attributes = {key: getattr(self, key) for key in keys}
        base = Agent if self.mandate is None else Strategy
        agent = type(self.name, (base,), attributes | (self.mandate or {}))(timeframe)
        agent.values = json.loads(self.values)
        return agent


async def start_process(name: str, settings: Settings, *modules: str) -> UserProcess:
    """Starts a process without our secrets, and waits until it has imported `modules`."""
    try:
        process = UserProcess(name, _without_secrets(settings))
    except OSError as error:
        raise AgentFailed(f"its process could not be started: {error}") from None
    await process.call(partial(_import_all, modules), type(None), _START_SECONDS)
    return process


async def load_roster(settings: Settings) -> Roster:
    """Builds the roster without running user code in this process. Users' agents in it are only placeholders."""
    declared = await _attributes_by_entry(settings)

    def load(entry: str, settings: Settings) -> tuple[Strategy, list[Agent]]:
        if entry not in declared:
            return load_strategy(entry, settings)
        strategy, *needed = (each.placeholder(settings.timeframe) for each in declared[entry])
        type(strategy).needs = tuple(map(type, needed))
        return strategy, needed

    return assemble(settings, load)


async def _attributes_by_entry(settings: Settings) -> dict[str, list[AgentAttributes]]:
    declared: dict[str, list[AgentAttributes]] = {}
    process = None
    try:
        for entry in settings.strategies:
            if entry not in BUILT_IN:
                process = process or await start_process("a strategy", settings)
                work = partial(_read_attributes, entry, settings)
                declared[entry] = await process.call(work, list[AgentAttributes], load_seconds(settings))
    except AgentFailed as failure:
        raise UserError(cannot_load(entry, failure)) from None
    finally:
        if process:
            await process.close()
    return declared


def _read_attributes(entry: str, settings: Settings) -> list[AgentAttributes]:
    strategy, needed = load_strategy(entry, settings)
    return [AgentAttributes.of(agent) for agent in (strategy, *needed)]


def _import_all(modules: tuple[str, ...]) -> None:
    for module in modules:
        import_module(module)


def _without_secrets(settings: Settings) -> Mapping[str, str]:
    alerts = settings.alerts
    named = {alerts.urls_env, alerts.heartbeat_url_env, *(model.key_variable for model in settings.models)}
    named.update(_DATABASE_SECRETS, [settings.telegram.token_env], (model.headers_env for model in settings.models))
    return {name: value for name, value in os.environ.items() if name not in named and not name.startswith(_SECRETS)}
