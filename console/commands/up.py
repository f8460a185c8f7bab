import os
from typing import Annotated

import typer

from console.commands.down import down
from console.terminal import note, print_json


def up(
    as_json: Annotated[bool, typer.Option("--json", help="Print the addresses as JSON, with the password.")] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Stay, start again a server that dies, and stop both on SIGTERM or Ctrl-C.")
    ] = False,
) -> None:
    """Start Temporal and Postgres, installing them on first use."""
    from steadyhand.home import home
    from workers import services
    from workers.services.supervision import supervise

    if watch:
        supervise(home(), note)
        down()
        return
    endpoints = services.up(home(), note)
    if as_json:
        print_json(endpoints)
        return
    print(f"Temporal      {endpoints.temporal_address}")
    if endpoints.ui_url:
        print(f"Temporal UI   {endpoints.ui_url}")
        print(f"Temporal CLI  {endpoints.temporal_cli}")
    print(f"Postgres      {_without_secrets(endpoints.database_url)}")


def _without_secrets(database_url: str) -> str:
    """Returns the address alone. A URL that the user wrote is not shown, since its password can be anywhere in it."""
    return "at DATABASE_URL" if os.environ.get("DATABASE_URL") else database_url.rpartition("@")[2]
