"""The paper venue's side of the `Venue` protocol."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from steadyhand.clock import Clock, wall_time
from steadyhand.errors import Refused, Unavailable
from steadyhand.market.market import Quotes
from steadyhand.model.instrument import Bar
from steadyhand.model.money import exact
from steadyhand.model.orders import Account, Fill, Order, OrderReport, Payment, VenueOrder
from steadyhand.model.timeframe import utc
from steadyhand.risk.evidence import KnownPrice
from steadyhand.venues.paper.account import PaperAccount, PaperOrder, PaperStore
from steadyhand.venues.paper.matching import Matcher
from steadyhand.venues.paper.tape import Tape
from steadyhand.venues.venue import RoutineRead

_FOR_EVER = datetime.max.replace(tzinfo=UTC)
_FUNDING_READS = 3
"""A live market gives funding rates for one symbol in a request, so the positions take turns."""


@dataclass(slots=True)
class PaperVenue:
    store: PaperStore
    tape: Tape
    matcher: Matcher
    clock: Clock
    request_life: timedelta = timedelta(seconds=4)
    read_lag: timedelta = timedelta(seconds=1)
    poll_seconds: float = 1
    symbols_per_search: int | None = None
    key_hash: str = ""

    async def has_room_for(self, read: RoutineRead) -> bool:
        return True

    async def wait_for_room(self) -> None:
        """There is no limit to wait for."""

    async def open_orders(self, symbols: Sequence[str]) -> Sequence[VenueOrder] | None:
        """An order whose symbol has no price is left out, so that its lookup tells why."""
        played = await self._advance_all({placed.order.symbol for placed in (await self.store.read()).resting.values()})
        return [_sighting(p) for p in (await self.store.read()).resting.values() if p.order.symbol in played]

    async def account_id(self) -> str | None:
        return None

    async def submit(self, order: Order, not_after: datetime) -> OrderReport:
        now = self.clock.now()
        await self._advance(order.symbol)
        quote = await self.tape.dealing(order.symbol, now)
        async with self.store.edit() as account:
            if wall_time() > not_after:
                raise Refused("the request has expired", transient=True)
            if order.client_id in account.resting:
                raise Unavailable("an open order has this client id")
            if refusal := self.matcher.refusal(account, order, quote):
                raise Refused(refusal)
            account.seen[order.symbol] = now
            return self.matcher.place(account, order, quote, now)

    async def lookup(self, order: Order, venue_id: str = "") -> OrderReport | None:
        account = await self._advance(order.symbol)
        if resting := account.resting.get(order.client_id):
            return resting.report
        # Under the lock, so that a submit which is under way is waited for.
        async with self.store.edit() as account:
            placed = account.resting.get(order.client_id)
        placed = placed or await self.store.ended(order.client_id)
        return placed.report if placed else None

    async def cancel(self, order: Order) -> None:
        await self._advance(order.symbol)
        async with self.store.edit() as account:
            self.matcher.cancel(account, order.client_id)

    async def orders(self, since: Mapping[str, datetime], prefix: str) -> Mapping[str, Sequence[VenueOrder]]:
        resting = list((await self.store.read()).resting.values())
        ended = await self.store.ended_since(min(since.values()))
        found = [
            _sighting(placed)
            for key, placed in {placed.order.client_id: placed for placed in (*resting, *ended)}.items()
            if key.startswith(prefix)
        ]
        return {symbol: [seen for seen in found if seen.order.symbol == symbol] for symbol in since}

    async def account(self) -> Account:
        account = await self.store.read()
        return Account(dict(account.balances), {symbol: held.quantity for symbol, held in account.contracts.items()})

    async def charges(
        self, symbols: Sequence[str], since: datetime, shrunk: Sequence[str] | None = None
    ) -> Sequence[Fill | Payment]:
        contracts = list((await self.store.read()).contracts)
        if self.clock.market_time:
            for symbol in contracts:
                await self._advance(symbol)
                await self._fund(symbol)
        else:
            await self._advance_all(contracts)
            async with self.store.edit() as account:
                due = sorted(contracts, key=lambda symbol: account.funding_read.get(symbol, 0))[:_FUNDING_READS]
                account.funding_read |= dict.fromkeys(due, self.clock.now().timestamp())
            for symbol in due:
                await self._fund(symbol)
        latest = takewhile(lambda charge: charge.time >= since, reversed((await self.store.read()).charges))
        return [charge for charge in latest if charge.symbol in symbols][::-1]

    async def close(self) -> None:
        """The store and the tape belong to whoever opened them."""

    async def calm_until(self) -> datetime:
        """Up to when no resting order can fill, as far as the last look at each could tell."""
        account = await self.store.read()
        return min((account.seen[placed.order.symbol] for placed in account.resting.values()), default=_FOR_EVER)

    async def _advance_all(self, symbols: Collection[str]) -> set[str]:
        """Play these symbols on one reading of their prices. Returns those that the market gave a price for."""
        quotes = await self._quotes(await self.store.read(), symbols)
        for symbol in quotes.found:
            await self._advance(symbol, quotes)
        return {*quotes.found, *quotes.disputed}

    async def _quotes(self, account: PaperAccount, symbols: Collection[str]) -> Quotes:
        known = {symbol: KnownPrice(None, *self.matcher.calm_range(account, symbol)) for symbol in symbols}
        return await self.tape.quotes(list(symbols), self.clock.now(), known)

    async def _advance(self, symbol: str, quotes: Quotes | None = None) -> PaperAccount:
        """Play what has traded since the last look, and give the account as that leaves it."""
        now, account = self.clock.now(), await self.store.read()
        since = account.seen.get(symbol)
        if since is None or since >= now:
            return account
        if symbol not in account.contracts and all(p.order.symbol != symbol for p in account.resting.values()):
            return account
        bars = await self.tape.traded(symbol, since, now)
        if self.clock.market_time is None:
            quote = (quotes or await self._quotes(account, [symbol])).of(symbol)
            bars = [*bars, Bar.at(quote.time, quote.price)]
        async with self.store.edit() as account:
            since = account.seen[symbol]
            for bar in bars:
                if bar.time >= since:
                    self.matcher.play(account, symbol, bar)
            # Bars that would touch nothing count as played. A new order sets this back to its own time.
            calm_until = self.tape.calm_until(symbol, now, *self.matcher.calm_range(account, symbol))
            account.seen[symbol] = max(since, calm_until)
        return account

    async def _fund(self, symbol: str) -> None:
        now, contract = self.clock.now(), (await self.store.read()).contracts.get(symbol)
        if contract is None or not len((due := await self.tape.funding(symbol, contract.funded, now)).time):
            return
        price = (await self.tape.quote(symbol, now)).price
        async with self.store.edit() as account:
            for time, rate in zip(due.time.tolist(), due.rate.tolist(), strict=True):
                self.matcher.pay_funding(account, symbol, utc(time), exact(rate), price)


def _sighting(placed: PaperOrder) -> VenueOrder:
    return VenueOrder(placed.order, placed.time, placed.report.filled, placed.report.status == "open")
