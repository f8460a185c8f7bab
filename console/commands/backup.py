from pathlib import Path
from typing import Annotated

import typer

from console.commands import async_command
from console.options import Json
from console.terminal import note
from steadyhand.clock import wall_time
from steadyhand.errors import UserError
from steadyhand.home import home


@async_command
async def backup(
    target: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="A new file, or a folder. Default: the home's `backups`.")
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Then delete all but the folder's N newest backups.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Save the whole database in one file. The desks may be running."""
    from console.connections import open_postgres
    from console.views.backup import desk_names, show_backup
    from steadyhand.store.backup import back_up

    async with open_postgres() as database:
        folder = target or default_folder()
        path = timestamped_file(folder, "steadyhand") if folder.is_dir() else folder
        if path.exists():
            raise UserError(f"{path} exists already, and is left as it is")
        if not path.parent.is_dir():
            raise UserError(f"there is no folder {path.parent}")
        if keep and not folder.is_dir():
            raise UserError(f"--keep counts the backups in a folder, and there is no folder {folder}")
        manifest = await back_up(database, path)
    if keep:
        for old in sorted(set(folder.glob(f"steadyhand-{'[0-9]' * 8}T*Z.zip")) - {path}, reverse=True)[keep - 1 :]:
            old.unlink()
            note(f"Deleted {old}")
    message = f"Saved {desk_names(manifest)} in {path} ({path.stat().st_size / 1e6:.1f} MB)."
    show_backup(message, path, manifest, as_json)


def default_folder() -> Path:
    folder = home() / "backups"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def timestamped_file(folder: Path, prefix: str) -> Path:
    now = wall_time()
    return folder / f"{prefix}-{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03}Z.zip"
