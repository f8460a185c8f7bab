"""Puts ccxt's exceptions into words, since they end up in notices and alerts."""

import re

import ccxt.async_support as ccxt

from steadyhand.model.text import one_line

_KINDS = (
    (ccxt.RequestTimeout, "the request timed out"),
    ((ccxt.DDoSProtection, ccxt.RateLimitExceeded), "it limits the rate of requests"),
    (ccxt.OnMaintenance, "it is under maintenance"),
    (ccxt.BadResponse, "its reply could not be read"),
    ((ccxt.NetworkError, OSError), "it is down, or cannot be reached"),
    (ccxt.BaseError, "it reported an error"),
)
_REQUEST = re.compile(r"^\w+ ((GET|POST) \S+|(?=[{<]))")
_BODY = re.compile(r"[{<\[].*", re.DOTALL)
_MESSAGE = re.compile(r'"(?:msg|message|retMsg|error)"\s*:\s*\[?\s*"([^"]+)"')
_OF_A_PARSER = (ArithmeticError, AttributeError, LookupError, TypeError)


def failure_kind(error: Exception) -> str:
    """Says what kind of failure it is. It quotes nothing, so it is safe for a signed request."""
    return next((words for kind, words in _KINDS if isinstance(error, kind)), "its reply could not be read")


def failure_in_words(error: Exception) -> str:
    """Says what kind of failure a public request had, with whatever the exchange said."""
    said = "" if isinstance(error, _OF_A_PARSER) else exchange_message(error)
    return f"{failure_kind(error)}: {said}" if said else failure_kind(error)


def exchange_message(error: Exception) -> str:
    """Returns the HTTP status and the exchange's message, without the request and the JSON or HTML around them."""
    text = _REQUEST.sub("", str(error))
    parts = _BODY.sub("", text).strip(), *_MESSAGE.findall(text)[:1]
    return one_line(", ".join(filter(None, parts)), 300)
