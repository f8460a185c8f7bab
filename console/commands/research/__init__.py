"""The `research` commands, which test an idea on recorded candles."""

import typer

from console.commands.research import compare, lookahead, results, train_gate, walk_forward

app = typer.Typer(help="Test an idea on recorded candles.", no_args_is_help=True)

for command in (
    walk_forward.walk_forward,
    lookahead.lookahead,
    compare.compare,
    train_gate.train_gate,
    results.results,
):
    app.command()(command)
