"""Binance's request weights and order counts, and the ban for a client that does not back off."""

import math
from collections import Counter

from tests.exchanges.server import Answer

UNITS = {10: ("SECOND", 10), 60: ("MINUTE", 1), 86_400: ("DAY", 1)}
STRIKES = 10
"""Requests that may arrive during a 429's pause before the ban. Binance does not publish its number."""


def spot_weight(method, path, params):
    if path == "ticker/24hr" and "symbols" in params:
        count = params["symbols"].count(",") + 1
        return 2 if count <= 20 else 40 if count <= 100 else 80
    if path == "myTrades":
        return 5 if "orderId" in params else 20
    one, every = {
        "exchangeInfo": (20, 20), "klines": (2, 2), "avgPrice": (2, 2), "depth": (5, 5),
        "ticker/24hr": (2, 80),
        "ticker/bookTicker": (2, 4), "openOrders": (6, 80), "allOrders": (20, 20), "account": (20, 20),
        "order": (4 if method == "GET" else 1,) * 2,
    }.get(path, (1, 1))  # fmt: skip
    return one if "symbol" in params else every


def usdm_weight(method, path, params):
    if path == "klines":
        limit = int(params.get("limit", 500))
        return 1 if limit < 100 else 2 if limit < 500 else 5 if limit <= 1000 else 10
    if method == "POST":
        return 0
    if path in ("ticker/24hr", "openOrders", "openAlgoOrders"):
        return 1 if "symbol" in params else 40
    if path == "ticker/bookTicker":
        return 2 if "symbol" in params else 5
    weights = dict.fromkeys(("allOrders", "allAlgoOrders", "userTrades", "account", "balance", "symbolConfig"), 5)
    weights |= dict.fromkeys(("income", "positionSide/dual", "multiAssetsMargin"), 30) | {
        "commissionRate": 20,
        "depth": 2,
    }
    return weights.get(path, 1)


class Limits:
    """Each counter starts again on the whole minute, ten seconds or day of the exchange's clock."""

    def __init__(self, now, weight, orders):
        self.now = now
        self.weight = weight
        """The limit for each minute."""
        self.orders = orders
        """The limits on new orders, by the seconds of their window."""
        self.counts = Counter()
        self.refused = Counter()
        """How many requests were turned away, by HTTP status."""
        self.quiet_until = self.banned_until = 0
        self.strikes = self.bans = 0

    def published(self):
        limits = [("REQUEST_WEIGHT", 60, self.weight), *(("ORDERS", *limit) for limit in self.orders.items())]
        return [
            {"rateLimitType": kind, "interval": UNITS[length][0], "intervalNum": UNITS[length][1], "limit": limit}
            for kind, length, limit in limits
        ]

    def spend(self, weight):
        """Count a request's weight. It also stands for other programs at the same address."""
        self.counts[self._window("weight", 60)] += weight

    def count_order(self):
        self.counts.update(self._window("orders", length) for length in self.orders)

    def admit(self, weight):
        now = self.now()
        self.strikes = self.strikes + 1 if now < self.quiet_until else 0
        if self.strikes > STRIKES and now >= self.banned_until:
            self.banned_until, self.bans = now + 120 * 2**self.bans, self.bans + 1
        if now < self.banned_until:
            message = f"Way too much request weight used; IP banned until {int(self.banned_until * 1000)}."
            raise self._refusal(418, -1003, message, self.banned_until - now)
        self.spend(weight)
        if self.counts[self._window("weight", 60)] > self.weight:
            self.quiet_until = now - now % 60 + 60
            raise self._refusal(429, -1003, "Too much request weight used.", self.quiet_until - now)

    def admit_order(self):
        for length, limit in self.orders.items():
            if self.counts[self._window("orders", length)] >= limit:
                raise self._refusal(429, -1015, "Too many new orders.", length - self.now() % length)

    def headers(self, *, placed):
        headers = {"X-MBX-USED-WEIGHT-1M": str(self.counts[self._window("weight", 60)])}
        for length in self.orders if placed else ():
            unit, number = UNITS[length]
            headers[f"X-MBX-ORDER-COUNT-{number}{unit[0]}"] = str(self.counts[self._window("orders", length)])
        return headers

    def _window(self, kind, length):
        return kind, length, self.now() // length

    def _refusal(self, status, code, message, seconds):
        self.refused[status] += 1
        return Answer(status, {"code": code, "msg": message}, {"Retry-After": str(math.ceil(seconds))})
