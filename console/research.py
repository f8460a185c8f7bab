"""The commands that test an idea."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from console.gate import train_gate
from console.options import Config, Data, End, Json, Preset, Start, Yes, date_of, settings_of
from console.results import results
from console.terminal import progress
from steadyhand.research.search import Objective, Search

if TYPE_CHECKING:
    from steadyhand.settings.desk import Settings

app = typer.Typer(help="Test an idea on recorded candles.", no_args_is_help=True)

Jobs = Annotated[int | None, typer.Option(min=1, max=256, metavar="N", help="Processes. Default: one for each core.")]
_USUAL = Search()


@app.command("walk-forward")
def walk_forward(
    data: Data,
    start: Start = None,
    end: End = None,
    config: Config = None,
    preset: Preset = None,
    train_days: Annotated[int, typer.Option(help="The days that each choice is made on.")] = _USUAL.train_days,
    test_days: Annotated[int, typer.Option(help="The days that it then trades.")] = _USUAL.test_days,
    candidates: Annotated[int, typer.Option(help="The most sets of parameters to try.")] = _USUAL.candidates,
    objective: Annotated[Objective, typer.Option(help="What the choice maximises.")] = _USUAL.objective,
    seed: Annotated[int, typer.Option(help="Draws the candidates from a larger grid.")] = _USUAL.seed,
    jobs: Jobs = None,
    agreed: Yes = False,
    as_json: Json = False,
) -> None:
    """Choose parameters on each past window, and report only the windows after."""
    from console.spending import confirm, state_cost
    from console.views.research import show_walk_forward
    from steadyhand.market.recording import checked_span, read_market
    from steadyhand.research import walk_forward as study

    settings, search = settings_of(config, preset), Search(train_days, test_days, candidates, seed, objective)
    market = read_market(data, settings)
    span = checked_span(market, date_of(start), date_of(end))
    # Each day is in the training window of several choices, for each candidate, and then in one test window.
    confirm([state_cost(settings, market, *span, 1 + candidates * -(-train_days // max(1, test_days)))], agreed)
    with _working("Backtests") as advance:
        result = study.walk_forward(settings, market, *span, search, jobs, advance)
    show_walk_forward(result, as_json)


@app.command()
def lookahead(
    data: Data,
    start: Start = None,
    end: End = None,
    config: Config = None,
    preset: Preset = None,
    samples: Annotated[int, typer.Option(min=1, max=100_000, help="Random bars to compare for each symbol.")] = 40,
    as_json: Json = False,
) -> None:
    """Find agents that peek at later bars, or depend on how much history they get. Exits 1 on a finding."""
    import asyncio

    from console.views.research import show_audits
    from steadyhand.market.recording import checked_span, read_market
    from steadyhand.research import lookahead as study

    settings = settings_of(config, preset)
    market = read_market(data, settings)
    span = checked_span(market, date_of(start), date_of(end))
    with _working("Agents") as advance:
        audits = asyncio.run(study.lookahead(settings, market, *span, samples, advance))
    show_audits(audits, as_json)
    if any(audit.findings for audit in audits):
        raise typer.Exit(1)


@app.command()
def compare(
    data: Data,
    start: Start = None,
    end: End = None,
    configs: Annotated[list[Path] | None, typer.Option("--config", metavar="FILE", help="Repeat for each.")] = None,
    presets: Annotated[list[str] | None, typer.Option("--preset", metavar="NAME", help="Repeat, or a,b,c.")] = None,
    fees: Annotated[list[str] | None, typer.Option("--fee-pct", metavar="PCT", help="Repeat, or 0,0.1,0.4.")] = None,
    jobs: Jobs = None,
    agreed: Yes = False,
    as_json: Json = False,
) -> None:
    """Backtest presets, configs or fee levels side by side: every combination of those given."""
    from console.spending import confirm, state_cost
    from console.views.research import show_comparison
    from steadyhand.market.recording import checked_span, read_market
    from steadyhand.research import compare as study

    desks = _desks(configs or [], _items(presets), _items(fees))
    paying = [(desk, read_market(data, desk)) for desk in desks.values() if desk.models]
    confirm([state_cost(desk, m, *checked_span(m, date_of(start), date_of(end))) for desk, m in paying], agreed)
    with _working("Backtests") as advance:
        contenders = study.compare(desks, data, date_of(start), date_of(end), jobs, advance)
    show_comparison(contenders, as_json)


app.command("train-gate")(train_gate)
app.command()(results)


@contextmanager
def _working(label: str) -> Iterator[Callable[[int, int], None]]:
    """What a strategy prints must not land in the JSON."""
    with redirect_stdout(sys.stderr), progress(label) as advance:
        yield advance


def _items(options: list[str] | None) -> list[str]:
    return [item.strip() for option in options or () for item in option.split(",") if item.strip()]


def _desks(configs: list[Path], presets: list[str], fees: list[str]) -> dict[str, "Settings"]:
    from steadyhand.config import amend, load_settings

    if presets and configs:
        desks = {f"{config} on {preset}": load_settings(config, preset) for config in configs for preset in presets}
    elif presets:
        # Not under steadyhand.toml, whose own strategies would make every preset the same desk.
        desks = {preset: load_settings(None, preset) for preset in presets}
    elif configs:
        desks = {str(config): load_settings(config) for config in configs}
    else:
        own = settings_of(None)
        desks = {own.name: own}
    if not fees:
        return desks
    return {
        f"{name}, fee {fee}%": amend(settings, {"costs": {"fee_pct": fee}})
        for name, settings in desks.items()
        for fee in (text.removesuffix("%") for text in fees)
    }
