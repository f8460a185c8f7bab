"""What ten times the bars, and ten times the symbols, cost a backtest.

python benchmarks/scaling.py DATA

Only the backtest and its summary are timed: the fixed cost of starting Python would flatter every ratio.
"""

import argparse
import asyncio
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from targets import conclude

from steadyhand.config import amend, load_settings
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import read_market
from steadyhand.research.backtest import backtest
from steadyhand.research.summary import summarize
from steadyhand.settings.desk import Settings

TENTHS = [datetime(2019, 1, 1, tzinfo=UTC) + tenth * timedelta(days=182) for tenth in range(11)]
PEER_RULE = Path(__file__).resolve().parents[1] / "examples" / "peer-momentum.toml"


def seconds(settings: Settings, market: RecordedMarket, start: datetime, end: datetime) -> tuple[float, float]:
    """By the clock, and in CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    summarize(asyncio.run(backtest(settings, market, start, end)))
    return time.perf_counter() - wall, time.process_time() - cpu


def tenfold(settings: Settings, market: RecordedMarket) -> tuple[Settings, RecordedMarket]:
    """Each symbol under ten names, with ten times the capital and the entries, so that the copies trade too."""
    copies = {symbol.replace("/", f"{copy}/"): symbol for copy in range(10) for symbol in settings.symbols}
    risk = settings.risk
    wider = amend(
        settings,
        {
            "symbols": list(copies),
            "capital": {asset: 10 * amount for asset, amount in settings.capital.items()},
            "risk": {
                "max_entries_per_day": 10 * risk.max_entries_per_day,
                "max_losses_in_a_row": 10 * risk.max_losses_in_a_row,
                "max_position_pct": risk.max_position_pct / 10,
                "risk_per_trade_pct": risk.risk_per_trade_pct / 10,
            },
        },
    )
    candles = {name: market.series[symbol] for name, symbol in copies.items()}
    return wider, RecordedMarket(wider, candles, {name: market.rates[symbol] for name, symbol in copies.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="hourly BTC, ETH and XRP in USDT, and their funding, 2018 to 2023")
    data, targets = parser.parse_args().data, {}
    desks = {"peer rule": load_settings(PEER_RULE)} | {p: load_settings(preset=p) for p in ("trend", "arbitrated")}
    print(f"{'':34}{'wall s':>8}{'CPU s':>8}{'10x wall':>10}{'10x CPU':>10}{'CPU ratio':>11}")
    for name, settings in desks.items():
        market = read_market(data, settings)
        seconds(settings, market, *TENTHS[:2])  # The first run pays for imports.
        tenths = [seconds(settings, market, *span) for span in pairwise(TENTHS)]
        wall, cpu = (sum(column) / 10 for column in zip(*tenths, strict=True))
        year = TENTHS[4], TENTHS[6]
        pairs = {
            "bars": ((wall, cpu), seconds(settings, market, TENTHS[0], TENTHS[-1])),
            "symbols": (seconds(settings, market, *year), seconds(*tenfold(settings, market), *year)),
        }
        for what, (small, large) in pairs.items():
            ratio, label = large[1] / small[1], f"{name}, {what}"
            print(f"{label:34}{small[0]:8.2f}{small[1]:8.2f}{large[0]:10.2f}{large[1]:10.2f}{ratio:11.1f}", flush=True)
            targets[f"{name}: ten times the {what} in at most 12 times the CPU time: {ratio:.1f}"] = ratio <= 12
    conclude(targets)


if __name__ == "__main__":
    main()
