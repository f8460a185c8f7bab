"""What a chaos run did, and what the exchange saw of it."""

import math
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Report:
    title: str
    orders: int = 0
    stops: int = 0
    fills: int = 0
    seconds: float = 0
    load: float = 0
    limits_hit: int = 0
    """Requests that the exchange's own counters turned away."""
    faults: Counter = field(default_factory=Counter)
    findings: dict = field(default_factory=dict)
    calm: list = field(default_factory=list)
    """Seconds from a fill to its stop, while nothing was going wrong."""
    killed: list = field(default_factory=list)
    """Seconds from a worker's death until each position that was bare then, or soon after, was protected or closed."""
    bare: list = field(default_factory=list)
    """Seconds of every spell without a stop, under any fault."""

    def __str__(self):
        verdict = [f"FAILED: {kind}: {cases}" for kind, cases in self.findings.items()] or [
            "PASSED: no doubled order, no fill lost or booked twice, no position left without its stop, "
            "nothing sold or cancelled without a cause, no command undone, and the balances equal the ledger"
        ]
        return "\n".join(
            [
                f"{self.title}: {self.orders} entries and exits, {self.stops} stops and {self.fills} fills "
                f"in {self.seconds:.0f} s, at a mean load of {self.load:.1f}",
                "Faults: " + ", ".join(f"{count} {kind}" for kind, count in sorted(self.faults.items())),
                f"Requests over the exchange's rate limits: {self.limits_hit}",
                f"From a fill to its stop, without a fault: {spread(self.calm)}",
                f"From a worker's death to protection: {spread(self.killed)}",
                f"Every spell without a stop, under any fault: {spread(self.bare)}",
                *verdict,
            ]
        )


def spread(seconds):
    if not seconds:
        return "no case"
    median, high = (sorted(seconds)[math.ceil(len(seconds) * share) - 1] for share in (0.5, 0.99))
    return f"median {median:.2f} s, 99th percentile {high:.2f} s, longest {max(seconds):.2f} s, of {len(seconds)}"
