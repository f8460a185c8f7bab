"""Kraken's spot protocol."""

import base64
import hashlib
import hmac
from datetime import datetime
from typing import ClassVar

from tests.exchanges.engine import Denied, Engine
from tests.exchanges.server import Answer, Exchange

ASSET_IDS = {"BTC": "XXBT", "ETH": "XETH", "XRP": "XXRP"}


def pair(market):
    return market.name.replace("BTC", "XBT")


def decimals(step):
    return -step.normalize().as_tuple().exponent


class Kraken(Exchange):
    id = "kraken"
    errors: ClassVar = {
        "key": "EAPI:Invalid key",
        "signature": "EAPI:Invalid signature",
        "nonce": "EAPI:Invalid nonce",
        "deadline": "EGeneral:Invalid arguments:deadline",
        "parameter": "EGeneral:Invalid arguments",
        "symbol": "EQuery:Unknown asset pair",
        "rate_limit": "EOrder:Rate limit exceeded",
        "backend_timeout": "EService:Deadline elapsed",
        "unknown_order": "EOrder:Unknown order",
        "duplicate": "EOrder:cl_ord_id not unique",
        "funds": "EOrder:Insufficient funds",
        "would_trigger": "EOrder:Invalid price",
        "refuse": "EGeneral:Permission denied",
        "step": "EGeneral:Invalid arguments:volume",
        "tick": "EOrder:Tick size check failed",
        "notional": "EOrder:Cost minimum not met",
        "too_many_stops": "EOrder:Orders limit exceeded",
    }

    def __init__(self):
        super().__init__(Engine(value_step="0.00001"))
        self.last_nonce = 0
        self.bad_nonces = 0

    def routes(self):
        public = {"Assets": self.assets, "AssetPairs": self.pairs, "OHLC": self.ohlc, "Ticker": self.ticker}
        private = {
            "AddOrder": ("submit", self.add_order),
            "CancelOrder": ("cancel", self.cancel_order),
            "OpenOrders": ("lookup", lambda params: {"open": self.orders(params, resting=True)}),
            "ClosedOrders": ("lookup", self.closed_orders),
            "QueryOrders": ("lookup", self.query_orders),
            "QueryTrades": ("trades", self.query_trades),
            "BalanceEx": ("account", self.balances),
            "TradeVolume": ("profile", self.trade_volume),
            "GetApiKeyInfo": ("profile", self.key_info),
        }
        routes = {("GET", f"/0/public/{name}"): ("public", handler) for name, handler in public.items()}
        routes["GET", "/0/public/Time"] = ("time", lambda _: {"unixtime": int(self.engine.now())})
        routes |= {("POST", f"/0/private/{name}"): route for name, route in private.items()}
        return {
            key: (operation, lambda params, handler=handler: {"error": [], "result": handler(params)})
            for key, (operation, handler) in routes.items()
        }

    def operation(self, request, listed):
        if request.path.endswith(("OpenOrders", "ClosedOrders")) and "cl_ord_id" not in request.params:
            return "history"
        return "stop" if listed == "submit" and request.params["ordertype"].startswith("stop") else listed

    def error(self, word):
        return Answer(200, {"error": [self.errors[word]]})

    def authenticate(self, request):
        if request.headers.get("api-key") != self.key:
            raise self.error("key")
        nonce = request.params["nonce"]
        message = request.path.encode() + hashlib.sha256((nonce + request.body).encode()).digest()
        expected = hmac.new(base64.b64decode(self.secret), message, hashlib.sha512).digest()
        if request.headers.get("api-sign") != base64.b64encode(expected).decode():
            raise self.error("signature")
        if int(nonce) <= self.last_nonce:
            self.bad_nonces += 1
            raise self.error("nonce")
        self.last_nonce = int(nonce)

    def market(self, name):
        for market in self.engine.markets.values():
            if pair(market) == name:
                return market
        raise self.error("symbol")

    def assets(self, _):
        names = {name for market in self.engine.markets.values() for name in (market.base, market.quote)}
        return {
            ASSET_IDS.get(name, name): {"altname": name.replace("BTC", "XBT"), "decimals": 10, "status": "enabled"}
            for name in names
        }

    def pairs(self, _):
        return {
            pair(market): {
                "altname": pair(market),
                "base": ASSET_IDS.get(market.base, market.base),
                "quote": ASSET_IDS.get(market.quote, market.quote),
                "cost_decimals": 5,
                "pair_decimals": decimals(market.tick),
                "lot_decimals": decimals(market.step),
                "tick_size": f"{market.tick:f}",
                "fees": [],
                "fees_maker": [],
                "ordermin": f"{market.step:f}",
                "costmin": f"{market.min_notional:f}",
                "status": "online",
            }
            for market in self.engine.markets.values()
        }

    def ohlc(self, params):
        rows = self.engine.candles(self.market(params["pair"]).name, int(params["interval"]) * 60, 720)
        return {params["pair"]: [[*row[:5], row[4], row[5], 1] for row in rows], "last": rows[-2][0]}

    def ticker(self, params):
        price = f"{self.market(params['pair']).price:f}"
        return {params["pair"]: {"a": [price, "1", "1.000"], "b": [price, "1", "1.000"], "c": [price, "0.1"]}}

    def add_order(self, params):
        if "deadline" in params:
            ahead = datetime.fromisoformat(params["deadline"]).timestamp() - self.engine.now()
            if not 2 <= ahead <= 60:
                raise self.error("deadline")
        kind = params["ordertype"]
        if kind not in ("market", "limit", "stop-loss") or (kind == "market") == ("price" in params):
            raise self.error("parameter")
        try:
            order = self.engine.place(
                self.market(params["pair"]).name, params["type"], params["volume"], client_id=params["cl_ord_id"],
                price=params["price"] if kind == "limit" else None,
                trigger=params["price"] if kind == "stop-loss" else None,
                immediate=params.get("timeinforce") == "IOC", by="api",
            )  # fmt: skip
        except Denied as denial:
            raise self.error(str(denial)) from None
        return {"txid": [f"O{order.id}"], "descr": {"order": f"{order.side} {order.quantity} {params['pair']}"}}

    def cancel_order(self, params):
        try:
            self.engine.cancel(self.engine.find(params["cl_ord_id"]))
        except Denied as denial:
            raise self.error(str(denial)) from None
        return {"count": 1}

    def orders(self, params, *, resting):
        named = self.engine.by_client_id.get(params["cl_ord_id"], ()) if "cl_ord_id" in params else self.engine.orders
        orders = [order for order in self.engine.visible(named) if order.time >= int(params.get("start", 0))]
        return {f"O{o.id}": self.order(o, params) for o in reversed(orders) if (o.status == "open") == resting}

    def closed_orders(self, params):
        rows, offset = list(self.orders(params, resting=False).items()), int(params.get("ofs", 0))
        return {"closed": dict(rows[offset : offset + 50]), "count": len(rows)}

    def query_orders(self, params):
        wanted = [order for order in self.engine.orders if f"O{order.id}" == params["txid"]]
        return {f"O{order.id}": self.order(order, params) for order in self.engine.visible(wanted)}

    def order(self, order, params):
        kind = "stop-loss" if order.trigger else "limit" if order.price else "market"
        price = f"{order.trigger or order.price or 0:f}"
        state = {
            "cl_ord_id": order.client_id,
            "status": {"open": "open", "filled": "closed"}.get(order.status, "canceled"),
            "opentm": order.time,
            "descr": {"pair": pair(order.market), "type": order.side, "ordertype": kind, "price": price},
            "vol": f"{order.quantity:.8f}",
            "vol_exec": f"{order.filled:.8f}",
            "misc": "stopped" if order.triggered else "",
            "oflags": "fciq",
        }
        if order.trades and params.get("trades") == "true":
            state["trades"] = [f"T{trade.id}" for trade in order.trades]
        return state

    def query_trades(self, params):
        wanted = params["txid"].split(",")
        if len(wanted) > 20:
            raise self.error("parameter")
        return {
            f"T{trade.id}": {
                "ordertxid": f"O{trade.order.id}",
                "pair": pair(trade.order.market),
                "time": trade.time,
                "type": trade.order.side,
                "price": f"{trade.price:f}",
                "cost": f"{trade.value:f}",
                "fee": f"{trade.fee:f}",
                "vol": f"{trade.quantity:.8f}",
            }
            for trade in self.engine.visible([trade for trade in self.engine.trades if f"T{trade.id}" in wanted])
        }

    def balances(self, _):
        return {
            ASSET_IDS.get(asset, asset): {"balance": f"{total:.10f}", "hold_trade": f"{self.engine.held(asset):.10f}"}
            for asset, total in self.engine.balances.items()
        }

    def trade_volume(self, params):
        return {"fees": {name: {"fee": f"{self.engine.fee_rate * 100:.4f}"} for name in params["pair"].split(",")}}

    def key_info(self, _):
        permissions = ["query-funds", "query-open-trades", "query-closed-trades", "modify-trades", "close-trades"]
        return {"apiKey": self.key, "permissions": permissions + ["withdraw-funds"] * self.can_withdraw}
