import ccxt.async_support as ccxt
import pytest

from steadyhand.market.failures import failure_in_words, failure_kind


def test_a_failure_is_said_in_words_with_the_exchanges_answer_and_without_the_request():
    request = "binance GET http://127.0.0.1/api/v3/ticker?symbol=BTCUSDT"
    assert failure_in_words(ccxt.RequestTimeout(request)) == "the request timed out"
    down = ccxt.ExchangeNotAvailable(f"{request} 503 Service Unavailable")
    assert failure_in_words(down) == "it is down, or cannot be reached: 503 Service Unavailable"
    assert failure_kind(KeyError("signature=secret")) == "its reply could not be read"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (ccxt.BadSymbol('binance {"code":-1121,"msg":"Invalid symbol."}'), "it reported an error: Invalid symbol."),
        (
            ccxt.OnMaintenance('kraken {"error":["EService:Unavailable"]}'),
            "it is under maintenance: EService:Unavailable",
        ),
        (
            ccxt.ExchangeNotAvailable("okx GET http://127.0.0.1/ticker 502 Bad Gateway <html>\n<h1>nginx</h1></html>"),
            "it is down, or cannot be reached: 502 Bad Gateway",
        ),
        (TypeError("'NoneType' object is not subscriptable"), "its reply could not be read"),
    ],
)
def test_neither_the_body_of_a_reply_nor_a_parsers_exception_is_quoted(error, words):
    assert failure_in_words(error) == words
