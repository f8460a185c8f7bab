"""Tells ordinary coins from the assets that a universe leaves out by default, by their tickers."""

import re
from typing import Literal

CoinKind = Literal["coin", "stablecoin", "fiat", "gold", "leveraged"]

_LARGE_COINS = (
    "1INCH|AAVE|ADA|ALGO|ATOM|AVAX|BCH|BNB|BSV|BTC|DOGE|DOT|EOS|ETC|ETH|FIL|LINK|LTC|MATIC|SOL|SUSHI|SXP|TRX|UNI|XLM|"
    "XRP|XTZ|YFI"
)
_TICKERS: dict[CoinKind, str] = {
    # The Romanian leu is missing, because RON is also the coin of Ronin.
    "fiat": "AED|ARS|AUD|BRL|CAD|CHF|COP|CZK|DKK|EUR|GBP|HKD|HUF|IDR|INR|JPY|KRW|KZT|MXN|NGN|NOK|NZD|PLN|RUB|SEK|SGD|"
    "TRY|UAH|USD|VND|ZAR",
    # The first pattern is USDT, BUSD, FDUSD, USD1 and their like.
    "stablecoin": "[A-Z]{0,3}USD[A-Z0-9]{0,2}|AEUR|EUR[ACIQRST]|EURCV|EURO[CP]|BIDR|BKRW|BRZ|BVND|DAI|DJED|FEI|GHO|"
    "GYEN|IDRT|JPYC|MIM|MXNT|PAX|QCAD|SAI|SDAI|TGBP|TRYB|UST|VAI|XSGD",
    "gold": "DGX|KAU|PAXG|PMGT|XAU[MT]?",
    # An ending alone says nothing: JUP and SYRUP are coins.
    "leveraged": f"({_LARGE_COINS})(UP|DOWN|BULL|BEAR|HEDGE|HALF)|BULL|BEAR|[A-Z0-9]+[2-5][LS]",
}


def coin_kind(base: str) -> CoinKind:
    """Returns what kind of asset a ticker such as BTC, USDC or ETHDOWN is."""
    return next((kind for kind, tickers in _TICKERS.items() if re.fullmatch(tickers, base.upper())), "coin")
