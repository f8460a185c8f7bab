"""What stops and loss limits did in the crash of May 2021, against what they planned.

    python benchmarks/crash.py DIR

DIR holds one-minute candles of BTC/USDT, ETH/USDT and XRP/USDT from May 10 to May 20, 2021.
"""

import argparse
import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from steadyhand import History, Signal, Strategy, View
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import checked_span, read_market
from steadyhand.model.candles import Floats
from steadyhand.model.position import Trade
from steadyhand.model.timeframe import epoch
from steadyhand.research.backtest import backtest
from steadyhand.research.curve import equity_curve
from steadyhand.research.run import Run
from steadyhand.settings.desk import Settings

FIRST_DAY = datetime(2021, 5, 10, tzinfo=UTC)
STOPS_PCT = (2, 5, 10)
STARTS = [FIRST_DAY + timedelta(days=day) for day in range(10)] + [FIRST_DAY + timedelta(days=9, hours=12)]
"""Each midnight, and noon on the 19th, an hour before the low. A desk that starts early has stopped buying by then."""
DESKS: dict[str, dict[str, int]] = {
    "spot, default limits": {},
    "3×, default limits": {"leverage": 3},
    "3×, whole margin": {"leverage": 3, "risk_per_trade_pct": 5, "max_position_pct": 100, "max_exposure_pct": 300},
}


class AlwaysLong(Strategy):
    """The worst strategy for a crash: it buys again whenever it is allowed to."""

    name = "always_long"
    lookback = 1

    def analyze(self, history: History) -> dict[str, Floats]:
        return {"close": history.candles.close}

    def propose(self, view: View) -> Signal | None:
        return None if view.position else self.signal(view, 1, "always long", expected_return=0.01)


@dataclass(frozen=True, slots=True)
class Stopped:
    """Losses are in multiples of the planned one: the quantity times the distance from the entry to the stop."""

    loss: float
    loss_at_the_low: float
    """Had the stop filled at the worst price of its minute."""
    equity_pct: float


def settings_of(desk: str, stop_pct: int) -> Settings:
    suffix = ":USDT" if "leverage" in DESKS[desk] else ""
    return Settings.model_validate(
        {
            "symbols": [f"{coin}/USDT{suffix}" for coin in ("BTC", "ETH", "XRP")],
            "timeframe": "1m",
            "capital": {"USDT": 10_000},
            "strategies": ["crash:AlwaysLong"],
            "strategy_folder": str(Path(__file__).parent),
            "context": [],
            "sizing": {"stop_pct": stop_pct},
            "risk": {"limit_correlation": False, **DESKS[desk]},
        }
    )


def crash(settings: Settings, market: RecordedMarket, start: datetime, end: datetime | None = None) -> Run:
    return asyncio.run(backtest(settings, market, *checked_span(market, start, end)))


def stopped(run: Run, trade: Trade) -> Stopped:
    bars = run.market.series[trade.symbol]
    low = float(bars.low[bars.time.searchsorted(epoch(trade.closed))])
    loss, planned = -float(trade.pnl), float(trade.quantity * (trade.entry_price - trade.first_stop))
    further = float(trade.quantity) * max(0.0, float(trade.exit_price) - low)
    equity = next(point.equity for point in run.journal.equity if point.time >= trade.opened)
    return Stopped(loss / planned, (loss + further) / planned, 100 * loss / float(equity))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    header = "Desk | Stop | Stopped | Liquidated | Worst trade, of equity | Of its plan | At the minute's low"
    print(f"| {header} | Worst day | Worst drawdown |\n{'|---' * 9}|")
    for desk in DESKS:
        market = read_market(folder, settings_of(desk, STOPS_PCT[0]))
        for stop_pct in STOPS_PCT:
            stops, liquidated, day, drawdown = [], 0, 0.0, 0.0
            for start in STARTS:
                run = crash(settings_of(desk, stop_pct), market, start)
                stops += [stopped(run, trade) for trade in run.journal.trades]
                liquidated += sum(trade.exit_reason == "liquidation" for trade in run.journal.trades)
                curve = equity_curve(run)
                day = max(day, -100 * float(curve.returns("D")[1].min()))
                drawdown = max(drawdown, float(curve.drawdown_pct().max()))
            print(
                f"| {desk} | {stop_pct}% | {len(stops)} | {liquidated} | {max(s.equity_pct for s in stops):.2f}% "
                f"| {max(s.loss for s in stops):.2f}× | {max(s.loss_at_the_low for s in stops):.2f}× "
                f"| {day:.1f}% | {drawdown:.1f}% |",
                flush=True,
            )


if __name__ == "__main__":
    main()
