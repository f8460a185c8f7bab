"""The rule of examples/peer-momentum.toml for freqtrade, offline. peer.py runs this with freqtrade's own Python."""

import json
import sys
from pathlib import Path

import talib
from freqtrade.strategy import IStrategy
from pandas import DataFrame, read_csv

COINS = ("BTC", "ETH", "XRP")


class TwoAverages(IStrategy):
    timeframe = "1h"
    startup_candle_count = 50
    stoploss = -0.05
    minimal_roi = {}

    def populate_indicators(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars.assign(sma20=talib.SMA(bars.close, 20), sma50=talib.SMA(bars.close, 50))

    def populate_entry_trend(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars.assign(enter_long=1 * (bars.close.gt(bars.sma20) & bars.sma20.gt(bars.sma50)))

    def populate_exit_trend(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars.assign(exit_long=1 * (bars.close.lt(bars.sma20) & bars.sma20.lt(bars.sma50)))


def convert(home: Path, data: Path) -> None:
    """Gives freqtrade the candles as feather, which it reads fastest."""
    for coin in COINS:
        bars = read_csv(data / f"{coin}_USDT-1h.csv.gz", parse_dates=["timestamp"])
        bars.rename(columns={"timestamp": "date"}).to_feather(home / f"{coin}_USDT-1h.feather")
    at_market = {"price_side": "other"}
    config = {
        "exchange": {"name": "binance", "enable_ws": False, "pair_whitelist": [f"{coin}/USDT" for coin in COINS]},
        "pairlists": [{"method": "StaticPairList"}],
        "max_open_trades": len(COINS),
        "stake_currency": "USDT",
        "stake_amount": 1000,
        "dry_run_wallet": 100000,
        "dry_run": True,
        "fee": 0.001,
        "entry_pricing": at_market,
        "exit_pricing": at_market,
    }
    (home / "config.json").write_text(json.dumps(config))
    # freqtrade imports every file in its strategy folder, so this one gets a folder to itself.
    (home / "strategies").mkdir()
    (home / "strategies" / "two_averages.py").write_text(Path(__file__).read_text())


def backtest(home: Path, export: str) -> None:
    from ccxt.async_support import Exchange
    from freqtrade.main import main

    async def known_markets(exchange: Exchange, *_: object, **__: object) -> object:
        """freqtrade would otherwise ask Binance for them."""
        common = {
            "quote": "USDT",
            "active": True,
            "spot": True,
            "type": "spot",
            "info": {},
            "precision": dict.fromkeys(("price", "amount"), 0.00001),
            "limits": dict.fromkeys(("price", "amount", "cost", "leverage"), dict.fromkeys(("min", "max"))),
        }
        return exchange.set_markets([{"id": f"{c}USDT", "symbol": f"{c}/USDT", "base": c, **common} for c in COINS])

    Exchange.load_markets = known_markets
    options = {
        "config": home / "config.json",
        "userdir": home,
        "datadir": home,
        "strategy": TwoAverages.__name__,
        "timerange": "20190101-20240101",
        "cache": "none",
        "export": export,
    }
    main(["backtesting", *(f"--{name}={value}" for name, value in options.items())])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["convert", home, data]:
            convert(Path(home), Path(data))
        case ["backtest", home, export]:
            backtest(Path(home), export)
