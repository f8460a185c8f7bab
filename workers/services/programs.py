"""The cache of server programs that every home shares."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from steadyhand.errors import UserError

CHANNEL = "conda-forge"


def cache() -> Path:
    # Under root, Postgres runs as `nobody`, who cannot reach root's own cache.
    return Path("/var/cache/steadyhand") if os.geteuid() == 0 else platformdirs.user_cache_path("steadyhand")


@dataclass(frozen=True)
class Programs:
    name: str
    """The folder's name. It has the major version, because data opens only under the one that wrote it."""
    packages: tuple[str, ...]

    def path(self, program: str) -> Path:
        return cache() / self.name / "bin" / program

    def install(self, note: Callable[[str], None]) -> None:
        prefix = cache() / self.name
        finished = prefix / ".installed"
        if finished.exists():
            return
        note(f"Installing {self.name} from {CHANNEL} into {cache()} (first use only)")
        script = Path(__file__).with_name("download.py")
        # A process of its own has its own event loop and umask, and takes the solver's memory with it when it ends.
        with subprocess.Popen(
            [sys.executable, "-P", script, finished, CHANNEL, *self.packages],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            umask=0o022,
        ) as download:
            assert download.stdout
            error_lines = []
            for line in download.stdout:
                if line.startswith("progress:"):
                    note(f"  {line.removeprefix('progress:').strip()}")
                else:
                    error_lines.append(line)
        if not finished.exists():
            cause = "".join(error_lines).strip() or "the download was interrupted"
            raise UserError(
                f"Could not install {self.name} from {CHANNEL}: {cause}\n"
                "Try again, or set TEMPORAL_ADDRESS and DATABASE_URL to use your own services."
            )
