"""The results page, in Markdown. Every figure and every verdict on it comes from the run."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from statistics import median

from steadyhand.research.bootstrap import BLOCK_DAYS, COVERAGE_PCT, DRAWS, Intervals
from steadyhand.research.curve import Performance
from steadyhand.research.results import OtherUniverse, PresetResults
from steadyhand.research.summary import Summary
from steadyhand.research.tables import Table, error_lines, gain, number, percent
from steadyhand.research.variants import (
    BROAD,
    BROAD_CHOSEN_ON,
    BROAD_SKETCHED,
    BROAD_SKETCHES,
    BROAD_TRIED,
    CHOSEN,
    CHOSEN_ON,
    DEFAULT,
    NEIGHBOURS,
    VARIANTS,
    Variant,
)
from steadyhand.settings.presets import FEES_PCT, PRESETS, describe_losses

TITLE = "# Results"
_AIM_SHARPE, _AIM_DRAWDOWN_PCT = 1.5, 15
_USUAL = next(iter(FEES_PCT))
_FIGURES = ("Return", "CAGR", "Sharpe", "Drawdown")
_HOLD = "buy and hold"

Block = str | Table


def results_page(studies: Sequence[PresetResults], command: str) -> str:
    blocks = [*_opening(studies, command), *(block for study in studies for block in _preset(study))]
    return "\n\n".join(_markdown(block) if isinstance(block, Table) else block for block in blocks) + "\n"


def _opening(studies: Sequence[PresetResults], command: str) -> Iterator[Block]:
    fees = " and ".join(f"{fee}% at {exchange}" for exchange, fee in FEES_PCT.items())
    yield TITLE
    yield "What each preset would have done, with its stops and loss limits on. The past promises nothing."
    rows = []
    for study in studies:
        preset, own = study.settings.preset, study.by_exchange[_USUAL]
        briefs = map(_brief, (*study.by_exchange.values(), own.benchmark))
        rows.append([f"[`{preset}`](#{preset})", _span(own), *briefs, _verdict(study)])
        for other in study.other_universes:
            usual = other.by_exchange[_USUAL]
            briefs = map(_brief, (*other.by_exchange.values(), usual.benchmark))
            rows.append([f"`{preset}` among {other.candidates} coins", _span(usual), *briefs, _verdict(other)])
    yield Table(["Preset", "Span", *(f"{name}'s fees" for name in FEES_PCT), "Buy and hold", "Verdict"], rows)
    last = max(study.by_exchange[_USUAL].end for study in studies)
    for study in studies:
        if study.by_exchange[_USUAL].end < last:
            yield (
                f"The candles of one of the symbols of `{study.settings.preset}` end early. It never met the later "
                "years, so its row cannot be set against the others."
            )
    yield "Each cell gives the return, the Sharpe ratio and the deepest drawdown. This command writes the page:"
    yield f"```sh\n{command}\n```"
    yield "## How to read it"
    yield "\n".join(
        [
            f"- **Costs.** A fill pays the entry tier's taker fee, {fees}, and "
            f"{studies[0].settings.costs.slippage_pct}% of slippage. The candles are the same for both.",
            "- **Buy and hold** puts equal parts into the preset's coins, pays nothing and is always fully invested. "
            "In a universe it divides its money anew whenever the members change. "
            "A desk keeps much of its money in cash, so compare Sharpe ratios before returns.",
            f"- **In sample.** The settings of `{DEFAULT}` were chosen on {CHOSEN_ON}, among {len(VARIANTS)} variants. "
            "Its figures for those years are in sample, so expect worse. `arbitrated` uses the same trend rule. "
            f"Those of `{BROAD}` were chosen among {BROAD_TRIED} variants, and its figures are in sample too. "
            "The other presets were not tuned: one variant each, but for two of `swarm-long-short` and three of "
            "`arbitrated-long-short`, which differ in sizing. The coins were picked knowing that they survived.",
            "- **Walk-forward** picks parameters on past days and trades them on the next, so that choice is out of "
            "sample. The rules, the stops and the ranges searched are not. Each window starts flat, with fresh limits.",
            f"- **Intervals** hold {COVERAGE_PCT}% of {DRAWS:,} resamplings of the daily returns, in runs of "
            f"{BLOCK_DAYS} days. They show luck within these years, and allow neither for the variants tried nor for a "
            "market that changes. A Sharpe interval that spans zero is no evidence of an edge.",
            "- **No language model** took part: traders follow their plain rules. A model may remember these years, "
            "so a backtest could not judge one.",
        ]
    )


def _preset(study: PresetResults) -> Iterator[Block]:
    name, own = study.settings.preset, study.by_exchange[_USUAL]
    worst = min(own.by_year, key=lambda year: year.return_pct)
    summary = PRESETS[name].summary
    yield f"## {name}"
    yield (
        f"{summary[0].upper()}{summary[1:]}. From {_span(own)} it **{_verdict(study)}**. "
        f"Its worst year at {_USUAL}'s fees was {worst.year}, with {gain(worst.return_pct)}."
    )
    if share := study.settings.rebalancing.capital_pct:
        yield f"Its core holdings, {share}% of the capital, carry no stops and fall with the market."
    if study.settings.universe:
        yield f"It chose among the {study.candidates} coins of its folder."
    if study.settings.perpetual:
        yield (
            "It trades perpetuals on the same candles as the spot presets, and pays the recorded funding. It is "
            "charged the spot fees too, though exchanges usually ask less on perpetuals."
        )
    rows = []
    for exchange, result in study.by_exchange.items():
        figures = _with_intervals(result, study.intervals[exchange])
        rows.append([f"{exchange}'s fees", *figures, f"{result.trades:,}", f"{result.halts} / {result.resets}"])
    rows.append([_HOLD, *_with_intervals(own.benchmark, study.benchmark_intervals), "", ""])
    yield Table([f"With {COVERAGE_PCT}% intervals", *_FIGURES, "Trades", "Halts / resets"], rows)
    yield _years(study)
    if earlier := study.earlier:
        yield (
            f"Before that span, from {_span(earlier)} at {_USUAL}'s fees, return, Sharpe and drawdown were "
            f"{_brief(earlier)}, against {_brief(earlier.benchmark)} for {_HOLD}."
        )
    yield from _walk_forward(study)
    if study.variants:
        yield from _variants(study)
    if study.neighbours:
        yield from _neighbours(study)
    errors = own.errors | (study.walk_forward.errors if study.walk_forward else {})
    for result in study.by_exchange.values():
        errors |= result.errors
    for line in (*own.warnings, *error_lines(errors)):
        yield f"Note: {line}"
    for other in study.other_universes:
        yield from _other_universe(other)


def _other_universe(other: OtherUniverse) -> Iterator[Block]:
    own = other.by_exchange[_USUAL]
    yield f"### Among {other.candidates} coins"
    yield f"With the same settings on another folder, from {_span(own)}, it **{_verdict(other)}**."
    rows = [
        [f"{exchange}'s fees", *_figures(result), f"{result.trades:,}", f"{result.halts} / {result.resets}"]
        for exchange, result in other.by_exchange.items()
    ]
    yield Table(["", *_FIGURES, "Trades", "Halts / resets"], [*rows, [_HOLD, *_figures(own.benchmark), "", ""]])
    yield _years(other)
    errors = {agent: error for result in other.by_exchange.values() for agent, error in result.errors.items()}
    for line in (*own.warnings, *error_lines(errors)):
        yield f"Note: {line}"


def _years(study: PresetResults | OtherUniverse) -> Table:
    rows = []
    for years in zip(*(summary.by_year for summary in study.by_exchange.values()), strict=True):
        first = years[0]
        pairs = [(year.return_pct, year.max_drawdown_pct) for year in years]
        pairs.append((first.benchmark_return_pct, first.benchmark_max_drawdown_pct))
        rows.append([str(first.year), *(f"{gain(made)} ({percent(fall)})" for made, fall in pairs)])
    return Table(["Return (drawdown)", *(f"{exchange}'s fees" for exchange in study.by_exchange), _HOLD], rows)


def _walk_forward(study: PresetResults) -> Iterator[Block]:
    if (forward := study.walk_forward) is None:
        yield "There is no walk-forward: it needs a parameter to search, and more days than it trains on."
        return
    search = forward.search
    gained = sum(window.return_pct > 0 for window in forward.windows)
    yield (
        f"Walk-forward at {_USUAL}'s fees, from {forward.start:%F}: the best of {forward.candidates} sets of "
        f"parameters (the grid has {forward.grid:,}) over {search.train_days} days trades the next {search.test_days}. "
        f"{gained} of {len(forward.windows)} windows gained."
    )
    curves = {"chosen on the past": forward.chosen, "the preset's own": forward.defaults, _HOLD: forward.benchmark}
    yield Table(["Walk-forward", *_FIGURES], [[name, *_figures(figures)] for name, figures in curves.items()])


def _variants(study: PresetResults) -> Iterator[Block]:
    own, tried = study.by_exchange[_USUAL], dict(study.variants)
    sharpes = [summary.sharpe for summary in tried.values()]
    free = next(tried[variant] for variant in NEIGHBOURS if not variant.loss_limits)
    halved = next(tried[variant] for variant in NEIGHBOURS if variant.halves_in_drawdown)
    yield "### How it was chosen"
    yield (
        f"{_aim(own)} The {len(tried)} variants have "
        f"Sharpe ratios from {number(min(sharpes))} to {number(max(sharpes))}, with a median of "
        f"{number(median(sharpes))}; {sum(sharpe > tried[CHOSEN].sharpe for sharpe in sharpes)} beat the preset. "
        "It was chosen for [its reasons](strategies.md#trend), not for its rank."
    )
    yield (
        f"Do the loss limits keep it from recovering? With them it returned {gain(own.return_pct)}, and without any "
        f"{gain(free.return_pct)}. With entries at half size during a drawdown, as in the other presets, it returned "
        f"{gain(halved.return_pct)}."
    )
    yield f"The first {len(NEIGHBOURS) - 1} rows after the preset differ from it in one setting."
    rows = []
    for variant, summary in tried.items():
        settings = (variant.window, f"{variant.volatility_target_pct}%", variant.band, variant.stop_atr)
        rows.append([_remark(variant), *map(str, settings), *_figures(summary)[1:], f"{summary.trades:,}"])
    yield Table(["Variant", "Window", "Volatility target", "Band", "Stop, ATR", *_FIGURES[1:], "Trades"], rows)


def _neighbours(study: PresetResults) -> Iterator[Block]:
    own = study.by_exchange[_USUAL]
    yield f"### How {BROAD} was chosen"
    yield (
        f"{_aim(own)} It was chosen for [its reasons](strategies.md#{BROAD}), on {BROAD_CHOSEN_ON}. **Its figures for "
        "those years are in sample, and the 16 coins were picked knowing that they survived, so expect worse.**"
    )
    yield (
        f"{BROAD_TRIED} variants were tried. The first {BROAD_SKETCHES} were sketches without stops or limits. "
        f"{BROAD_SKETCHED} The others are backtests at {_USUAL}'s fees:"
    )
    tried = {"**the preset**": own, **study.neighbours}
    rows = [[name, *_figures(summary)[1:], f"{summary.trades:,}"] for name, summary in tried.items()]
    yield Table(["Variant", *_FIGURES[1:], "Trades"], rows)
    yield "The chosen settings were also run on shorter bars and with less capital, as checks that changed nothing."


def _aim(own: Summary) -> str:
    return (
        f"The aim was a Sharpe ratio above {_AIM_SHARPE}, which it "
        f"{'reaches' if own.sharpe > _AIM_SHARPE else '**misses**'}, with a drawdown under {_AIM_DRAWDOWN_PCT}%, which "
        f"it {'keeps' if own.max_drawdown_pct < _AIM_DRAWDOWN_PCT else '**misses**'}."
    )


def _remark(variant: Variant) -> str:
    remarks = {
        "**the preset**": variant == CHOSEN,
        "no loss limits": not variant.loss_limits,
        "half size in a drawdown": variant.halves_in_drawdown and variant.loss_limits,
        f"stop trails by {variant.trailing_pct}%": variant.trailing_pct,
    }
    return ", ".join(remark for remark, applies in remarks.items() if applies)


def _verdict(study: PresetResults | OtherUniverse) -> str:
    return describe_losses([exchange for exchange, summary in study.by_exchange.items() if summary.return_pct < 0])


def _span(summary: Summary) -> str:
    return f"{summary.start:%F} to {summary.end - timedelta(seconds=1):%F}"


def _brief(figures: Performance) -> str:
    return f"{gain(figures.return_pct)}, {number(figures.sharpe)}, {percent(figures.max_drawdown_pct)}"


def _figures(figures: Performance) -> list[str]:
    return [gain(figures.return_pct), gain(figures.cagr_pct), number(figures.sharpe), percent(figures.max_drawdown_pct)]


def _with_intervals(figures: Performance, intervals: Intervals) -> list[str]:
    made, cagr, sharpe, fall = _figures(figures)
    return [
        f"{made} ({' to '.join(f'{end:+z,.0f}%' for end in intervals.return_pct)})",
        cagr,
        f"{sharpe} ({' to '.join(map(number, intervals.sharpe))})",
        f"{fall} ({' to '.join(f'{end:.0f}%' for end in intervals.max_drawdown_pct)})",
    ]


def _markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(row)} |" for row in (table.header, *table.rows))
    return "\n".join([header, "|---" * len(table.header) + "|", *rows])
