"""The commands that start and stop the local services."""

from contextlib import suppress
from typing import Annotated

import typer

from console.terminal import note, print_json
from steadyhand.errors import UserError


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


def down() -> None:
    """Stop the local Temporal and Postgres. Their data is kept. It says which positions stay open."""
    import asyncio

    from console.leaving import what_every_desk_leaves
    from steadyhand.home import home
    from workers import services

    leaves = []
    with suppress(UserError):
        leaves = asyncio.run(what_every_desk_leaves(services.database_url(home())))
    stopped = [name.capitalize() for name in services.down(home())]
    print(f"Stopped {' and '.join(stopped)}." if stopped else "No local service was running.")
    for sentence in leaves if stopped else ():
        print(sentence)


def _without_secrets(database_url: str) -> str:
    """A password can be anywhere in a URL that the user wrote, so such a URL is named and not shown."""
    import os

    return "at DATABASE_URL" if os.environ.get("DATABASE_URL") else database_url.rpartition("@")[2]
