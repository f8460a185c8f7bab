"""Where backups go by default, and how their files are named."""

from pathlib import Path

from steadyhand.clock import wall_time
from steadyhand.home import home


def default_folder() -> Path:
    folder = home() / "backups"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def timestamped_file(folder: Path, prefix: str) -> Path:
    now = wall_time()
    return folder / f"{prefix}-{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03}Z.zip"
