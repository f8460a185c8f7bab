"""Puts ccxt's exceptions into words, since they end up in notices and alerts."""

import re

import ccxt.async_support as ccxt

_KINDS = (
    (ccxt.RequestTimeout, "the request timed out"),
    ((ccxt.DDoSProtection, ccxt.RateLimitExceeded), "it limits the rate of requests"),
    (ccxt.OnMaintenance, "it is under maintenance"),
    (ccxt.BadResponse, "its reply could not be read"),
    ((ccxt.NetworkError, OSError), "it is down, or cannot be reached"),
    (ccxt.BaseError, "it reported an error"),
)
_REQUEST = re.compile(r"^\w+ (GET|POST) \S+")


def failure_kind(error: Exception) -> str:
    """Says what kind of failure it is. It quotes nothing, so it is safe for a signed request."""
    return next((words for kind, words in _KINDS if isinstance(error, kind)), "its reply could not be read")


def failure_in_words(error: Exception) -> str:
    """Says what kind of failure a public request had, with whatever the exchange said."""
    said = _REQUEST.sub("", str(error)).strip()[:300]
    return f"{failure_kind(error)}: {said}" if said else failure_kind(error)
