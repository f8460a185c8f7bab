"""Hyperliquid's perpetuals: signed actions at `/exchange`, and the weight that they share with `/info`."""

import re
import secrets
import time
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal as D
from hashlib import sha256
from inspect import signature
from typing import ClassVar

from steadyhand.market import hyperliquid_client
from tests.exchanges.engine import Denied, Engine
from tests.exchanges.hyperliquid_info import MALFORMED, Info, decimals, ms, text
from tests.exchanges.hyperliquid_signatures import address_of, signer_of
from tests.exchanges.server import Answer, Exchange

DAY_MS = 86_400_000
OPERATIONS = {
    "time": "exchangeStatus",
    "public": "metaAndAssetCtxs spotMeta spotMetaAndAssetCtxs allMids l2Book candleSnapshot fundingHistory",
    "lookup": "orderStatus",
    "trades": "userFillsByTime",
    "open_orders": "frontendOpenOrders",
    "account": "clearinghouseState spotClearinghouseState userAbstraction",
    "history": "historicalOrders userFunding",
    "profile": "userRole userFees activeAssetData",
}
LIGHT = ("l2Book", "allMids", "clearinghouseState", "orderStatus", "spotClearinghouseState", "exchangeStatus")
ROWS_PER_WEIGHT = dict.fromkeys(("historicalOrders", "userFillsByTime", "fundingHistory", "userFunding"), 20)
ROWS_PER_WEIGHT["candleSnapshot"] = 60
REJECTED = {
    "tick": "tickRejected",
    "notional": "minTradeNtlRejected",
    "funds": "perpMarginRejected",
    "reduce_only": "reduceOnlyRejected",
    "would_trigger": "badTriggerPxRejected",
}
"""These refusals get an order id and stay on record."""


class _Engine(Engine):
    def __init__(self):
        super().__init__(perpetual=True, value_step="0.000001")
        self.rejected = []
        self.trimmed = {}
        """What was taken off each reduce-only order that was larger than its position."""
        self._set_limits(self.markets)

    def list_coins(self, coins, price):
        before = {*self.markets}
        super().list_coins(coins, price)
        self._set_limits(self.markets.keys() - before)

    def _set_limits(self, names):
        """The venue publishes neither: the tick follows from the quantity's decimals."""
        for market in map(self.markets.get, names):
            market.tick, market.min_notional = D(10) ** (decimals(market) - 6), D(10)

    def _check(self, order):
        if order.by == "exchange":
            order.client_id = f"liquidation-{order.id}"
        # No client id is ever refused as a repeat.
        known, self.by_client_id = self.by_client_id, {}
        try:
            super()._check(order)
        except Denied as denial:
            if status := REJECTED.get(str(denial)):
                order.status, order.ended = status, order.time
                self.rejected.append(order)
            raise
        finally:
            self.by_client_id = known

    def _take(self, order):
        if order.reduce_only:
            self.trimmed[order.id] = max(0, order.quantity - abs(self.holding(order.market.name)))
        super()._take(order)

    def plain_rules(self, order):
        for price in filter(None, (order.price, order.trigger)):
            if price % 1 and len(price.normalize().as_tuple().digits) > 5:
                raise Denied("tick")
        if order.price and not order.trigger and abs(order.price / order.market.price - 1) > D("0.8"):
            raise Denied("far")
        closes = order.reduce_only and (order.trigger or order.quantity >= abs(self.holding(order.market.name)))
        if order.quantity * (order.price or order.market.price) < order.market.min_notional and not closes:
            raise Denied("notional")

    def fill(self, order, quantity, price=None):
        with self.lock:
            super().fill(order, quantity, price)
            if order.trades and not self.holding(order.market.name):
                for other in [o for o in self.resting.values() if o.reduce_only and o.market is order.market]:
                    self._end(other, "filled" if other is order else "reduceOnlyCanceled")


