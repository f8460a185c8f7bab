"""The exchanges that can be traded live, and the key that opens one."""

import os

from steadyhand.errors import UserError
from steadyhand.market.backoff import backoff_for
from steadyhand.market.client import connect
from steadyhand.settings.exchange import ExchangeSettings
from steadyhand.venues.binance_spot import BinanceSpot
from steadyhand.venues.binance_usdm import BinanceUsdm
from steadyhand.venues.key_lock import KeyLock
from steadyhand.venues.kraken import Kraken
from steadyhand.venues.signed import SignedVenue

KEY_VARIABLES = ("STEADYHAND_EXCHANGE_KEY", "STEADYHAND_EXCHANGE_SECRET")
LIVE_EXCHANGES = ("binance", "binanceusdm", "kraken")


def credentials() -> tuple[str, str]:
    key, secret = (os.environ.get(name, "").strip() for name in KEY_VARIABLES)
    if not key or not secret:
        missing = " and ".join(name for name, value in zip(KEY_VARIABLES, (key, secret), strict=True) if not value)
        raise UserError(f"Live trading needs the exchange's API key. Set {missing} in the environment.")
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{KEY_VARIABLES[0]} holds characters that no API key has. Copy it again.")
    return key, secret


def require_live_support(settings: ExchangeSettings) -> None:
    if settings.id not in LIVE_EXCHANGES:
        raise UserError(
            f"{settings.id} works for paper trading and data, but not live: the desk does not know how it expires a "
            f"request, finds an order by client id or holds a stop, so a crash could double an order. Live trading "
            f"works on {', '.join(LIVE_EXCHANGES)}."
        )


def live_venue(settings: ExchangeSettings, key: tuple[str, str], lock: KeyLock) -> SignedVenue:
    """Return a venue that has sent nothing yet. Only Kraken takes the lock, since Binance has no nonce."""
    require_live_support(settings)
    client = connect(settings, key)
    if settings.id == "kraken":
        return Kraken(client, lock)
    return (BinanceSpot if settings.id == "binance" else BinanceUsdm)(client, backoff_for(settings))
