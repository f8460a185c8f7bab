"""Signed requests through ccxt, each with an outcome that the saga can act on.

ccxt supplies the addresses, the markets, the signatures and the HTTP. Its unified order methods are left out: they
turn amounts into floats, sign only after an unbounded wait in the throttle, and raise one class for a refusal and for
a reply that was cut short.
"""

import asyncio
import logging
import re
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from hashlib import sha256
from typing import Any, ClassVar, TypeVar, cast

import ccxt.async_support as ccxt
from pydantic import TypeAdapter, ValidationError

from steadyhand.errors import Delisted, Refused, Throttled, TimestampRefused, Unavailable, UserError
from steadyhand.market.backoff import Blocked, RateLimitBackoff
from steadyhand.market.client import load_markets, market_symbol
from steadyhand.market.credentials import Credentials
from steadyhand.market.failures import failure_kind
from steadyhand.market.request_budget import ENTRY_SHARE, ROUTINE_SHARE, RequestBudget
from steadyhand.market.retry import retry_read
from steadyhand.model.orders import Order
from steadyhand.venues.rules import VenueRules
from steadyhand.venues.venue import RoutineRead, Venue

T = TypeVar("T")
Params = Mapping[str, object]
Request = dict[str, Any]
"""A request as ccxt has signed it: its `url`, `headers` and `body`."""

TIMEOUT_SECONDS = 5
_CLOCK_LIFE_SECONDS = 600
_CLOCK_WAIT_SECONDS = 2
MARKETS_LIFE_SECONDS = 300
_ATTEMPTS = 3
_ROUTINE_WAIT_SECONDS = 1
"""A routine read waits this long for the rate limit, which is better than waiting for the guard's next round."""
_SHORTEST_LIFE_SECONDS = 0.05


class Rejected(Refused):
    """A refusal with the venue's own code."""

    def __init__(self, reason: str, code: str) -> None:
        super().__init__(reason)
        self.code = code


class NoSuchEndpoint(Refused):
    """The server has no such endpoint."""


@dataclass(frozen=True, slots=True)
class Margin:
    isolated: bool
    leverage: int


@dataclass(frozen=True, slots=True)
class KeyProfile:
    """What a venue tells about a key and its account. None, or a missing symbol, is what it does not tell."""

    can_trade: bool | None
    can_withdraw: bool | None
    taker_pct: dict[str, Decimal]
    hedged: bool | None = None
    multi_asset: bool | None = None
    margins: dict[str, Margin] = field(default_factory=dict)
    restriction: Callable[[str], Awaitable[str | None]] | None = None
    """This asks the venue why the account may not trade a symbol, and answers None if the account may."""
    wrong_mode: str | None = None
    """Why the desk cannot trade in the mode that the account is in, and what to switch it to."""
    days_left: int | None = None
    """The key expires in this many days."""


@dataclass(frozen=True, slots=True)
class Deadline:
    venue_now: float
    """The venue's time, in seconds since the epoch."""
    life: float
    """The request may be acted on for this many seconds."""
    placing: bool


