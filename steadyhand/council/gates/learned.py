"""The `ppo` gate in service: its fallback, and the trial that a new policy must win."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from steadyhand.council.gates.weights import GatePolicy, Weights, equal
from steadyhand.council.stances import SymbolState, TraderState, exposure_of, observation
from steadyhand.strategies.strategy import View

STALE_BARS = 6
"""How long the last good weights stand in for a policy that fails."""


@dataclass(frozen=True, slots=True)
class ShadowPosition:
    """What the policy on trial did in one symbol, beside what the gate in service did."""

    weights: Weights
    exposure: float
    served: float


@dataclass(frozen=True, slots=True)
class PolicyTrial:
    version: str
    bars: int = 0
    lead: float = 0.0
    """Its net return so far, less that of the gate in service."""
    shadows: Mapping[str, ShadowPosition] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class GateState:
    version: str | None = None
    newest_seen: str | None = None
    trial: PolicyTrial | None = None
    failed_bars: int = 0


@dataclass(frozen=True, slots=True)
class LearnedGate:
    policies: Sequence[GatePolicy]
    """Oldest first."""
    shadow_bars: int
    cost: float
    shorts: bool

    def weigh(
        self,
        service: GateState,
        now: datetime,
        views: Mapping[str, View],
        before: Mapping[str, SymbolState],
        traders: Mapping[str, tuple[TraderState, ...]],
    ) -> tuple[dict[str, Weights], GateState, list[str]]:
        """The weights for each symbol, the gate's next state, and what the operator should hear of."""
        known = {policy.version: policy for policy in self.policies if policy.known_until <= now}
        service, notices = _admit(service, next(reversed(known), None))
        serving = known.get(service.version or "")
        weights, failed = {}, False
        for symbol, view in views.items():
            last = before[symbol].weights
            fallback = last if service.failed_bars < STALE_BARS else equal(len(last))
            weighed = _weigh(serving, view, traders[symbol], last)
            weights[symbol], failed = weighed or fallback, failed or weighed is None
        if failed and not service.failed_bars:
            notices.append(
                f"gate policy {service.version} is missing or fails; using its last weights, then equal ones"
                if service.version
                else "the ppo gate has no policy from before this bar; using equal weights"
            )
        service = replace(service, failed_bars=service.failed_bars + 1 if failed else 0)
        if trial := service.trial:
            lead, shadows = trial.lead, dict(trial.shadows)
            for symbol, view in views.items():
                last_shadow = shadows.get(symbol) or ShadowPosition(before[symbol].weights, 0.0, 0.0)
                tried = _weigh(known.get(trial.version), view, traders[symbol], last_shadow.weights)
                if tried is None:
                    return (
                        weights,
                        replace(service, trial=None),
                        [*notices, f"gate policy {trial.version} fails; dropped"],
                    )
                shadow = ShadowPosition(
                    tried, self._held(traders[symbol], tried), self._held(traders[symbol], weights[symbol])
                )
                lead += (last_shadow.exposure - last_shadow.served) * (view.close / before[symbol].close - 1)
                lead -= self.cost * (
                    abs(shadow.exposure - last_shadow.exposure) - abs(shadow.served - last_shadow.served)
                )
                shadows[symbol] = shadow
            service = replace(service, trial=PolicyTrial(trial.version, trial.bars + 1, lead, shadows))
            if trial.bars >= self.shadow_bars:
                verdict = "promoted" if lead > 0 else "dropped"
                notices.append(
                    f"gate policy {trial.version} {verdict}: {lead:+.2%} against {service.version} in shadow"
                )
                service = replace(service, trial=None, version=trial.version if lead > 0 else service.version)
        return weights, service, notices

    def _held(self, traders: Sequence[TraderState], weights: Weights) -> float:
        exposure = exposure_of(traders, weights)
        return exposure if self.shorts else max(0.0, exposure)


def _admit(service: GateState, newest: str | None) -> tuple[GateState, list[str]]:
    """The first policy serves at once. A later one waits for the running trial to end, then gets its own."""
    if newest is None or service.trial or (service.newest_seen is not None and newest <= service.newest_seen):
        return service, []
    if service.version is None:
        return GateState(newest, newest), [f"gate policy {newest} is in service"]
    return replace(service, newest_seen=newest, trial=PolicyTrial(newest)), [f"gate policy {newest} runs in shadow"]


def _weigh(policy: GatePolicy | None, view: View, traders: Sequence[TraderState], last: Weights) -> Weights | None:
    if policy is None:
        return None
    weights = policy.weigh(observation(traders, last, view.others["technical"], view.close, view.sigma))
    return tuple(weights.tolist()) if np.isfinite(weights).all() else None
