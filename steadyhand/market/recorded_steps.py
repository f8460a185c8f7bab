"""The steps and minimums of a recorded market, where no exchange can be asked."""

from decimal import Decimal

from steadyhand.model.candles import Candles
from steadyhand.model.instrument import Filters, Instrument, assets
from steadyhand.model.money import SATOSHI, ZERO, exact
from steadyhand.settings.desk import Settings
from steadyhand.settings.exchange import Steps

_BINANCE_STEPS = {
    ("BTC", "USDT"): (Decimal("0.01"), Decimal("0.00001")),
    ("ETH", "USDT"): (Decimal("0.01"), Decimal("0.0001")),
    ("XRP", "USDT"): (Decimal("0.00001"), Decimal("0.1")),
    ("XRP", "BTC"): (SATOSHI, Decimal(1)),
}
_MIN_NOTIONAL = dict.fromkeys(("USDT", "USDC", "USD", "EUR"), Decimal(5)) | {"BTC": Decimal("0.0001")}
_LOWEST_ORDINARY, _HIGHEST_ORDINARY = Decimal("0.001"), Decimal(1_000_000)
_LEAST_TICKS = 100
"""Candles whose prices never reach this many of Binance's ticks are not of the market that Binance has."""


def recorded_instrument(symbol: str, candles: Candles, settings: Settings) -> Instrument:
    base, quote = assets(symbol)
    given = settings.steps.get(symbol, Steps())
    tick, step = _steps(symbol, candles)
    least = _MIN_NOTIONAL.get(quote, ZERO) if given.min_notional is None else given.min_notional
    step = given.step or step
    band = given.price_band_pct
    filters = Filters(buy_ceiling=1 + band / 100, sell_floor=1 - band / 100) if band else None
    return Instrument(symbol, base, quote, given.tick or tick, step, step, least, settings.perpetual, filters)


def _steps(symbol: str, candles: Candles) -> tuple[Decimal, Decimal]:
    """Returns the tick and the step. Outside ordinary prices, they are as fine as for the same market at 1."""
    known = _BINANCE_STEPS.get(assets(symbol))
    if not len(candles):
        return known or (SATOSHI, SATOSHI)
    lowest, highest = exact(candles.close.min().item()), exact(candles.close.max().item())
    if known and highest >= _LEAST_TICKS * known[0]:
        return known
    tick = SATOSHI if lowest >= _LOWEST_ORDINARY else SATOSHI.scaleb(lowest.adjusted())
    step = SATOSHI if _LOWEST_ORDINARY <= highest <= _HIGHEST_ORDINARY else SATOSHI.scaleb(-highest.adjusted())
    return tick, step