class SignedVenue(Venue):
    """The base of the live venues, which signs and sends requests. A subclass knows one exchange's protocol."""

    rules: ClassVar[VenueRules]
    request_life: timedelta = timedelta()
    read_lag: timedelta = timedelta()
    poll_seconds: float = 0
    symbols_per_search: int | None = None
    separately_limited: ClassVar[tuple[str, ...]] = ()
    """These endpoints have a rate limit of their own, and stay usable while the others wait."""

    def __init__(self, client: ccxt.Exchange, backoff: RateLimitBackoff, *, perpetual: bool = False) -> None:
        self._client, self.perpetual, rules = client, perpetual, self.rules
        self._credentials = Credentials(client.apiKey, client.secret, client.password, client.walletAddress)
        self.request_budget = rules.rate_limit and RequestBudget(rules.rate_limit)
        self.request_life, self.read_lag = rules.request_life, rules.read_lag
        self.poll_seconds, self.symbols_per_search = rules.poll_seconds, rules.symbols_per_search
        self._epoch: float | None = None
        self._measured = self._markets_read = float("-inf")
        self._backoff, self._separate_backoff = backoff, RateLimitBackoff()
        client.timeout = TIMEOUT_SECONDS * 1000
        client.enableRateLimit = False
        client.handle_errors = self._handle_errors
        # At debug level ccxt logs each request's headers, and the key is one of them.
        client.logger = logging.Logger("ccxt", logging.CRITICAL + 1)

    @abstractmethod
    def _error(self, body: object) -> tuple[str, str] | None:
        """Return the code and the message of an error in the venue's own format, if the reply is one."""

    @abstractmethod
    async def _server_time(self) -> float: ...

    @abstractmethod
    def _sign(self, api: str, method: str, path: str, params: Params, deadline: Deadline) -> Request:
        """Have ccxt sign a request, in such a way that the venue drops it after the deadline if it can."""

    @abstractmethod
    async def profile(self, symbols: list[str]) -> KeyProfile: ...

    @property
    def client(self) -> ccxt.Exchange:
        """Every request leaves through this client, where a rehearsal records it."""
        return self._client

    @property
    def key_hash(self) -> str:
        urls = self._client.urls["api"]
        address = self._client.implode_hostname(urls.get("public") or urls["rest"])
        return sha256(f"{self._credentials.public_part} {address}".encode()).hexdigest()[:16]

    def may_send_again(self, order: Order) -> bool:
        return self.rules.may_send_again(order.kind)

    def may_arrive_late(self, order: Order) -> bool:
        return order.kind not in self.rules.expires

    async def has_room_for(self, read: RoutineRead) -> bool:
        seconds = self.request_budget.seconds_until(ROUTINE_SHARE) if self.request_budget else 0
        if 0 < seconds <= _ROUTINE_WAIT_SECONDS:
            await asyncio.sleep(seconds)
        return seconds <= _ROUTINE_WAIT_SECONDS

    async def wait_for_room(self) -> None:
        if self.request_budget:
            await self.request_budget.wait_until(ENTRY_SHARE)

    async def clock_offset(self) -> float:
        """Measure how many seconds the venue's clock is ahead of this machine's."""
        server = await self._server_time()
        # Read after the reply, so never ahead of the venue's clock: a request can only expire early. Tied to the
        # monotonic clock, so a step of the wall clock changes nothing.
        self._measured = time.monotonic()
        self._epoch = server - self._measured
        return server - time.time()

    async def close(self) -> None:
        await self._client.close()

    async def _markets(self, *, again: bool = False) -> Mapping[str, Mapping[str, Any]]:
        if again or not self._client.markets:
            await self._obey_backoff(self._backoff)
            self._markets_read = time.monotonic()
            try:
                await self._hiding_errors("the list of markets", load_markets(self._client))
            except Unavailable as error:
                raise Refused(str(error), transient=True) from None
            if not self._client.markets:
                raise Refused(f"{self._client.id} gave an empty list of markets", transient=True)
        return cast(Mapping[str, Mapping[str, Any]], self._client.markets)

    async def _market(self, symbol: str) -> Mapping[str, Any]:
        with suppress(UserError):
            return (await self._markets())[market_symbol(self._client, symbol)]
        # It may have been listed since they were read.
        markets = await self._markets(again=time.monotonic() - self._markets_read > MARKETS_LIFE_SECONDS)
        try:
            return markets[market_symbol(self._client, symbol)]
        except UserError as error:
            raise Delisted(str(error)) from None

    async def _listed(self, symbols: Iterable[str]) -> dict[str, Mapping[str, Any]]:
        markets = {}
        for symbol in symbols:
            with suppress(Delisted):
                markets[symbol] = await self._market(symbol)
        return markets

    async def _public(self, shape: type[T], api: str, path: str, params: Params | None = None) -> T:
        request = self._client.sign(path, [api], "GET", dict(params or {}))
        return self._read(shape, path, await self._hiding_errors(path, self._client.fetch(request["url"])))

    async def _private(
        self, shape: type[T], api: str, method: str, path: str, params: Params, not_after: datetime | None = None
    ) -> T:
        """Make one signed call. It is repeated only after a refusal, and with `not_after` never past that time."""
        backoff = self._separate_backoff if path in self.separately_limited else self._backoff
        attempts = 0
        while True:
            attempts += 1
            await self._obey_backoff(backoff)
            if time.monotonic() - self._measured > _CLOCK_LIFE_SECONDS:
                # A stop must not wait for a time server: the last measurement, or this machine's clock, will do.
                with suppress(Refused, Unavailable, TimeoutError):
                    await asyncio.wait_for(self.clock_offset(), _CLOCK_WAIT_SECONDS)
                await self._obey_backoff(backoff)
            try:
                return self._read(shape, path, await self._send(api, method, path, params, not_after))
            except Throttled as error:
                backoff.pause_for(error.seconds)
                # After a firewall's second refusal the pause is still short enough for other calls to sit out.
                if attempts == _ATTEMPTS or (attempts > 1 and isinstance(error, Blocked)):
                    raise
            except TimestampRefused:
                self._measured = float("-inf")
                if attempts == _ATTEMPTS:
                    raise

    async def _send(self, api: str, method: str, path: str, params: Params, not_after: datetime | None) -> object:
        if self.request_budget:
            await self.request_budget.wait_until(1, weight := self._weight(path, params))
            self.request_budget.spend(weight)
        # The venue's time is read first. A process frozen between these lines then shortens the request's life.
        venue_now = self._venue_now()
        life = self.request_life.total_seconds()
        if not_after is not None:
            life = min(life, (not_after - datetime.now(UTC)).total_seconds())
        if life < _SHORTEST_LIFE_SECONDS:
            raise request_expired()
        try:
            request = self._sign(api, method, path, params, Deadline(venue_now, life, placing=not_after is not None))
        except ccxt.NotSupported:
            raise NoSuchEndpoint(f"{self._client.id} has no {path} here") from None
        except (ccxt.BaseError, ValueError):
            raise Refused(f"the key or the secret is not in the form that {self._client.id} issues") from None
        sending = self._client.fetch(request["url"], method, request["headers"], request["body"])
        return await self._hiding_errors(path, sending)

    def _weight(self, path: str, params: Params) -> int:
        """Return what a call counts towards the rules' `rate_limit`."""
        return 1

    def _raise_for_error(self, body: object) -> None:
        """Raise for an error in the reply: `Refused` only for those known to have had no effect."""
        if (error := self._error(body)) is None:
            return
        (code, message), codes = error, self.rules.errors
        reason = self._redacted(message if code in message else f"{message} ({code})")
        if code in codes.stale:
            raise TimestampRefused(f"the clock is out of step with {reason}")
        if code in codes.throttled:
            raise Throttled(reason, 1)
        if code in codes.no_market:
            raise Delisted(reason)
        repeated = code in codes.repeated_id or "duplicat" in reason.lower()
        if (code in codes.definite or code in codes.no_order) and not repeated:
            raise Rejected(reason, code)
        raise Unavailable(reason)

    def _venue_now(self) -> float:
        return time.time() if self._epoch is None else self._epoch + time.monotonic()

    async def _obey_backoff(self, backoff: RateLimitBackoff) -> None:
        if left := await backoff.wait():
            raise backoff.refusal(self._client.id, left)

    async def _hiding_errors(self, subject: str, call: Awaitable[T]) -> T:
        try:
            return await call
        except (Refused, Unavailable):
            raise
        except Exception as error:
            kind = failure_kind(error)
        # Raised out here so that nothing refers to ccxt's exception, which quotes the signed address.
        raise Unavailable(f"{self._client.id} gave no usable answer for {subject} ({kind})")

    def _read(self, shape: type[T], subject: str, body: object) -> T:
        with suppress(ValidationError):
            return cast(T, _adapter(cast(type, shape)).validate_python(body))
        raise Unavailable(f"{self._client.id}'s answer for {subject} could not be read")

    def _handle_errors(
        self, status: int, _reason: str, _url: str, _method: str, headers: Mapping[str, str], text: str, body: object,
        *_request: object,
    ) -> None:  # fmt: skip
        name = self._client.id
        if throttled := self._backoff.record_reply(name, status, headers, text):
            raise throttled
        if status in (404, 405, 501):
            raise NoSuchEndpoint(f"{name} has no such endpoint (HTTP {status})")
        if status < 500:
            self._raise_for_error(body)
        if status == 401:
            raise Refused(f"{name} denies this machine access (HTTP {status})")
        if status != 200:
            raise Unavailable(f"{name} answered HTTP {status}")

    def _redacted(self, message: object) -> str:
        """Make a venue's message safe to store, since some errors echo the request. A JWT starts with `eyJ`."""
        text = re.sub(r"eyJ[\w.-]+|[\w+/=%]{60,}", "[hidden]", self._credentials.hidden_in(str(message)))
        return f"{self._client.id}: {''.join(filter(str.isprintable, text))[:200]}"


async def read_if_available(read: Callable[[], Awaitable[T]]) -> T | None:
    """Return the answer of an endpoint, or None if the server or the key lacks it."""
    try:
        return await retry_read(read)
    except (Refused, Unavailable):
        return None


def request_expired() -> Refused:
    return Refused("the order's time ran out before it could be sent", transient=True)


@cache
def _adapter(shape: type) -> TypeAdapter[object]:
    return TypeAdapter(shape)
