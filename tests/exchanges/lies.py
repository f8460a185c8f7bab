"""Well-formed replies that are not true, while the exchange's books and candles stay right."""

from collections import Counter
from copy import deepcopy
from decimal import Decimal

from tests.exchanges.kraken import ASSET_IDS, pair

ALWAYS = float("inf")


class Lies:
    """Each lie is told for a number of replies, or until `stop`."""

    def __init__(self, exchange):
        self.exchange, self.told, self._lies = exchange, Counter(), []
        exchange.distort = self._distort

    def stop(self):
        self._lies = []

    def ticker(self, name, price, *, book=True, times=ALWAYS, kind="wrong ticker"):
        """The last price, and with `book` the bid and the ask too."""
        market, text = self.exchange.engine.markets[name], f"{Decimal(price):f}"

        def change(body):
            if self.exchange.id == "kraken":
                row = body["result"].get(pair(market), {})
                row |= {key: [text, *row[key][1:]] for key in ("cab" if book else "c") if key in row}
                return bool(row)
            rows = [row for row in (body if isinstance(body, list) else [body]) if row["symbol"] == name]
            for row in rows:
                row |= {key: text for key in ("lastPrice", *("bidPrice", "askPrice") * book) if key in row}
            return bool(rows)

        self._tell(kind, lambda request: "ticker" in request.path.lower(), change, times)

    def balance_without(self, *assets, times=ALWAYS):
        """The account's reply leaves out these assets, and the perpetual positions in them."""

        def change(body):
            if self.exchange.id == "kraken":
                for asset in assets:
                    body["result"].pop(ASSET_IDS.get(asset, asset), None)
            for key in {"balances", "assets", "positions"} & body.keys():
                names = ((row.get("asset") or row["symbol"].removesuffix("USDT"), row) for row in body[key])
                body[key] = [row for name, row in names if name not in assets]
            return True

        self._tell("wrong balance", _is_balance, change, times)

    def stale_balance(self):
        """Every reply about the account repeats the next one."""
        first = []

        def change(body):
            if repeated := bool(first):
                body.update(deepcopy(first[0]))
            first.append(deepcopy(body))
            return repeated

        self._tell("stale balance", _is_balance, change, ALWAYS)

    def no_open_orders(self, *, times=ALWAYS):
        def change(body):
            (body["result"]["open"] if self.exchange.id == "kraken" else body).clear()
            return True

        self._tell("empty list of open orders", lambda request: request.operation == "open_orders", change, times)

    def _tell(self, kind, concerns, change, times):
        self._lies = [*self._lies, [kind, concerns, change, times]]

    def _distort(self, request, body):
        for lie in self._lies:
            kind, concerns, change, times = lie
            if times > 0 and concerns(request) and change(body):
                lie[-1] -= 1
                self.told[kind] += 1
        return body


def _is_balance(request):
    return request.path.endswith(("/account", "/BalanceEx"))
