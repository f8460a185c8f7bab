"""Combines the six z-scores under the softmax gate, with weights and a threshold that it learns per symbol."""

from collections.abc import Mapping
from math import sqrt
from typing import ClassVar, NamedTuple

import numpy as np

from steadyhand.errors import UserError
from steadyhand.model.candles import Floats, History
from steadyhand.model.money import told_apart
from steadyhand.model.signal import Signal
from steadyhand.model.timeframe import Timeframe
from steadyhand.strategies.agent import Agent, Parameter, Reading
from steadyhand.strategies.indicators import (
    LONGEST_LOOKBACK,
    deviation,
    float_parameter,
    lagged,
    log_returns,
    mean,
    valid_closes,
)
from steadyhand.strategies.strategy import Strategy, View
from steadyhand.strategies.swarm.adx import Adx
from steadyhand.strategies.swarm.consensus import Consensus
from steadyhand.strategies.swarm.hurst import Hurst
from steadyhand.strategies.swarm.member import SCORE_BARS
from steadyhand.strategies.swarm.momentum_z import MomentumZ
from steadyhand.strategies.swarm.moving_average import MovingAverage
from steadyhand.strategies.swarm.patterns import Patterns
from steadyhand.strategies.swarm.sizing import reward_to_risk, risk_fraction
from steadyhand.strategies.swarm.softmax import gate

MEMBERS = (Hurst, Adx, MovingAverage, MomentumZ, Consensus, Patterns)
LEAST_WEIGHT = 0.05
FIRST_THRESHOLD = 0.5
THRESHOLD_BARS = 30
CONVERGED_GAP = 0.05
GAP_SMOOTHING = 0.02
ABSENT = 99.0
"""The placeholder for an unknown score or correlation, since a NaN would cost the whole swarm its reading."""


class _MemberKeys(NamedTuple):
    """The keys of one member's values in the reading. They are built once, because `remember` runs on every bar."""

    name: str
    z: str
    correlation: str
    weight: str
    share: str


