"""A backtest and a replay of three real months that hold a stop, a gap in the data and a loss limit.

python benchmarks/parity.py DATA_FOLDER [--preset trend]
"""

import argparse
import asyncio
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from targets import conclude

from steadyhand.config import build_settings
from steadyhand.market.folder import read_candles
from steadyhand.market.recording import Recording
from steadyhand.store.database import open_database
from tests.support.parity import assert_equal_runs, both_runs
from tests.support.services import running_services
from workers.connection import connect

START, END = datetime(2020, 2, 1, tzinfo=UTC), datetime(2020, 5, 1, tzinfo=UTC)
TIGHT_LIMITS = {"daily_loss_pct": 1, "close_only_drawdown_pct": 3, "max_drawdown_pct": 4}
"""The default desk reaches none of its own in these months."""


async def main(address: str, url: str, data: Path, preset: str) -> dict[str, bool]:
    settings = build_settings({"preset": preset, "risk": TIGHT_LIMITS})
    async with open_database(url) as database:
        runs = await both_runs(await connect(address), database, settings, Recording(START, END, str(data.resolve())))
    assert_equal_runs(*runs)
    run = runs[1]
    times = read_candles(data, settings.symbols[0], settings.timeframe).time
    gaps = int((np.diff(times[(times >= START.timestamp()) & (times < END.timestamp())]) > settings.bar_seconds).sum())
    exits = Counter(trade.exit_reason for trade in run.journal.trades)
    print(f"identical: {run.cycles} cycles, {len(run.journal.bookings)} fills, equity {run.ledger.equity():.8f}")
    print(f"gaps: {gaps}; exits: {dict(exits)}; vetoes: {dict(run.vetoes)}")
    alerts = Counter(event.kind for event in run.journal.events if event.alert)
    print(f"alerts: {dict(alerts)}")
    return {"it holds a stop": "stop" in exits, "a gap": gaps > 0, "and a loss limit": "daily_loss" in alerts}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="trend")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, running_services(Path(folder)) as endpoints:
        met = asyncio.run(main(endpoints.temporal_address, endpoints.database_url, arguments.data, arguments.preset))
    conclude(met)
