import ccxt.async_support as ccxt

from steadyhand.market.failures import failure_in_words, failure_kind


def test_a_failure_is_said_in_words_with_the_exchanges_answer_and_without_the_request():
    request = "binance GET http://127.0.0.1/api/v3/ticker?symbol=BTCUSDT"
    assert failure_in_words(ccxt.RequestTimeout(request)) == "the request timed out"
    down = ccxt.ExchangeNotAvailable(f"{request} 503 Service Unavailable")
    assert failure_in_words(down) == "it is down, or cannot be reached: 503 Service Unavailable"
    assert failure_kind(KeyError("signature=secret")) == "its reply could not be read"
