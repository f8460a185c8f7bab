"""How long `steadyhand --help` takes, beside a Python that only imports typer.

python benchmarks/startup.py
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from targets import conclude

ROUNDS, MOST = 21, 3
COMMANDS = {
    "import typer": [sys.executable, "-c", "import typer"],
    "steadyhand --help": [str(Path(sys.executable).with_name("steadyhand")), "--help"],
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(command: list[str]) -> tuple[float, float]:
    """The clock time and the CPU time, in ms."""
    began, cpu = time.perf_counter(), cpu_seconds()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.perf_counter() - began), 1000 * (cpu_seconds() - cpu)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The first round caches the bytecode.
    _, *rounds = ([timed(command) for command in COMMANDS.values()] for _ in range(ROUNDS + 1))
    medians = [[median(times) for times in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
    print(f"{'ms':20}{'clock':>8}{'CPU':>8}")
    for name, (clock, cpu) in zip(COMMANDS, medians, strict=True):
        print(f"{name:20}{clock:8.0f}{cpu:8.0f}")
    clock, cpu = (ours / peer for peer, ours in zip(*medians, strict=True))
    claim = f"--help takes at most {MOST} times as long ({clock:.1f} by the clock, {cpu:.1f} in CPU time)"
    conclude({claim: max(clock, cpu) <= MOST})


if __name__ == "__main__":
    main()
