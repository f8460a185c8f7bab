"""The benchmarks are too long for the test suite, so it only checks that each still finds what it imports."""

import importlib
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"
NOT_COMMANDS = {"freqtrade_ports", "freqtrade_side", "targets"}


@pytest.mark.parametrize("name", sorted({path.stem for path in FOLDER.glob("*.py")} - NOT_COMMANDS))
def test_a_benchmark_loads(name, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    assert callable(importlib.import_module(f"benchmarks.{name}").main)
