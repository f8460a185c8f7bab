"""The folders in which Steadyhand keeps its state."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The state of one installation: its databases, its signing key and its logs."""
    return Path(os.environ.get("STEADYHAND_HOME") or platformdirs.user_data_dir("steadyhand")).expanduser().resolve()