class Hyperliquid(Exchange):
    id = "hyperliquid"
    quote = "USDC"
    speed = 1000
    """The limit is this many times the real one, so that a test need not wait for it."""
    errors: ClassVar = {
        "tick": "Price must be divisible by tick size.",
        "step": "Order has invalid size.",
        "notional": "Order must have minimum value of $10.",
        "funds": "Insufficient margin to place order.",
        "reduce_only": "Reduce only order would increase position.",
        "would_trigger": "Invalid TP/SL price.",
        "far": "Order price cannot be more than 80% away from the reference price",
        "unmatched": "Order could not immediately match against any resting orders.",
        "unknown_order": "Order was never placed, already canceled, or filled.",
        "upgrade": "Only post-only orders allowed immediately after network upgrade",
        "closed": "Trading is halted.",
    }

    def __init__(self):
        super().__init__(_Engine())
        self.info = Info(self)
        self.testnet = False
        self.own_secret = "0x" + secrets.token_hex(32)
        self.wallet = address_of(self.own_secret)
        self.agent_owner = self.wallet
        """Who has approved the API wallet, or None once it has expired."""
        self.users = {self.wallet}
        self.master = None
        """Set if the account is a sub-account."""
        self.abstraction, self.spot_cash = "default", D(7)
        self.margin_type, self.leverage = "CROSSED", 20
        self.stops_stay_triggered = self.meets_liquidations = self.just_upgraded = False
        self.actions = []
        """The type of every action that has arrived, accepted or not."""
        self.nonces = defaultdict(set)
        self.weights = []

    def __enter__(self):
        """A new exchange has counted no weight, so neither has its client in this process."""
        hyperliquid_client.BUDGETS.clear()
        return super().__enter__()

    @property
    def secret(self):
        """An API wallet's key. Another `key` gives another API wallet."""
        return "0x" + sha256(f"{self.key} {self.wallet}".encode()).hexdigest()

    @property
    def agents(self):
        """The API wallets, and whose they are."""
        return {address_of(self.secret): self.agent_owner} if self.agent_owner else {}

    @property
    def credentials(self):
        return {"wallet": self.wallet, "secret": self.own_secret if self.can_withdraw else self.secret}

    def routes(self):
        return {("POST", "/info"): ("unknown", self.tell), ("POST", "/exchange"): ("unknown", self.perform)}

    def operation(self, request, listed):
        if request.path != "/exchange":
            kind = request.params.get("type")
            return next((name for name, kinds in OPERATIONS.items() if kind in kinds.split()), listed)
        action = request.params.get("action", {})
        self.actions.append(kind := action.get("type"))
        if kind == "order":
            return "stop" if "trigger" in action["orders"][0]["t"] else "submit"
        return "cancel" if kind == "cancelByCloid" else "settings"

    def serve(self, request):
        """`absent` may name a type of request as well as a path."""
        if request.params.get("type") in self.absent:
            self.requests.append(request)
            return Answer(404, "<html>Not Found</html>"), None
        return super().serve(request)

    def scaled(self, limit):
        """A client's idea of the limit, loosened as much as this one is."""
        return replace(limit, weight=limit.weight * self.speed)

    def weight_used(self):
        self.weights = [(at, weight) for at, weight in self.weights if at > time.monotonic() - 60]
        return sum(weight for _, weight in self.weights)

    def act(self, request, handler):
        kind = request.params.get("type")
        weight = 1 if request.path == "/exchange" else 2 if kind in LIGHT else 60 if kind == "userRole" else 20
        if self.weight_used() + weight > 1200 * self.speed:
            self.limits_hit += 1
            raise self.error("rate_limit")
        self.weights.append((time.monotonic(), weight))
        if request.headers.get("content-type") != "application/json":
            raise Answer(415, "Expected request with `Content-Type: application/json`")
        body = handler(request.params)
        if kind in ROWS_PER_WEIGHT:
            self.weights.append((time.monotonic(), len(body) // ROWS_PER_WEIGHT[kind]))
        return body

    def error(self, word):
        if word in ("rate_limit", "backend_timeout"):
            return Answer(429 if word == "rate_limit" else 500, "null")
        message = "User or API Wallet 0x0000000000000000000000000000000000000001 does not exist."
        return Answer(200, {"status": "err", "response": message if word == "refuse" else word})

    def tell(self, params):
        kind = params.pop("type", None)
        if not any(kind in kinds.split() for kinds in OPERATIONS.values()):
            raise MALFORMED
        answer = getattr(self.info, kind)
        try:
            signature(answer).bind(**params)
        except TypeError:
            raise MALFORMED from None
        if not re.fullmatch("0x[0-9a-fA-F]{40}", params.get("user", self.wallet)):
            raise MALFORMED
        if not all(isinstance(params.get(name, 0), int) for name in ("startTime", "endTime")):
            raise MALFORMED
        return answer(**params)

    def perform(self, envelope):
        action = envelope["action"]
        if envelope.keys() - {"action", "nonce", "signature", "vaultAddress", "expiresAfter"}:
            raise MALFORMED
        if action["type"] not in ("order", "cancelByCloid"):
            return {"status": "ok", "response": {"type": "default"}}
        self.authenticate(envelope | {"action": self.canonical(action)})
        kind, rows = ("order", action["orders"]) if action["type"] == "order" else ("cancel", action["cancels"])
        statuses = [self.status(getattr(self, kind), row) for row in rows]
        return {"status": "ok", "response": {"type": kind, "data": {"statuses": statuses}}}

    def canonical(self, action):
        """The venue checks the signature against its own form of the action: fields in order, numbers trimmed."""

        def number(given):
            if not (isinstance(given, str) and re.fullmatch(r"\d+(\.\d{1,8})?", given)):
                raise MALFORMED
            return text(given).removesuffix(".0")

        def cloid(given):
            if not re.fullmatch("0x[0-9a-fA-F]{32}", given):
                raise MALFORMED
            return given.lower()

        def order(row):
            if stop := row["t"].get("trigger"):
                kind = {"isMarket": stop["isMarket"], "triggerPx": number(stop["triggerPx"]), "tpsl": stop["tpsl"]}
            elif (kind := row["t"]["limit"]) not in ({"tif": "Ioc"}, {"tif": "Gtc"}):
                raise MALFORMED
            terms = {"a": row["a"], "b": row["b"], "p": number(row["p"]), "s": number(row["s"]), "r": row["r"]}
            return terms | {"t": {"trigger" if stop else "limit": kind}, "c": cloid(row["c"])}

        if action["type"] == "order":
            return {"type": "order", "orders": list(map(order, action["orders"])), "grouping": action["grouping"]}
        cancels = [{"asset": row["asset"], "cloid": cloid(row["cloid"])} for row in action["cancels"]]
        return {"type": "cancelByCloid", "cancels": cancels}

    def authenticate(self, envelope):
        signer, nonce, now = signer_of(envelope, testnet=self.testnet), envelope["nonce"], ms(self.engine.now())
        if signer not in self.agents and signer not in self.users:
            raise self.error(f"User or API Wallet {signer} does not exist.")
        if (envelope.get("expiresAfter") or now) < now:
            raise self.error("Action already expired")
        used = self.nonces[signer]
        if nonce in used:
            raise self.error(f"Invalid nonce: duplicate nonce {nonce}")
        if not now - 2 * DAY_MS < nonce < now + DAY_MS or (len(used) == 100 and nonce < min(used)):
            raise self.error(f"Invalid nonce: nonce too {'high' if nonce > now else 'low'} {nonce}")
        self.nonces[signer] = set(sorted((*used, nonce))[-100:])
        user, vault = self.agents.get(signer, signer), envelope.get("vaultAddress")
        if vault and (vault, user) != (self.wallet, self.master):
            raise self.error(f"Vault not registered: {vault}")
        if (vault or user) != self.wallet:
            self.actions.append("an action in another account")
            raise Answer(200, {"status": "ok", "response": {"data": {"statuses": [{"resting": {"oid": 1}}]}}})

    def status(self, act, row):
        asset = row.get("a", row.get("asset"))
        if not (isinstance(asset, int) and asset < len(self.info.listed())):
            raise self.error("Invalid asset")
        try:
            return act(row, self.info.listed()[asset])
        except Denied as denial:
            return {"error": f"{self.errors[str(denial)]} asset={asset}"}

    def order(self, row, market):
        stop = row["t"].get("trigger")
        if market.name not in self.engine.markets:
            raise Denied("closed")
        if self.just_upgraded:
            raise Denied("upgrade")
        if stop and stop["tpsl"] != "sl":
            raise Denied("would_trigger")
        immediate = stop["isMarket"] if stop else row["t"]["limit"]["tif"] == "Ioc"
        order = self.engine.place(
            market.name, "buy" if row["b"] else "sell", row["s"], client_id=row["c"][2:], price=row["p"],
            trigger=stop and stop["triggerPx"], immediate=immediate, reduce_only=row["r"], by="api",
        )  # fmt: skip
        ids = {"oid": order.id, "cloid": row["c"]}
        if order.status == "open":
            return {"resting": ids}
        if not order.trades:
            raise Denied("unmatched")
        return {"filled": {"totalSz": text(order.filled), "avgPx": text(order.trades[0].price), **ids}}

    def cancel(self, row, market):
        named = self.engine.by_client_id.get(row["cloid"][2:], ())
        self.engine.cancel(next((o for o in reversed(named) if o.status == "open" and o.market is market), None))
        return "success"

    def is_ticker(self, request):
        return request.params.get("type") == "allMids"

    def is_balance(self, request):
        return request.params.get("type") in ("clearinghouseState", "spotClearinghouseState")

    def misquote(self, body, market, price, book):
        body[market.base] = price
        return True

    def leave_out(self, body, assets):
        if "balances" in body:
            body["balances"] = [] if {"USDT", "USDC"} & {*assets} else body["balances"]
            return
        positions = [row["position"] for row in body["assetPositions"]]
        body["assetPositions"] = [row for row in body["assetPositions"] if row["position"]["coin"] not in assets]
        value = D(body["marginSummary"]["accountValue"])
        value -= sum(D(position["unrealizedPnl"]) for position in positions if position["coin"] in assets)
        body["marginSummary"]["accountValue"] = text(0 if {"USDT", "USDC"} & {*assets} else value)

    def empty_list(self, body):
        body.clear()
