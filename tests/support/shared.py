"""Real market data is not ours to ship, so the tests that want it skip when it is absent."""

import os
from pathlib import Path

import pytest


def shared_data(name):
    root = os.environ.get("STEADYHAND_TEST_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data"
    path = Path(root) / name
    if not path.exists():
        pytest.skip(f"no real data at {path}; set STEADYHAND_TEST_DATA")
    return path
