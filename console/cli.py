"""The `steadyhand` command, put together from the modules of `console.commands`."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module

import typer

from console.terminal import note
from steadyhand.errors import DeskRetired, Unavailable, UserError
from workers import logs

_COMMANDS = (
    *("demo", "init", "run", "worker", "replay", "backtest", "up", "down", "doctor", "test_alert", "backup", "restore"),
    *("status", "pause", "resume", "halt", "flatten", "reset", "reconfigure", "retire"),
    *("advise", "explain", "trades", "export", "dashboard", "telegram"),
)
"""Each is a module of `console.commands` and the function in it, in the order of `--help`."""
_GROUPS = ("order", "capital", "data", "research")
"""Each is a module of `console.commands` with an `app` of its own."""


def build_app(only: str | None = None) -> typer.Typer:
    """Returns the commands, or to save a command the time of loading the others, `only` that one if there is such."""
    app = typer.Typer(
        help="A multi-agent crypto trading desk on Temporal.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        callback=lambda: None,  # Without it, typer takes a single command for the whole program.
    )
    names = (*_COMMANDS, *_GROUPS)
    for name in [only] if only and only in names else names:
        module = import_module(f"console.commands.{name}")
        if name in _GROUPS:
            app.add_typer(module.app, name=name)
        else:
            app.command()(getattr(module, name))
    return app


def main() -> None:
    try:
        # Looking for pydantic's plugins reads every installed package's metadata, and they would be shown secrets.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
        # Otherwise numpy's idle threads spin for a while on every core.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
        logs.configure()
        command = sys.argv[1] if sys.argv[1:] else None
        if command == "backtest":
            # Imports and a journal leave next to no garbage, and searching them for it took a twentieth of the command.
            gc.set_threshold(1_000_000)
            atexit.register(gc.freeze)
        build_app(command)(prog_name="steadyhand")
    except (UserError, Unavailable) as error:
        note(f"Error: {error}", logging.ERROR)
        sys.exit(3 if isinstance(error, DeskRetired) else 2)
