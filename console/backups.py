"""What `backup` and `restore` do."""

from pathlib import Path

from console.session import run_async, started_services
from console.terminal import note, print_json
from steadyhand.clock import wall_time
from steadyhand.errors import UserError
from steadyhand.home import home
from steadyhand.store.backup import Manifest, back_up, read_manifest
from steadyhand.store.database import open_database
from workers import restoring, services


def backup(target: Path | None, keep: int | None, as_json: bool) -> None:
    async def command() -> None:
        async with open_database(services.database_url(home())) as database:
            folder = target or _home_backups()
            path = _named_by_time(folder, "steadyhand") if folder.is_dir() else folder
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
        _say(f"Saved {_desks(manifest)} in {path} ({path.stat().st_size / 1e6:.1f} MB).", path, manifest, as_json)

    run_async(command())


def restore(path: Path, replace: bool, as_json: bool) -> None:
    async def command() -> None:
        manifest = read_manifest(path)
        async with started_services() as (client, database, _):
            await restoring.require_idle(database)
            if held := await database.fetchval("SELECT string_agg(desk, ', ') FROM ledgers"):
                if not replace:
                    raise UserError(
                        f"the database holds {held[:200]}. With --replace it is saved in {home() / 'backups'} "
                        "and then replaced."
                    )
                await back_up(database, replaced := _named_by_time(_home_backups(), "before-restore"))
                note(f"The database as it was is in {replaced}")
            await restoring.restore(client, database, path)
        message = (
            f"Restored {_desks(manifest)} as of {manifest.taken:%F %T} UTC, paused.\n"
            "`steadyhand run` books what the venue did since. Check with `steadyhand doctor`, then `steadyhand resume`."
        )
        _say(message, path, manifest, as_json)

    run_async(command())


def _home_backups() -> Path:
    folder = home() / "backups"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _named_by_time(folder: Path, prefix: str) -> Path:
    now = wall_time()
    return folder / f"{prefix}-{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03}Z.zip"


def _desks(manifest: Manifest) -> str:
    return ", ".join(manifest.desks) if 0 < len(manifest.desks) <= 5 else f"{len(manifest.desks)} desks"


def _say(message: str, path: Path, manifest: Manifest, as_json: bool) -> None:
    if as_json:
        print_json({"file": path, "taken": manifest.taken, "desks": manifest.desks, "rows": manifest.rows})
    else:
        print(message)
