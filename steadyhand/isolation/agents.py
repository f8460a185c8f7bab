"""Runs a desk's agents: built-in ones on a thread, and each of a user's in a process of its own."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from steadyhand.cycle.analysis import AgentRunner
from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.roster import Lineup, cannot_load, load_seconds
from steadyhand.errors import agent_failure
from steadyhand.isolation.loading import AgentAttributes, start_process
from steadyhand.isolation.process import UserProcess
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Agent

T = TypeVar("T")

# The loop's own few threads look host names up, and waiting for one would count against an agent's timeout.
_THREADS = ThreadPoolExecutor(64, "agent")
_SLOW_IMPORTS = ("talib", "pandas", __name__)
"""An agent would import these on first use, within its timeout."""
_loaded: dict[str, Agent] = {}
"""In a process for users' code, this holds the agent that it runs."""


class LoadFailed(AgentFailed):
    """A user's agent could not be imported or set up."""


@dataclass(frozen=True, slots=True)
class _SubprocessRunner:
    """Runs a user's agent in its own process, which is killed after `seconds`."""

    process: UserProcess
    placeholder: Agent
    seconds: float

    async def __call__(self, work: Callable[[Agent], T], result: type[T], /) -> T:
        return await self.process.call(partial(_run, self.placeholder.name, work), result, self.seconds)


@dataclass(frozen=True, slots=True)
class _ThreadRunner:
    """Runs a built-in agent on a thread, and stops waiting for it after `seconds`."""

    agent: Agent
    seconds: float

    async def __call__(self, work: Callable[[Agent], T], result: type[T], /) -> T:
        running = asyncio.get_running_loop().run_in_executor(_THREADS, copy_context().run, work, self.agent)
        try:
            return await asyncio.wait_for(running, self.seconds)
        except TimeoutError:
            raise AgentFailed(f"no answer within {self.seconds:g} s", timed_out=True) from None
        except Exception as error:
            raise AgentFailed(agent_failure(error)) from error


class DeskAgents:
    """The agents of one revision of a desk's config. Each is loaded on first use, and after its process ends."""

    def __init__(self, settings: Settings, lineup: Lineup) -> None:
        self._settings, self._lineup = settings, lineup
        self._built_in: dict[str, Agent] = {}
        self._subprocesses: dict[str, _SubprocessRunner] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._closed = False

    @asynccontextmanager
    async def use(self, name: str) -> AsyncIterator[tuple[Agent, AgentRunner]]:
        """Yields the agent, or a placeholder with its attributes, and the runner for its code."""
        if not self._lineup.is_users(name, self._settings):
            if name not in self._built_in:
                self._built_in[name] = self._lineup.build(name, self._settings)
            yield self._built_in[name], _ThreadRunner(self._built_in[name], self._settings.health.agent_timeout_seconds)
            return
        async with self._locks[name]:
            try:
                if name not in self._subprocesses or not self._subprocesses[name].process.usable:
                    await self._stop(name)
                    self._subprocesses[name] = await self._start(name)
                yield self._subprocesses[name].placeholder, self._subprocesses[name]
            finally:
                if self._closed:
                    await self._stop(name)

    async def close(self) -> None:
        """Ends the processes. One that is in use ends when it has answered."""
        self._closed = True
        await asyncio.gather(*(self._stop(name) for name in self._subprocesses if not self._locks[name].locked()))

    async def _start(self, name: str) -> _SubprocessRunner:
        settings, process = self._settings, None
        try:
            process = await start_process(name, settings, *_SLOW_IMPORTS)
            work = partial(_load, self._lineup, name, settings)
            attributes = await process.call(work, AgentAttributes, load_seconds(settings))
        except AgentFailed as failure:
            if process:
                await process.close()
            raise LoadFailed(cannot_load(self._lineup.entries[name], failure), timed_out=failure.timed_out) from None
        return _SubprocessRunner(
            process, attributes.placeholder(settings.timeframe), settings.health.agent_timeout_seconds
        )

    async def _stop(self, name: str) -> None:
        if running := self._subprocesses.pop(name, None):
            await running.process.close()


def _load(lineup: Lineup, name: str, settings: Settings) -> AgentAttributes:
    _loaded[name] = lineup.build(name, settings)
    return AgentAttributes.of(_loaded[name])


def _run(name: str, work: Callable[[Agent], T]) -> T:
    return work(_loaded[name])
