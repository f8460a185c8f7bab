"""Two examples against their ports to freqtrade: which entries fall on the same bar, and why the others do not.

python benchmarks/ports.py DATA FREQTRADE_PYTHON
"""

import argparse
import json
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import ZipFile

from peer import ROOT, ours, run, with_gaps_filled
from targets import conclude

from steadyhand.market.folder import read_candles
from steadyhand.model.candles import Candles
from steadyhand.model.timeframe import utc

HOUR, STEP, CAPITAL = 3600, 1e-8, 10_000
UNEXPLAINED = "not explained"
NO_LIMITS = {
    "risk_per_trade_pct": 100,
    "max_position_pct": 100,
    "max_exposure_pct": 100,
    "max_bar_volume_pct": 100,
    "price_cap_pct": 10,
    "limit_correlation": False,
    "daily_loss_pct": 100,
    "weekly_loss_pct": 100,
    "half_size_drawdown_pct": 100,
    "close_only_drawdown_pct": 100,
    "max_drawdown_pct": 100,
    "max_losses_in_a_row": 0,
    "entry_interval_minutes": 0,
    "max_entries_per_day": 1000,
}
"""The `[risk]` table of docs/freqtrade.md, since freqtrade has no such limits unless it is given protections."""


class Case(NamedTuple):
    example: str
    port: str
    stake: int | str
    slots: int


class Fill(NamedTuple):
    symbol: str
    bar: int
    """The open of the bar in which it happened, in seconds since the epoch."""
    kind: str
    """`open`, `add` or `exit`."""
    price: float
    value: float

    @property
    def key(self) -> tuple[str, int, str]:
        return self.symbol, self.bar, self.kind


class Answer(NamedTuple):
    fills: list[Fill]
    profit: float

    @property
    def entries(self) -> dict[tuple[str, int, str], Fill]:
        return {fill.key: fill for fill in self.fills if fill.kind != "exit"}


def config_of(case: Case) -> dict[str, Any]:
    """Returns the example's config, with freqtrade's costs and its way of sizing."""
    config = tomllib.loads((ROOT / "examples" / f"{case.example}.toml").read_text())
    risk, sizing = NO_LIMITS | {"max_positions": case.slots}, {"stake": case.stake}
    if case.stake == "unlimited":
        risk["max_position_pct"] = 99.5 / case.slots
        sizing = dict.fromkeys(("by_confidence", "by_regime", "by_drawdown"), False)
    return config | {
        "strategy_folder": str(ROOT / "examples"),
        "capital": {"USDT": CAPITAL},
        "costs": {"fee_pct": 0.1, "slippage_pct": 0},
        "risk": risk,
        "sizing": sizing,
        "steps": {symbol: {"tick": STEP, "step": STEP} for symbol in config["symbols"]},
    }