class Swarm(Strategy):
    name = "swarm"
    needs = MEMBERS
    parameters: ClassVar[Mapping[str, Parameter]] = {
        "stop_sigmas": Parameter(3, 2, 5, 1),
        "risk_scale": Parameter(1, 1, 1, 1),
        **Hurst.parameters,
        **{f"weight_{member.name}": Parameter(1, 1, 1, 1) for member in MEMBERS},
    }
    lookback = LONGEST_LOOKBACK
    warmup = 1000
    least_reward_to_risk = 1.2

    def __init__(self, timeframe: Timeframe, values: Mapping[str, float] | None = None) -> None:
        super().__init__(timeframe, values)
        self._stop_sigmas = float_parameter(self, "stop_sigmas", 0.1, 100)
        self._risk_scale = float_parameter(self, "risk_scale", 0.001, 1)
        self._members = [
            kind(timeframe, {name: self.values[name] for name in kind.parameters})
            for kind in MEMBERS
            if float_parameter(self, f"weight_{kind.name}", 0, 1)
        ]
        if not self._members:
            raise UserError("every weight of swarm is 0; give at least one of its agents a weight")
        self._member_keys = [
            _MemberKeys(member.name, *(f"{key}_{member.name}" for key in _MemberKeys._fields[1:]))
            for member in self._members
        ]
        self._zero_weights = {f"{key}_{kind.name}": 0.0 for key in ("weight", "share") for kind in MEMBERS}
        self._first = {keys.weight: max(LEAST_WEIGHT, float(self.values[keys.weight])) for keys in self._member_keys}
        self._first |= {"bars": 0.0, "mean": 0.0, "squares": 0.0, "weight_gap": 1.0}

    def analyze(self, history: History) -> Mapping[str, Floats]:
        returns = log_returns(valid_closes(history.candles))
        sigma = deviation(returns, SCORE_BARS)
        columns = {}
        any_score = np.zeros(len(returns), dtype=np.bool_)
        for member, keys in zip(self._members, self._member_keys, strict=True):
            z = _scores(member, history)
            any_score |= np.isfinite(z)
            last = lagged(z)
            covariance = mean(last * returns, SCORE_BARS) - mean(last, SCORE_BARS) * mean(returns, SCORE_BARS)
            columns[keys.z] = np.nan_to_num(z, nan=ABSENT)
            columns[keys.correlation] = np.nan_to_num(covariance / (deviation(last, SCORE_BARS) * sigma), nan=ABSENT)
        return columns | {"sigma": np.where(any_score, sigma, np.nan)}

    def remember(self, previous: Reading | None, reading: Reading) -> Reading:
        before = previous or self._first
        memory = self._zero_weights.copy()
        memory["sigma"] = sigma = reading["sigma"]
        smoothing = max(0.01, sigma / (1 + sigma))
        scores, weights, share_keys = [], [], []
        gap, correlations = 0.0, 0
        for _, z_key, correlation_key, weight_key, share_key in self._member_keys:
            weight, correlation, z = before[weight_key], reading[correlation_key], reading[z_key]
            if correlation != ABSENT:
                weight += smoothing * (correlation - weight)
                if weight < LEAST_WEIGHT:
                    weight = LEAST_WEIGHT
                gap += abs((correlation if correlation > LEAST_WEIGHT else LEAST_WEIGHT) - weight)
                correlations += 1
            memory[weight_key] = weight
            if z != ABSENT:
                scores.append(z)
                weights.append(weight)
                share_keys.append(share_key)
        combined, shares = gate(scores, weights)
        memory.update(zip(share_keys, shares, strict=True))
        memory["combined"] = combined
        memory["agents"] = float(len(scores))
        memory["weight_gap"] = before["weight_gap"]
        if correlations:
            memory["weight_gap"] += GAP_SMOOTHING * (gap / correlations - before["weight_gap"])
        memory["converged"] = float(memory["weight_gap"] < CONVERGED_GAP)
        # Welford's running variance.
        memory["bars"] = bars = before["bars"] + 1
        delta = combined - before["mean"]
        memory["mean"] = before["mean"] + delta / bars
        memory["squares"] = squares = before["squares"] + delta * delta * (bars - 1) / bars
        memory["threshold"] = sqrt(squares / bars) if bars >= THRESHOLD_BARS else FIRST_THRESHOLD
        return memory

    def sound(self, memory: Reading) -> bool:
        return (
            all(LEAST_WEIGHT <= memory[keys.weight] <= 1 for keys in self._member_keys)
            and memory["bars"] >= 1
            and 0 <= memory["squares"] <= memory["bars"]
            and abs(memory["mean"]) <= 1
            and 0 <= memory["threshold"] <= 1
            and 0 <= memory["weight_gap"] <= 1
        )

    def propose(self, view: View) -> Signal | None:
        reading, others = view.reading, view.others
        present = [keys for keys in self._member_keys if keys.name in others]
        if len(present) == len(self._member_keys) == reading["agents"]:
            combined = reading["combined"]
        else:
            combined, _ = gate([others[keys.name]["z"] for keys in present], [reading[keys.weight] for keys in present])
        strength, threshold = abs(combined), reading["threshold"]
        if strength <= threshold:
            return None
        direction = 1 if combined > 0 else -1
        # The caps keep a long's stop and a short's target above a price of zero.
        distance = min(0.5, self._stop_sigmas * reading["sigma"])
        target = max(0.05, 1 + direction * distance * reward_to_risk(view.record))
        shown, passed = told_apart(strength, threshold)
        return self.signal(
            view,
            direction,
            f"{len(present)} agents combine to {'+' if direction > 0 else '-'}{shown}, past the threshold of {passed}",
            strength=strength,
            stop=view.close * (1 - direction * distance),
            target=view.close * target,
            risk_fraction=risk_fraction(view.record, self._risk_scale) * strength,
        )

    def describe(self, reading: Reading) -> str:
        weights = "weights have converged" if reading["converged"] else "weights still moving"
        shown, threshold = told_apart(abs(reading["combined"]), reading["threshold"])
        return (
            f"combined {'-' if reading['combined'] < 0 else '+'}{shown} against a threshold of {threshold}, {weights}"
        )


def _scores(member: Agent, history: History) -> Floats:
    """Returns an agent's z-scores, with NaN wherever it has no reading."""
    try:
        columns = member.columns(history)
    except Exception:  # The agent's own run reports the error; the swarm goes on without it.
        return np.full(len(history.candles), np.nan)
    return np.where(np.isfinite(list(columns.values())).all(axis=0), columns["z"], np.nan)
