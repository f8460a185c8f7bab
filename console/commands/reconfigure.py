from console.commands import async_command
from console.options import Config, Json, Preset, settings_of
from console.terminal import print_result


@async_command
async def reconfigure(config: Config = None, preset: Preset = None, as_json: Json = False) -> None:
    """Apply the edited config to the running desk."""
    from console.desk_client import DeskClient
    from steadyhand.isolation.loading import load_roster

    settings = (await load_roster(settings_of(config, preset))).settings
    changes = await DeskClient(settings.name).reconfigure(settings)
    print_result("\n".join(["Applied:", *changes]) if changes else "No key has changed.", as_json, changes=changes)