def toml_lines(table: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from toml_lines(value, f'{prefix}"{key}".')
        else:
            yield f'{prefix}"{key}" = {json.dumps(value)}\n'


def our_answer(case: Case, data: Path, work: Path) -> Answer:
    (config := work / "desk.toml").write_text("".join(toml_lines(config_of(case))))
    result = json.loads(run(ours(data, "--config", config, "--json"), work)[1])
    fills, held = [], set()
    for fill in result["fills"]:
        symbol, price, buys = fill["symbol"], float(fill["price"]), fill["side"] == "buy"
        kind = "exit" if not buys else "add" if symbol in held else "open"
        (held.add if buys else held.discard)(symbol)
        bar = int(datetime.fromisoformat(fill["time"]).timestamp()) // HOUR * HOUR
        fills.append(Fill(symbol, bar, kind, price, price * float(fill["quantity"])))
    return Answer(fills, float(result["pnl"]))


def their_answer(case: Case, freqtrade: list[Path], work: Path) -> Answer:
    own = {
        "strategy": case.port,
        "pairs": config_of(case)["symbols"],
        "step": STEP,
        "max_open_trades": case.slots,
        "stake_amount": case.stake,
        "dry_run_wallet": CAPITAL,
    }
    run([*freqtrade, "backtest", work, "trades", json.dumps(own)], work)
    (path,) = (work / "backtest_results").glob("*.zip")
    with ZipFile(path) as archive:
        (result,) = json.loads(archive.read(f"{path.stem}.json"))["strategy"].values()
    path.unlink()
    fills = [
        Fill(
            trade["pair"],
            order["order_filled_timestamp"] // 1000,
            "exit" if not order["ft_is_entry"] else "add" if number else "open",
            order["safe_price"],
            order["safe_price"] * order["amount"],
        )
        for trade in result["trades"]
        for number, order in enumerate(trade["orders"])
    ]
    return Answer(fills, result["profit_total_abs"])


def causes(own: Answer, theirs: Answer, symbol: str, bars: Candles) -> dict[tuple[str, int, str], str]:
    """Gives each fill that only one side has the cause of the first difference since both last opened together."""
    sides = [{fill.key: fill for fill in answer.fills if fill.symbol == symbol} for answer in (own, theirs)]
    found, cause, opened = {}, None, None
    for key in sorted(sides[0].keys() | sides[1].keys(), key=lambda key: (key[1], key[2] == "exit")):
        ours_, their = (side.get(key) for side in sides)
        if ours_ and their:
            cause, opened = (None, ours_) if ours_.kind == "open" else (cause, opened)
        else:
            found[key] = cause = cause or first_cause(ours_ or their, opened, bars, by_us=their is None)
    return found


def first_cause(fill: Fill, opened: Fill | None, bars: Candles, *, by_us: bool) -> str:
    """Names why only one side has this fill, if the candles bear that out."""
    row = int(bars.time.searchsorted(fill.bar))
    if by_us and fill.kind == "open" and row == len(bars) - 1:
        return "the last bar of the data, on which freqtrade opens nothing"
    if opened and fill.kind == "exit":
        signal_close = bars.close[bars.time.searchsorted(opened.bar) - 1]
        their_level = fill.price * (opened.price / signal_close) ** (1 if by_us else -1)
        is_stop = fill.price < opened.price
        if bars.low[row] > their_level if is_stop else bars.high[row] < their_level:
            return "a first stop or target, set from the signal's close here and from the fill in freqtrade"
        if abs(fill.price / (bars.low[row] if is_stop else bars.high[row]) - 1) < 1e-7:
            return "a bar whose high or low is exactly at a stop or target"
    return UNEXPLAINED


def same_share(own: Answer, theirs: Answer) -> float:
    return len(own.entries.keys() & theirs.entries.keys()) / max(len(own.entries), len(theirs.entries))


def show(title: str, own: Answer, theirs: Answer) -> None:
    shared = own.entries.keys() & theirs.entries.keys()
    stakes = [abs(own.entries[key].value / theirs.entries[key].value - 1) for key in shared]
    print(
        f"{title:44}{len(theirs.entries):6}{len(own.entries):6}{len(shared):6}{same_share(own, theirs):8.1%}"
        f"{theirs.profit:10.0f}{own.profit:9.0f}{median(stakes):9.2%}{max(stakes):9.2%}"
    )


def explain(case: Case, own: Answer, theirs: Answer, filled: Path, work: Path) -> Counter[str]:
    """Prints each entry that only one side has, with its cause. One that agrees once gaps are filled is due to them."""
    again = our_answer(case, filled, work)
    show("  with the gaps filled", again, theirs)
    remaining = {}
    for symbol in config_of(case)["symbols"]:
        remaining |= causes(again, theirs, symbol, read_candles(filled, symbol, "1h"))
    counts: Counter[str] = Counter()
    for key in sorted(own.entries.keys() ^ theirs.entries.keys()):
        cause = remaining.get(key, "a gap in the candles, which freqtrade fills with flat bars")
        counts[cause] += 1
        side = "Steadyhand" if key in own.entries else "freqtrade"
        print(f"    {key[0]} {utc(key[1]):%F %H:%M} {key[2]:4} only in {side:10}  {cause}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="hourly BTC, ETH and XRP in USDT, 2018 to 2023")
    parser.add_argument("freqtrade_python", type=Path, help="the Python of an environment that has freqtrade")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    freqtrade = [arguments.freqtrade_python.absolute(), Path(__file__).resolve().with_name("freqtrade_side.py")]
    breakout = Case("alt_breakout", "AltBreakout", 1000, 2)
    targets, answers = {}, {}
    with TemporaryDirectory() as folder:
        work = Path(folder)
        run([*freqtrade, "convert", work, data], work)
        filled = with_gaps_filled(data, work / "filled")
        print(f"{'':44}{'entries':^26}{'profit, USDT':^22}{'stake differs by':^16}")
        print(f"{'':44}{'theirs':>6}{'ours':>6}{'same':>6}{'':8}{'theirs':>10}{'ours':>9}{'median':>9}{'most':>9}")
        for case in (breakout, Case("safety_orders", "SafetyOrders", 200, 3)):
            own, theirs = answers[case] = our_answer(case, data, work), their_answer(case, freqtrade, work)
            show(case.example, own, theirs)
            counts, share = explain(case, own, theirs, filled, work), same_share(own, theirs)
            print(*(f"  {count:4}  {cause}" for cause, count in counts.most_common()), "", sep="\n")
            targets[f"{case.example}: at least 98% of entries on the same bar: {share:.1%}"] = share >= 0.98
            targets[f"{case.example}: the rest explained: {counts[UNEXPLAINED]} are not"] = not counts[UNEXPLAINED]

        within_bars = their_answer(breakout._replace(port="AltBreakoutWithinBars"), freqtrade, work)
        show("alt_breakout, their stop moved within bars", answers[breakout][0], within_bars)
        for case in (breakout._replace(slots=1), breakout._replace(stake="unlimited")):
            title = f"alt_breakout, stake {case.stake}, {case.slots} at a time"
            show(title, our_answer(case, data, work), their_answer(case, freqtrade, work))
    conclude(targets)


if __name__ == "__main__":
    main()
