from pathlib import Path
from typing import Annotated

import typer

from console.commands import async_command
from console.commands.backup import default_folder, timestamped_file
from console.options import Json
from console.terminal import note
from steadyhand.errors import UserError


@async_command
async def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Made by `steadyhand backup`.")],
    replace: Annotated[bool, typer.Option("--replace", help="Replace the desks that the database holds.")] = False,
    as_json: Json = False,
) -> None:
    """Put a backup in place of the database. Its desks start paused, and book what their venues did since."""
    from console.connections import started_services
    from console.views.backup import desk_names, show_backup
    from steadyhand.home import home
    from steadyhand.store.backup import back_up, read_manifest
    from workers import restoring

    manifest = read_manifest(file)
    async with started_services() as (client, database, _):
        await restoring.require_idle(database)
        if held := await database.fetchval("SELECT string_agg(desk, ', ') FROM ledgers"):
            if not replace:
                raise UserError(
                    f"the database holds {held[:200]}. With --replace it is saved in {home() / 'backups'} "
                    "and then replaced."
                )
            await back_up(database, replaced := timestamped_file(default_folder(), "before-restore"))
            note(f"The database as it was is in {replaced}")
        await restoring.restore(client, database, file)
    message = (
        f"Restored {desk_names(manifest)} as of {manifest.taken:%F %T} UTC, paused unless retired.\n"
        "With each desk's config, `steadyhand run` books what the venue did since, and `steadyhand doctor` checks it. "
        "Then `steadyhand resume --desk NAME` allows its entries."
    )
    show_backup(message, file, manifest, as_json)
