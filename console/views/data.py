"""Prints what the `data` commands stored or found."""

from datetime import datetime

from console.terminal import note
from steadyhand.market.archive import Stored
from steadyhand.market.listing import Coverage


def show_files(files: list[Coverage], most_gaps: int | None) -> None:
    print(f"{'Symbol':<14}{'Bars':<9}{'Rows':>9}  {'First (UTC)':<18}{'Last':<18}{'Gaps':>5}{'Missing':>9}")
    for coverage in files:
        name = f"{coverage.symbol:<13} {coverage.timeframe or 'funding':<9}"
        if coverage.error:
            print(f"{name}unreadable")
            continue
        span, gaps = f"{_when(coverage.first):<18}{_when(coverage.last):<18}", coverage.gaps
        print(f"{name}{coverage.rows:>9,}  {span}{len(gaps):>5,}{sum(gap.missing for gap in gaps):>9,}")
        shown = sorted(gaps, key=lambda gap: -gap.missing)[:most_gaps]
        for gap in sorted(shown, key=lambda gap: gap.start):
            print(f"{'gap':>32}  {_when(gap.start):<18}{_when(gap.end):<18}{gap.missing:>14,}")
        if hidden := len(gaps) - len(shown):
            print(f"{'':>34}and {hidden:,} more; --gaps shows them")
    if jumps := [jump for coverage in files for jump in coverage.jumps]:
        print("", *dict.fromkeys(jumps), sep="\n")


def show_stored(stored: Stored, as_json: bool) -> None:
    for remark in (*stored.notes, *stored.jumps):
        note(remark)
    kind = f"{stored.timeframe} bars" if stored.timeframe else "funding rates"
    line = f"{stored.symbol}: no new {kind}."
    if stored.rows:
        replaced = f", {stored.replaced:,} replaced" if stored.replaced else ""
        line = f"{stored.symbol}: {stored.rows:,} {kind} from {_when(stored.first)} to {_when(stored.last)} UTC"
        line += f", {stored.added:,} new{replaced}."
    (note if as_json else print)(f"{line} {stored.file} holds {stored.total:,}." if stored.total else line)


def _when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else "-"
