"""Loads a strategy as a worker that has just started does: its file, and the user's modules that it imports, anew."""

import io
import sys
import sysconfig
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Self, TypeVar

from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.roster import BUILT_IN, load_within_the_limit
from steadyhand.cycle.time_limit import TimeLimit
from steadyhand.errors import UserError, agent_failure
from steadyhand.research.own_modules import own_modules
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Agent
from steadyhand.strategies.strategy import Strategy

T = TypeVar("T")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@dataclass(frozen=True, slots=True)
class Loaded:
    strategy: Strategy
    needed: list[Agent]

    @property
    def agents(self) -> list[Agent]:
        """In the order in which they run."""
        return [*self.needed, self.strategy]


class Restarts:
    """Only the copy that was loaded last has its own modules. On leaving, the earlier imports are back."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folders = [settings.strategy_folder] if settings.strategy_folder else []
        self._packages: set[str] = set()
        self._first: dict[str, Loaded] = {}
        self._set_aside: dict[str, ModuleType] = {}
        self.refusals: dict[str, str] = {}
        """By entry, why a strategy's code cannot be loaded twice in one process."""

    def __enter__(self) -> Self:
        self._earlier, self._path = set(sys.modules), list(sys.path)
        self._put_aside()
        return self

    def __exit__(self, *error: object) -> None:
        self._unload()
        sys.modules.update(self._set_aside)
        sys.path[:] = self._path

    def first_load(self, entry: str, settings: Settings) -> tuple[Strategy, list[Agent]]:
        """Loads an entry for the roster. Call it for each entry before `load`."""
        first = self._first[entry] = Loaded(*load_within_the_limit(entry, settings))
        if users := {type(agent).__module__.partition(".")[0] for agent in first.agents if not agent.built_in}:
            self._packages |= users
            self._put_aside()
        return first.strategy, first.needed

    def load(self, entry: str) -> Loaded:
        if entry not in self.refusals:
            if entry not in BUILT_IN:
                self._unload()
            try:
                with redirect_stdout(io.StringIO()):  # What it prints when imported has been shown once.
                    return Loaded(*load_within_the_limit(entry, self._settings))
            except UserError as error:
                self.refusals[entry] = str(error)
        *needed, strategy = (type(agent)(agent.timeframe, agent.values) for agent in self._first[entry].agents)
        assert isinstance(strategy, Strategy)
        return Loaded(strategy, needed)

    def modules(self) -> dict[str, ModuleType]:
        """Returns the user's modules that are loaded now: also those from a folder that is on the path for them."""
        folders = [folder for folder in set(sys.path) if not _holds_libraries(folder)]
        new = sys.modules.keys() - self._earlier
        names = own_modules(new, [*self._folders, *folders], self._packages)
        self._earlier |= new.difference(names)  # These are libraries, which need not be looked at again.
        return {name: sys.modules[name] for name in sorted(names)}

    def _unload(self) -> None:
        for name in self.modules():
            del sys.modules[name]

    def _put_aside(self) -> None:
        for name in own_modules(list(self._earlier), self._folders, self._packages):
            self._set_aside[name] = sys.modules.pop(name)
            self._earlier.remove(name)


def _holds_libraries(folder: str) -> bool:
    parts = Path(folder).parts
    return "site-packages" in parts or "dist-packages" in parts or folder.startswith(_STANDARD_LIBRARY)


def limited(agent: Agent, work: Callable[[], T], seconds: float) -> T:
    """Runs an agent's code. As in a backtest, built-in agents have no time limit."""
    if agent.built_in:
        return work()
    with TimeLimit() as limit:
        return limit.call(work, seconds)


def failure_text(error: Exception) -> str:
    """Returns what an agent did, like `raised KeyError: 'rsi' (mine.py, line 15)`."""
    if isinstance(error, AgentFailed):
        return f"{'gave' if error.timed_out else 'raised'} {error}"
    return f"raised {agent_failure(error)}"
