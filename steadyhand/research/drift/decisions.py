"""Sets each of the backtest's cycles against the desk's, and says why an order of one has no match in the other."""

from collections import Counter, deque
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from math import isclose

from steadyhand.cycle.context import CycleContext
from steadyhand.cycle.outcomes import order_outcome
from steadyhand.model.records import record
from steadyhand.research.drift.orders import OrderKey
from steadyhand.research.drift.result import MOST_LISTED, Cause, SignalCause, SignalCounts, SignalDifference
from steadyhand.store.desk_activity import Decision

_Wish = tuple[int, float, float | None]
"""A signal's direction, exposure and weight."""
_BY_VETO: dict[str, Cause] = {"paused": "paused", "halted": "halted", "degraded": "agent_failed"}


@record
class Reason:
    cause: Cause
    detail: str = ""
    follows: bool = False
    """Whether it may only follow from an earlier difference in the symbol, whose cause then counts."""


class DecisionComparison:
    def __init__(self, decisions: Mapping[datetime, Decision], memory: timedelta) -> None:
        """A candle can sway the signals for as long as `memory`."""
        self._decisions, self._memory = decisions, memory
        self._compared, self._counts = 0, Counter[SignalCause]()
        self._latest: deque[SignalDifference] = deque(maxlen=MOST_LISTED)
        self._differences: dict[tuple[datetime, str], Reason] = {}
        self._vetoes: dict[tuple[datetime, str], str] = {}
        self._changed_at: dict[str, datetime] = {}
        self.changed_candles = self.bars_down = self.bars_pruned = 0

    @property
    def signals(self) -> SignalCounts:
        return SignalCounts(self._compared, self._counts.total(), dict(self._counts), list(self._latest))

    def add(self, backtest: CycleContext, held: Collection[str]) -> None:
        """Takes in the backtest's cycle on one bar, and the symbols that it held before that cycle's orders."""
        time, desk = backtest.time, self._decisions.get(backtest.time)
        for verdict in backtest.outputs.risk.verdicts:
            if verdict.denials:
                self._vetoes[time, verdict.proposal.order.symbol] = verdict.denials[0].code
        if desk is None or not _has_decided(desk):
            self.bars_down += 1
        elif desk.pruned:
            self.bars_pruned += 1
        else:
            self._compare_candles(desk, backtest)
            self._compare_signals(desk, backtest, held)

    def reason(self, key: OrderKey, desk_traded: bool, backtest_traded: bool) -> Reason:
        """Says why the two traded different quantities, by what is known of that one bar."""
        if key.source in ("operator", "outside"):
            return Reason("manual")
        if key.source == "guard":
            return Reason("size" if desk_traded and backtest_traded else "stop")
        desk = self._decisions.get(key.bar)
        if not desk_traded and (reason := _why_no_order(desk, key)):
            return reason
        if desk and (desk.failed or desk.level):
            return Reason("agent_failed", ", ".join(desk.failed) or f"degradation level {desk.level}")
        if reason := self._differences.get((key.bar, key.symbol)):
            return reason
        if not backtest_traded and (code := self._vetoes.get((key.bar, key.symbol))):
            return Reason("vetoed", f"{code}, in the backtest")
        if desk and desk.pruned:
            return Reason("unknown")
        return Reason("size", follows=desk_traded != backtest_traded)

    def _compare_candles(self, desk: Decision, backtest: CycleContext) -> None:
        for symbol, close in desk.closes.items():
            reading = backtest.readings.get(symbol, {}).get("market_data")
            if reading and reading["close"] != close:
                self._changed_at[symbol] = desk.time
                self.changed_candles += 1

    def _compare_signals(self, desk: Decision, backtest: CycleContext, held: Collection[str]) -> None:
        theirs = {(strategy, symbol): (way, size, weight) for strategy, symbol, way, size, weight in desk.signals}
        ours = {(s.strategy, s.symbol): (s.direction, s.exposure, s.weight) for s in backtest.outputs.signals()}
        for strategy, symbol in sorted(theirs.keys() | ours.keys()):
            self._compared += 1
            seen, expected = theirs.get((strategy, symbol)), ours.get((strategy, symbol))
            if not _agree(seen, expected):
                cause = self._signal_cause(desk, symbol, symbol in held)
                difference = SignalDifference(desk.time, strategy, symbol, _in_words(seen), _in_words(expected), cause)
                self._counts[cause] += 1
                self._latest.append(difference)
                detail = f"{strategy}: {difference.desk} on the desk, {difference.backtest} in the backtest"
                reason = Reason("signal", detail, follows=True) if cause == "position" else Reason(cause, detail)
                self._differences[desk.time, symbol] = reason

    def _signal_cause(self, desk: Decision, symbol: str, backtest_holds: bool) -> SignalCause:
        changed_at = self._changed_at.get(symbol)
        if desk.failed:
            return "agent_failed"
        if changed_at != desk.time and (symbol in desk.held) != backtest_holds:
            return "position"
        return "candle" if changed_at and desk.time - changed_at <= self._memory else "signal"


def _has_decided(desk: Decision) -> bool:
    return desk.outcome in ("no orders", "vetoed", "ordered")


def _why_no_order(desk: Decision | None, key: OrderKey) -> Reason | None:
    if desk is None or not _has_decided(desk):
        return Reason("down", f"its cycle's outcome is {desk.outcome}" if desk else "no cycle ran")
    code = desk.vetoes[0] if desk.pruned and desk.vetoes else desk.vetoed.get(key.symbol)
    for intent in desk.intents:
        if (intent.order.symbol, intent.order.side) == (key.symbol, key.side):
            if not intent.vetoes:
                return Reason("not_filled", order_outcome(intent).message)
            code = intent.vetoes[0]
    return Reason(_BY_VETO.get(code, "vetoed"), "" if code in ("paused", "halted") else code) if code else None


def _agree(one: _Wish | None, other: _Wish | None) -> bool:
    if one is None or other is None:
        return one is other
    return all(isclose(a or 0, b or 0, abs_tol=1e-6) for a, b in zip(one, other, strict=True))


def _in_words(wish: _Wish | None) -> str:
    if wish is None:
        return "no signal"
    direction, exposure, weight = wish
    share = 100 * (exposure if weight is None else weight)
    return f"{'long' if direction > 0 else 'short'} {share:.4g}%" if direction else "flat"
