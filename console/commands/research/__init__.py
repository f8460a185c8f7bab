"""The `research` commands, which test an idea on recorded candles."""

import typer

from console.commands.research import compare, drift, lookahead, optimize, results, studies, train_gate, walk_forward

app = typer.Typer(help="Test an idea on recorded candles.", no_args_is_help=True)

app.command()(optimize.optimize)
app.command()(studies.studies)
app.command()(walk_forward.walk_forward)
app.command()(lookahead.lookahead)
app.command()(compare.compare)
app.command()(drift.drift)
app.command()(train_gate.train_gate)
app.command()(results.results)
