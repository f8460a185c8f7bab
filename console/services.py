"""The commands that start and stop the local services."""

from typing import Annotated

import typer

from console.terminal import note, print_json


def up(
    as_json: Annotated[bool, typer.Option("--json", help="Print the addresses as JSON, with the password.")] = False,
) -> None:
    """Start Temporal and Postgres, installing them on first use."""
    from steadyhand.home import home
    from workers import services

    endpoints = services.up(home(), note)
    if as_json:
        print_json(endpoints)
        return
    print(f"Temporal      {endpoints.temporal_address}")
    if endpoints.ui_url:
        print(f"Temporal UI   {endpoints.ui_url}")
        print(f"Temporal CLI  {endpoints.temporal_cli}")
    print(f"Postgres      {_without_secrets(endpoints.database_url)}")


def down() -> None:
    """Stop the local Temporal and Postgres. Their data is kept."""
    from steadyhand.home import home
    from workers import services

    stopped = [name.capitalize() for name in services.down(home())]
    print(f"Stopped {' and '.join(stopped)}." if stopped else "No local service was running.")


def _without_secrets(database_url: str) -> str:
    """A password can be anywhere in a URL that the user wrote, so such a URL is named and not shown."""
    import os

    return "at DATABASE_URL" if os.environ.get("DATABASE_URL") else database_url.rpartition("@")[2]
