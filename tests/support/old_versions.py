"""The source of an earlier version, from the project's Git history."""

import shutil
import subprocess
from pathlib import Path

import pytest

FIRST_RELEASE = "3a77f9c"


def checked_out(commit, folder):
    archive, repository = folder / "old.zip", Path(__file__).parents[2]
    command = ("git", "archive", "--output", archive, commit)
    if not shutil.which("git") or subprocess.run(command, cwd=repository, capture_output=True).returncode:
        pytest.skip("this checkout lacks the project's Git history")
    shutil.unpack_archive(archive, folder / "old")
    return folder / "old"
