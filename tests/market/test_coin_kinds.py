import pytest

from steadyhand.market.coin_kinds import coin_kind


@pytest.mark.parametrize(
    ("kind", "tickers"),
    [
        ("coin", "BTC JUP SYRUP SUPER UP BTCST SUSHI 1INCH API3 C98 1000SATS RON GBPX PUNDIX SUN DOGE AUDIO T"),
        ("stablecoin", "USDT usdc BUSD TUSD FDUSD PYUSD RLUSD USDP USDE USD1 DAI UST PAX EURI AEUR"),
        ("fiat", "USD EUR GBP AUD TRY BRL"),
        ("gold", "PAXG XAUT"),
        ("leveraged", "BTCUP ETHDOWN 1INCHUP SUSHIDOWN BULL BEAR EOSBULL BNBBEAR BTC3L PEPE3S ETH5L"),
    ],
)
def test_a_ticker_tells_its_kind(kind, tickers):
    assert {ticker: coin_kind(ticker) for ticker in tickers.split()} == dict.fromkeys(tickers.split(), kind)
