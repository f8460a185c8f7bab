from pathlib import Path
from typing import Annotated

import typer

from console.options import Config, Data, End, Json, Preset, Start, date_of, settings_of
from console.terminal import note, print_json, say
from steadyhand.errors import UserError


def train_gate(
    data: Data,
    start: Start = None,
    end: End = None,
    config: Config = None,
    preset: Preset = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the config's council.policies, or else `policies`.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, max=10**8, help="How long to train. Default: 100,000.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    as_json: Json = False,
) -> None:
    """Train the council's ppo gate on the first 70% of the span, and set it against the other gates on the rest."""
    from console.views.summary import show_table
    from steadyhand.council.gate_training import training
    from steadyhand.market.breaks import since_last_jump
    from steadyhand.market.recording import checked_span, read_market
    from steadyhand.research.tables import Table, gain, number

    settings = settings_of(config, preset)
    if settings.universe:
        raise UserError("train-gate learns from a fixed list of symbols: give it a config with `symbols`")
    market = read_market(data, settings)
    span = checked_span(market, date_of(start), date_of(end))
    folder = out or settings.council.policies or Path("policies")
    note("Training on what the traders' plain rules proposed.")
    done = training.train_gate(
        [since_last_jump(bars) for bars in market.series.values()],
        *span,
        folder,
        settings,
        steps or training.STEPS,
        seed,
    )
    if as_json:
        print_json(done)
        return
    first, last = done.updates[0], done.updates[-1]
    say(f"Trained from {done.trained_from:%F}, judged from {done.judged_from:%F} to {done.judged_until:%F}", "bold")
    say(
        f"In {last.steps:,} steps the reward went from {first.reward:.4f} to {last.reward:.4f} and the entropy from "
        f"{first.entropy:.2f} to {last.entropy:.2f}. The last update's KL was {last.kl:.4f}."
    )
    rows = [[name, gain(result.return_pct), number(result.sharpe)] for name, result in done.results.items()]
    show_table(Table(["Gate", "Return", "Sharpe"], rows))
    say("\nReturns are summed shares of the position limit, after trading costs, without the desk's stops and limits.")
    say(f'Wrote {done.policy} and {done.plot}. To use it, set gate = "ppo" and policies = "{folder}" in [council].')
