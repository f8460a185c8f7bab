from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from console.options import Data, End, Jobs, Json, Start, Yes, date_of, settings_of
from console.terminal import strategy_progress

if TYPE_CHECKING:
    from steadyhand.settings.desk import Settings


def compare(
    data: Data,
    start: Start = None,
    end: End = None,
    configs: Annotated[list[Path] | None, typer.Option("--config", metavar="FILE", help="Repeat for each.")] = None,
    presets: Annotated[list[str] | None, typer.Option("--preset", metavar="NAME", help="Repeat, or a,b,c.")] = None,
    fees: Annotated[list[str] | None, typer.Option("--fee-pct", metavar="PCT", help="Repeat, or 0,0.1,0.4.")] = None,
    jobs: Jobs = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Backtest presets, configs or fee levels side by side: every combination of those given."""
    from console.views.model_cost import confirm_cost, show_model_cost
    from console.views.research import show_comparison
    from steadyhand.market.recording import checked_span, read_market
    from steadyhand.research import compare as study

    desks = _desks(configs or [], _items(presets), _items(fees))
    paying = [(desk, read_market(data, desk)) for desk in desks.values() if desk.models]
    confirm_cost([show_model_cost(desk, m, *checked_span(m, date_of(start), date_of(end))) for desk, m in paying], yes)
    with strategy_progress("Backtests") as advance:
        compared = study.compare(desks, data, date_of(start), date_of(end), jobs, advance)
    show_comparison(compared, as_json)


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
