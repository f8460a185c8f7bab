"""Looks into a strategy's objects and modules, to name the places in which it keeps something between calls."""

import inspect
import pickle
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from logging import Logger, LoggerAdapter
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace

from steadyhand.strategies.agent import Agent

Fingerprint = int | dict[str, int]
"""Stands for a value. A dict, a set or an object has one for each item, so that growth can be told from change."""
Snapshot = dict[str, Fingerprint]
_DEEPEST = 6
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_FUNCTION_CACHE = "the cache of "


@dataclass(frozen=True, slots=True)
class Changes:
    """The places that changed while a strategy ran, with their fingerprints before and after."""

    before: Snapshot
    after: Snapshot

    @classmethod
    def between(cls, before: Snapshot, after: Snapshot) -> "Changes":
        return cls(before, {place: value for place, value in after.items() if before.get(place) != value})

    @property
    def places(self) -> list[str]:
        """Their names, with `functools` caches last, since those are seldom the cause."""
        return sorted(self.after, key=lambda place: place.startswith(_FUNCTION_CACHE))

    def beyond_caches(self, restarted: Sequence[Snapshot]) -> list[str]:
        """Returns the places that are no caches. In a cache, a restarted copy gives a key the long run's value."""

        def is_cache(place: str, final: Fingerprint) -> bool:
            filled = [each[place] for each in restarted if place in each and each[place] != self.before.get(place)]
            return bool(filled) and all(_agree(part, final) for part in filled)

        return [p for p, final in self.after.items() if not (p.startswith(_FUNCTION_CACHE) or is_cache(p, final))]


def snapshot(
    agents: Sequence[Agent], modules: Mapping[str, ModuleType], only: Collection[str] | None = None
) -> Snapshot:
    """Returns a fingerprint of each place in which the agents could keep something. The last agent is `self`."""
    places = _Places(modules)
    for agent in reversed(agents):
        places.add_agent(agent, "self" if agent is agents[-1] else type(agent).__name__)
    for module in modules.values():
        places.add_module(module)
    return {p: _fingerprint(value, modules) for p, value in places.values.items() if only is None or p in only}


def is_attribute(place: str) -> bool:
    return place.startswith("self.")


class _Places:
    def __init__(self, modules: Collection[str]) -> None:
        self.values: dict[str, object] = {}
        self._modules, self._seen = modules, set[int]()

    def add_agent(self, agent: Agent, name: str) -> None:
        for kind in reversed(type(agent).__mro__):
            self._add_class(kind, name)
        for key, value in vars(agent).items():
            self._add(f"{name}.{key}", value)

    def add_module(self, module: ModuleType) -> None:
        file = Path(getattr(module, "__file__", None) or module.__name__)
        where = f"{file.parent.name}/{file.name}" if file.stem == "__init__" else file.name
        for key, value in _public(module):
            self._add(f"the global {key} of {where}", value)

    def _add(self, place: str, value: object) -> None:
        if isinstance(value, staticmethod | classmethod):
            self._add(place, value.__func__)
        elif isinstance(value, property):
            self._add(place, value.fget)
        elif isinstance(value, type):
            self._add_class(value, value.__name__)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif type(value).__name__ == "_lru_cache_wrapper":
            function = inspect.unwrap(value)  # type: ignore[arg-type]
            self.values[f"{_FUNCTION_CACHE}{function.__name__}"] = value.cache_info().currsize  # type: ignore[attr-defined]
            self._add(place, function)
        else:
            self.values[place] = value

    def _is_new(self, code: type | FunctionType) -> bool:
        is_new = code.__module__ in self._modules and id(code) not in self._seen
        self._seen.add(id(code))
        return is_new

    def _add_class(self, kind: type, name: str) -> None:
        if self._is_new(kind):
            for key, value in _public(kind):
                self._add(f"{name}.{key}", value)

    def _add_function(self, function: FunctionType) -> None:
        if not self._is_new(function):
            return
        name, code = function.__name__, function.__code__
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                self._add(f"the variable {key} in the closure of {name}", cell.cell_contents)
        last_first = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        for key, value in (*last_first, *(function.__kwdefaults__ or {}).items()):
            self._add(f"the default argument {key} of {name}", value)
        for key, value in _public(function):
            self._add(f"the attribute {name}.{key}", value)


def _public(owner: object) -> Iterator[tuple[str, object]]:
    return ((key, value) for key, value in list(vars(owner).items()) if not key.endswith("__"))


def _fingerprint(value: object, modules: Collection[str], depth: int = 0) -> Fingerprint:
    def of(item: object) -> int:
        inner = _fingerprint(item, modules, depth + 1)
        return inner if isinstance(inner, int) else hash(frozenset(inner.items()))

    if value is None or isinstance(value, str | int | float):
        return hash(f"{value:x}" if isinstance(value, int) else repr(value))
    if depth == _DEEPEST or isinstance(value, type | FunctionType | ModuleType | Logger | LoggerAdapter | Agent):
        return 0
    if isinstance(value, Mapping):
        return {_ADDRESS.sub("", repr(key)): of(item) for key, item in list(value.items())}
    if isinstance(value, Set):
        return {_ADDRESS.sub("", repr(item)): 0 for item in value}
    if isinstance(value, list | tuple | deque):
        return hash(tuple(map(of, value)))
    if isinstance(value, partial):
        return of((value.args, value.keywords))
    if isinstance(value, SimpleNamespace) or (type(value).__module__ in modules and hasattr(value, "__dict__")):
        return {key: of(item) for key, item in _public(value)}
    try:
        return hash(pickle.dumps(value))
    except Exception:  # Anything may refuse, such as an open file or a generator, and then shows no change.
        return 0


def _agree(one: Fingerprint, other: Fingerprint) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return all(other.get(key, value) == value for key, value in one.items())
    return one == other
