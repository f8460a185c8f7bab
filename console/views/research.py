"""Prints the results of the `research` commands."""

from collections.abc import Sequence

from console.terminal import print_json, say
from console.views.study import values_in_a_line
from console.views.summary import show_errors, show_table
from steadyhand.model.instrument import assets
from steadyhand.research.caveats import blindness
from steadyhand.research.compare import ComparedDesk
from steadyhand.research.curve import Performance
from steadyhand.research.lookahead.findings import FindingKind, LookaheadResult
from steadyhand.research.summary import Summary, without_long_lists
from steadyhand.research.tables import Table, gain, money_of, number, percent, side_by_side, trade_count
from steadyhand.research.walk_forward import WalkForward

_MOST_COINS = 8
_FAULTS: dict[FindingKind, str] = {
    "peeks": "peeks at later bars",
    "history": "depends on how much history it is given",
    "state": "keeps state between calls",
    "random": "answers differently each time",
    "skips": "decides on more than its decides_on names",
    "error": "fails",
}


def show_walk_forward(result: WalkForward, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        search = result.search
        still_open = sum(window.open_at_end for window in result.windows)
        trades = f"{result.trades:,} trades" + f" and {still_open:,} open at a window's end" * bool(still_open)
        say(f"{result.desk}: tested from {result.start:%F} to {result.end:%F}, {trades}", "bold")
        say(
            f"Each window trades the best of {result.candidates:,} candidates (the grid has {result.grid:,}), "
            f"by {search.objective} over the {search.train_days} days before it."
        )
        rows = []
        for window in result.windows:
            returns = map(gain, (window.return_pct, window.defaults_return_pct, window.benchmark_return_pct))
            parameters = values_in_a_line(window.parameters) or "the config's own"
            trades = trade_count(window.trades, window.open_at_end)
            rows.append([f"{window.start:%F}", f"{window.end:%F}", trades, *returns, parameters])
        show_table(Table(["From", "To", "Trades", "Chosen", "Defaults", "Buy and hold", "Parameters"], rows))
        performances = {"Chosen": result.chosen, "Defaults": result.defaults, "Buy and hold": result.benchmark}
        show_table(side_by_side(performances))
        say("\nEach window starts flat with the config's capital, and pays to close what it holds at its end.")
        say(f"The choice on the last {search.train_days} days, which no window has tested:")
        say(f"\n{result.toml or 'Keep the config as it is.'}")
        for warning in result.warnings:
            say(f"\nNote: {warning}", "yellow")
    show_errors(result.errors, as_json)


def show_audits(audits: Sequence[LookaheadResult], as_json: bool) -> None:
    if as_json:
        print_json({"passed": not any(audit.findings for audit in audits), "agents": audits})
        return
    rows = [[a.agent, f"{a.bars:,}", f"{a.decisions:,}" if a.decisions else "", _verdict(a)] for a in audits]
    show_table(Table(["Agent", "Bars compared", "Decisions compared", "Result"], rows))
    for audit in audits:
        for finding in audit.findings:
            say(f"\n{audit.agent} {_FAULTS[finding.kind]}", "bold red")
            say(f"  {finding.symbol}: {finding.message}" if finding.symbol else f"  {finding.message}")
            say(f"  {finding.remedy}")
        for note in audit.notes:
            say(f"\nNote on {audit.agent}: {note}", "yellow")


def show_comparison(compared: Sequence[ComparedDesk], as_json: bool) -> None:
    errors = {f"{agent} of {c.name}": error for c in compared for agent, error in c.summary.errors.items()}
    if as_json:
        print_json([{"name": c.name, **without_long_lists(c.summary)} for c in compared])
    else:
        summaries = [desk.summary for desk in compared]
        say(f"{min(s.start for s in summaries):%F %H:%M} to {max(s.end for s in summaries):%F %H:%M} UTC", "bold")
        rows = [
            [
                c.name,
                *_figures(s),
                trade_count(s.trades, len(s.open_positions)),
                percent(s.win_rate_pct),
                f"{money_of(s)(s.fees)} {s.currency}",
            ]
            for c, s in zip(compared, summaries, strict=True)
        ]
        benchmarks = dict.fromkeys((f"buy and hold {_coins(s)}", *_figures(s.benchmark)) for s in summaries)
        rows += [[*benchmark, "", "", ""] for benchmark in benchmarks]
        header = ["Desk", "Return", "CAGR", "Sharpe", "Calmar", "Drawdown", "Trades", "Win rate", "Fees"]
        show_table(Table(header, rows))
        for c, s in zip(compared, summaries, strict=True):
            if s.models.calls:
                before, after = (money_of(s)(pnl, signed=True) for pnl in (s.pnl, s.pnl_after_models))
                say(f"{c.name}: a profit of {before} {s.currency} is {after} after the models' cost.")
                say(f"{c.name}: {blindness(s.blind)}")
            if s.instructions:
                say(f"{c.name}: {s.instructions.conclusion}")
        say("\nThe best of several desks on one span looks better than it is; walk-forward tests a choice.")
        for warning in dict.fromkeys(warning for summary in summaries for warning in summary.warnings):
            names = [desk.name for desk in compared if warning in desk.summary.warnings]
            say(f"Note{'' if len(names) == len(compared) else ' on ' + '; '.join(names)}: {warning}", "yellow")
    show_errors(errors, as_json)


def _coins(summary: Summary) -> str:
    pairs = (assets(share.name) for share in summary.by_symbol)
    coins = [base for base, quote in pairs if quote == summary.currency]
    return f"{len(coins)} coins" if len(coins) > _MOST_COINS else ", ".join(coins) or summary.currency


def _verdict(audit: LookaheadResult) -> str:
    if audit.findings:
        return ", ".join(_FAULTS[finding.kind] for finding in audit.findings)
    return "no fault found" if audit.bars else "not checked: it has no reading in this span"


def _figures(p: Performance) -> list[str]:
    return [gain(p.return_pct), gain(p.cagr_pct), number(p.sharpe), number(p.calmar), percent(p.max_drawdown_pct)]
