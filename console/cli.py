"""The `steadyhand` command. Each command imports what it needs when it runs, so that the others start fast."""

import logging
import sys

import typer

from console import backtest, control, data, init, looking, research, running, services, upkeep
from console.dashboard.command import dashboard
from console.terminal import note
from steadyhand.errors import Unavailable, UserError
from workers import logs

app = typer.Typer(
    help="A multi-agent crypto trading desk on Temporal.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    *(running.demo, init.init, running.run, running.worker, running.replay, backtest.backtest),
    *(services.up, services.down, upkeep.doctor, upkeep.test_alert, upkeep.backup, upkeep.restore),
    *(control.status, control.pause, control.resume, control.halt, control.flatten, control.reset, control.reconfigure),
    *(looking.advise, looking.explain, looking.trades, looking.export, dashboard),
):
    app.command()(command)
app.add_typer(control.order, name="order")
app.add_typer(data.app, name="data")
app.add_typer(research.app, name="research")


def main() -> None:
    try:
        logs.configure()
        app(prog_name="steadyhand")
    except (UserError, Unavailable) as error:
        note(f"Error: {error}", logging.ERROR)
        sys.exit(2)
