"""The commands that test an idea."""

import typer

app = typer.Typer(help="Test an idea on recorded candles.", no_args_is_help=True)
