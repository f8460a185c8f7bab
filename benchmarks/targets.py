"""How a benchmark reports: a line for each target, and exit code 1 if one is missed."""

import os
import platform
from collections.abc import Mapping


def conclude(targets: Mapping[str, bool]) -> None:
    print()
    for claim, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'}  {claim}")
    load = os.getloadavg()[0]
    print(f"\nPython {platform.python_version()}, {os.cpu_count()} {platform.machine()} cores, load average {load:.1f}")
    raise SystemExit(0 if all(targets.values()) else 1)
