"""Records what a strategy is asked in a backtest and what it answers, and compares answers."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime
from decimal import Decimal
from math import isclose
from numbers import Real
from random import Random

from steadyhand.model.signal import Signal, describe_signal
from steadyhand.strategies.strategy import Strategy, View
from steadyhand.strategies.target import Target

_MOST_VIEWS = 5000
"""This many views are kept of each sort of question, drawn evenly from the whole run."""
_MOST_SORTS = 40
_WORDS = {"thesis", "invalidation"}
"""These fields of a signal change no order."""


@dataclass(frozen=True, slots=True)
class Question:
    """One call of `propose` or `targets`."""

    views: tuple[View, ...]
    answer: object
    symbols: list[str]
    """All that the strategy was asked about on that bar."""

    @property
    def time(self) -> datetime:
        return self.views[0].time

    def ask(self, strategy: Strategy) -> object:
        """Asks the class's own method, which no recorder has replaced."""
        kind, views = type(strategy), {view.symbol: _copy(view) for view in self.views}
        if method_of(strategy) == "targets":
            return _kept(kind.targets(strategy, views))
        return kind.propose(strategy, *views.values())


@dataclass(frozen=True, slots=True)
class Failure:
    """Stands for the answer of a strategy that raised."""

    text: str


class Recorder:
    """Keeps questions by sort, so that a rare one, such as the only exit, is not lost among bars with no signal."""

    def __init__(self, strategy: Strategy) -> None:
        self.by_sort: dict[object, list[Question]] = {}
        self.has_held = self.has_answered = False
        self._strategy, self._random = strategy, Random(0)
        self._counts: dict[object, int] = {}
        self._last: dict[str, object] = {}
        self._symbols: list[str] = []
        self._time: datetime | None = None

    def __enter__(self) -> None:
        method = method_of(self._strategy)
        setattr(self._strategy, method, getattr(self, f"_{method}"))

    def __exit__(self, *error: object) -> None:
        delattr(self._strategy, method_of(self._strategy))

    def _propose(self, view: View) -> Signal | None:
        asked, answer = _copy(view), type(self._strategy).propose(self._strategy, view)
        gist = (answer.direction, answer.moves_levels, answer.tag) if isinstance(answer, Signal) else None
        self._keep((asked,), answer, gist, gist != self._last.get(asked.symbol))
        self._last[asked.symbol] = gist
        return answer

    def _targets(self, views: Mapping[str, View]) -> Mapping[str, Target] | None:
        asked, answer = tuple(map(_copy, views.values())), type(self._strategy).targets(self._strategy, views)
        held = {view.symbol for view in asked if view.position}
        self._keep(asked, _kept(answer), answer is None, isinstance(answer, Mapping) and answer.keys() != held)
        return answer

    def _keep(self, views: tuple[View, ...], answer: object, gist: object, is_change: bool) -> None:
        if views[0].time != self._time:
            self._time, self._symbols = views[0].time, []
        self._symbols += [view.symbol for view in views]
        holds = any(view.position for view in views)
        self.has_held, self.has_answered = self.has_held or holds, self.has_answered or bool(answer)
        sort: object = (holds, gist, is_change)
        if sort not in self.by_sort and len(self.by_sort) >= _MOST_SORTS:
            sort = holds
        kept, question = self.by_sort.setdefault(sort, []), Question(views, answer, self._symbols)
        count = self._counts[sort] = self._counts.get(sort, 0) + 1
        if len(kept) * len(views) < _MOST_VIEWS:
            kept.append(question)
        elif (place := self._random.randrange(count)) < len(kept):
            kept[place] = question


def method_of(strategy: Strategy) -> str:
    return "propose" if type(strategy).targets is Strategy.targets else "targets"


def difference(question: Question, one: object, other: object) -> tuple[str, str, str] | None:
    """Returns the symbol in which two answers differ and each in words, or None if they would give the same orders."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        for symbol in {**one, **other}:
            if not _is_same(one.get(symbol), other.get(symbol)):
                return str(symbol), _words(one.get(symbol, "no target")), _words(other.get(symbol, "no target"))
        return None
    if _is_same(one, other):
        return None
    symbol = question.views[0].symbol if len(question.views) == 1 else ""
    if isinstance(one, Signal) and isinstance(other, Signal) and one.direction == other.direction:
        name = _differing_field(one, other) or ""
        return symbol, f"a signal with {name} {getattr(one, name)}", f"one with {name} {getattr(other, name)}"
    return symbol, _words(one), _words(other)


def _is_same(one: object, other: object) -> bool:
    if isinstance(one, Signal | Target) and type(one) is type(other):
        return _differing_field(one, other) is None
    if isinstance(one, Real | Decimal) and isinstance(other, Real | Decimal):
        return isclose(one, other, rel_tol=1e-6)
    return type(one) is type(other) and one == other


def _differing_field(one: Signal | Target, other: object) -> str | None:
    names = (field.name for field in fields(one) if field.name not in _WORDS)
    return next((name for name in names if not _is_same(getattr(one, name), getattr(other, name))), None)


def _words(answer: object) -> str:
    if isinstance(answer, Failure):
        return f"nothing (it {answer.text})"
    if isinstance(answer, Signal):
        return f'"{describe_signal(answer):.120}"'
    if isinstance(answer, Mapping):
        return f"{len(answer)} target{'s' * (len(answer) != 1)}"
    return f"{answer!s:.160}"


def _copy(view: View) -> View:
    return replace(view, reading=dict(view.reading), others={name: dict(row) for name, row in view.others.items()})


def _kept(answer: object) -> object:
    """Copies a dict of targets, which the strategy may go on changing."""
    return dict(answer) if isinstance(answer, Mapping) else answer
