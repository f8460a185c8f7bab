"""Prints the result of `backup` or `restore`."""

from pathlib import Path

from console.terminal import print_json
from steadyhand.store.backup import Manifest


def desk_names(manifest: Manifest) -> str:
    return ", ".join(manifest.desks) if 0 < len(manifest.desks) <= 5 else f"{len(manifest.desks)} desks"


def show_backup(message: str, path: Path, manifest: Manifest, as_json: bool) -> None:
    if as_json:
        print_json({"file": path, "taken": manifest.taken, "desks": manifest.desks, "rows": manifest.rows})
    else:
        print(message)
