"""Binance's list of markets, which is up to 17 MB. A process reads it once, and parses the markets that it uses."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import ccxt.async_support as ccxt
from pydantic import OnErrorOmit, TypeAdapter

from steadyhand.market.binance_usage import RateLimit, Usage
from steadyhand.settings.exchange import ExchangeSettings

T = TypeVar("T")
Row = dict[str, Any]

LIFE_SECONDS = 60
"""A list that is younger than this is not read again."""
_NEVER_DELIVERED = 4_133_404_800_000
_NO_PERMISSIONS = {"showPermissionSets": "false"}
_BAD_REQUEST = (400, 404, 422)
_RATE_LIMITS = TypeAdapter(list[OnErrorOmit[RateLimit]])


@dataclass(slots=True)
class MarketList:
    """The list of markets and the rate limit usage, which the clients for prices and for orders share."""

    usage: Usage
    rows: dict[str, Row] = field(default_factory=dict)
    """Each market is kept as Binance wrote it, under ccxt's symbol."""
    symbols: dict[str, str] = field(default_factory=dict)
    """This maps Binance's symbols to ccxt's."""
    exchange_filters: list[Row] = field(default_factory=list)
    read: float = float("-inf")
    omits_permissions: bool = True
    """The server can leave out the permission sets, which are over half of the list."""
    stale_symbols: set[str] = field(default_factory=set)
    """These markets' filters may have changed. The next load reads them and no others."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@cache
def market_list(settings: ExchangeSettings) -> MarketList:
    return MarketList(Usage.usual(perpetual=settings.id == "binanceusdm"))


class MarketReader:
    """Takes the place of one ccxt client's own loading, which parses every market on the event loop."""

    def __init__(self, client: ccxt.Exchange, shared: MarketList) -> None:
        self.shared = shared
        self._client = client
        self._perpetual = client.id == "binanceusdm"
        self._status = 0
        self._parsed: dict[str, tuple[Row, Row]] = {}
        parse_json = client.parse_json
        client.parse_json = lambda text: {"list": text} if isinstance(text, _Unparsed) else parse_json(text)
        client.enableLastHttpResponse = client.enableLastJsonResponse = False
        client.options.update(crossMarginPairsData=[], isolatedMarginPairsData=[])
        client.on_rest_response = self._on_reply
        client.load_markets_helper = self._load

    async def reread(self, name: str) -> None:
        """Read one market again. USD-M serves only its whole list, which is small."""
        params = {"symbol": name} | (_NO_PERMISSIONS if self.shared.omits_permissions else {})
        reply = None if self._perpetual else await self._ask(params)
        if reply and (rows := [row for row in reply["symbols"] if row.get("symbol") == name]):
            self.shared.rows |= self._by_symbol(rows)
            self.shared.stale_symbols.discard(name)
        else:
            await self._read_all()

    async def _load(self, reload: bool = False, _params: object = None) -> Mapping[str, Row]:
        shared = self.shared
        async with shared.lock:
            if reload and shared.stale_symbols:
                while shared.stale_symbols:
                    await self.reread(min(shared.stale_symbols))
            elif not shared.rows or (reload and time.monotonic() - shared.read > LIFE_SECONDS):
                await self._read_all()
        markets = self._client.markets = _Lazy(lambda: shared.rows, self._market)
        self._client.markets_by_id = _Lazy(lambda: shared.symbols, lambda name: [markets[shared.symbols[name]]])
        return markets

    async def _read_all(self) -> None:
        reply = None if self._perpetual else await self._ask(_NO_PERMISSIONS)
        self.shared.omits_permissions = reply is not None
        reply = reply or await self._fetch({})
        if not (rows := self._by_symbol(reply["symbols"])):
            raise ccxt.BadResponse("the list is empty")
        shared = self.shared
        shared.rows, shared.symbols = rows, {row["symbol"]: symbol for symbol, row in rows.items()}
        shared.exchange_filters, shared.read = reply.get("exchangeFilters") or [], time.monotonic()
        shared.usage.learn(_RATE_LIMITS.validate_python(reply.get("rateLimits") or []))
        shared.stale_symbols.clear()

    async def _ask(self, params: Mapping[str, str]) -> Row | None:
        """Fetch the list, or return None if the server does not take the parameters, like an older one or a proxy."""
        self._status = 0
        try:
            return await self._fetch(params)
        except Exception:
            if self._status not in _BAD_REQUEST:
                raise
        return None

    async def _fetch(self, params: Mapping[str, str]) -> Row:
        request = self._client.sign("exchangeInfo", ["fapiPublic" if self._perpetual else "public"], "GET", params)
        wrapped = await self._client.fetch(request["url"])
        reply: Row = await asyncio.to_thread(json.loads, wrapped["list"], object_hook=_without_permissions)
        return reply

    def _on_reply(self, status: int, _reason: str, url: str, _method: str, headers: Mapping[str, str], text: str,
                  *_request: object) -> str:  # fmt: skip
        self.shared.usage.note(headers)
        if "/exchangeInfo" not in url:
            return text.strip()
        self._status = status
        return _Unparsed(text) if status == 200 else text.strip()

    def _by_symbol(self, rows: list[Row]) -> dict[str, Row]:
        """Key the rows by ccxt's symbol, leaving out dated futures and any row that names no assets."""
        code, found = self._client.common_currency_code, {}
        for row in rows:
            with suppress(KeyError):
                symbol = f"{code(row['baseAsset'])}/{code(row['quoteAsset'])}"
                if not self._perpetual:
                    found[symbol] = row
                elif row["contractType"] == "PERPETUAL" or row.get("deliveryDate") == _NEVER_DELIVERED:
                    found[f"{symbol}:{code(row['marginAsset'])}"] = row
        return found

    def _market(self, symbol: str) -> Row:
        row = self.shared.rows[symbol]
        if symbol not in self._parsed or self._parsed[symbol][0] is not row:
            self._parsed[symbol] = row, self._client.parse_market(row)
        return self._parsed[symbol][1]


class _Unparsed(str):
    """A reply that ccxt is to hand on as text."""


class _Lazy(Mapping[str, T]):
    """A mapping that makes a value only when it is asked for."""

    def __init__(self, keys: Callable[[], Mapping[str, object]], make: Callable[[str], T]) -> None:
        self._keys, self._make = keys, make

    def __getitem__(self, key: str) -> T:
        return self._make(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())


def _without_permissions(row: Row) -> Row:
    """Drop a row's permissions. Being Python, this also lets the event loop have the GIL between two rows."""
    row.pop("permissionSets", None)
    return row
