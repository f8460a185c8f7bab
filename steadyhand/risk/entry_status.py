"""Says whether a desk may open a position now and, if not, why. It asks risk's own rules, so the two agree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from steadyhand.model.intent import MarketFacts, Proposal
from steadyhand.model.money import ZERO, round_up
from steadyhand.model.orders import Order
from steadyhand.model.position import MANUAL
from steadyhand.model.records import changed, record
from steadyhand.model.text import plain_error
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.universe import traded_symbols, why_no_entry
from steadyhand.risk import rules
from steadyhand.risk.health import Health
from steadyhand.risk.obstacles import KINDS, Obstacle, end_of, obstacle
from steadyhand.risk.review import proposed_entry
from steadyhand.settings.desk import Settings

DESK_RULES = (
    rules.desk_running,
    rules.agents_healthy,
    rules.daily_loss,
    rules.weekly_loss,
    rules.drawdown,
    rules.cooled_down,
    rules.entries_per_day,
    rules.trading_hours,
)
SYMBOL_RULES = (
    rules.fresh_data,
    rules.symbol_clear,
    rules.entry_interval,
    rules.max_positions,
    rules.total_exposure,
    rules.enough_cash,
)
MANDATE_RULES = (rules.within_mandate, rules.mandate_losses, rules.mandate_capital)
"""These and the symbols' rules are asked about the smallest entry that the venue would take."""
ROOM_CODES = ("max_positions", "exposure_limit", "no_cash", "mandate_capital")
"""A limit that leaves no room in any symbol that is not held stops every new position, though an add may pass."""
FLATTEN_TAKES = timedelta(minutes=2)
"""A flatten that has not ended after this long counts as stuck."""
_CURRENT_CANDLES = MarketFacts(0, ZERO)


@record
class EntryStatus:
    may_open: bool
    """Whether at least one strategy may enter at least one symbol."""
    summary: str
    until: datetime | None
    """When the obstacles that stop the whole desk have all ended, if time alone ends them."""
    obstacles: tuple[Obstacle, ...]
    """Those that stop the whole desk come first."""

    def lines(self) -> list[str]:
        """Returns the summary and a line for each obstacle, less the routine ones of a desk that may open."""
        shown = (each for each in self.obstacles if each.severity != "routine" or not self.may_open)
        return [self.summary, *map(str, shown)]


def entry_status(
    ledger: Ledger, settings: Settings, health: Health, now: datetime, no_worker: str | None = None
) -> EntryStatus:
    """Returns what keeps the desk from opening a position. `no_worker` says why no worker can be up, if that is so."""
    if ledger.retired:
        return stopped_by(settings.name, "retired", f"the desk was retired on {ledger.retired:%F}")
    check = _Check(Book(ledger, settings), health, now)
    found = [check.obstacle("no_worker", no_worker)] if no_worker else []
    found += [*check.flatten(no_worker), *check.desk(), *check.blocks(), *check.symbols(), *check.strategies()]
    may_open = any(
        not any(each.stops(symbol, strategy) for each in found) for symbol in check.traded for strategy in check.names
    )
    return _status(may_open, found)


def stopped_by(desk: str, code: str, reason: str) -> EntryStatus:
    """Returns the status of a desk of which one obstacle says all that there is to say."""
    return _status(False, [obstacle(desk, code, reason)])


def replay_ended(desk: str) -> EntryStatus:
    return stopped_by(desk, "finished", "the replay has reached its end")


def _status(may_open: bool, found: Sequence[Obstacle]) -> EntryStatus:
    order = {code: place for place, code in enumerate(KINDS)}
    obstacles = tuple(sorted(found, key=lambda each: (each.scope != "desk", order.get(each.code, len(order)))))
    whole = [each for each in obstacles if each.scope == "desk"]
    ends = [each.until for each in whole if each.until]
    until = max(ends) if ends and len(ends) == len(whole) else None
    if not may_open:
        summary = f"Opens no position until {until:%F %H:%M} UTC" if until else "Opens no position now"
    elif any(each.severity != "routine" for each in obstacles):
        summary = "May open positions, with exceptions"
    else:
        summary = "May open positions"
    return EntryStatus(may_open, summary, until, obstacles)


class _Check:
    def __init__(self, book: Book, health: Health, now: datetime) -> None:
        self.book, self.ledger, self.settings, self.health, self.now = book, book.ledger, book.settings, health, now
        self.traded = traded_symbols(self.ledger, self.settings)
        self.names = list(self.settings.mandates or self.settings.strategies) or [MANUAL]
        self.applying = rules.MANUAL_RULES if self.names == [MANUAL] else rules.STRATEGY_RULES
        self.priced = [symbol for symbol in self.traded if self._has_price(symbol)]

    def obstacle(self, code: str, reason: str, symbols: Sequence[str] = (), strategy: str | None = None) -> Obstacle:
        until = end_of(code, self.ledger, self.settings, self.now, next(iter(symbols), ""), strategy or "")
        return obstacle(self.settings.name, code, reason, until, tuple(symbols), strategy)

    def flatten(self, no_worker: str | None) -> Iterator[Obstacle]:
        risk = self.ledger.risk
        if not (risk.flattening and risk.halt and self.book.holdings):
            return
        asked, held = risk.flatten_asked or risk.halt.since, ", ".join(self.book.holdings)
        if no_worker:
            yield self.obstacle("flatten_stuck", f"no worker is up to close {held}, so the flatten waits for one")
        elif self.now - asked > FLATTEN_TAKES:
            yield self.obstacle("flatten_stuck", f"the flatten of {asked:%F %H:%M} UTC has not closed {held}")
        else:
            yield self.obstacle("flattening", f"the desk is closing {held}")

    def desk(self) -> Iterator[Obstacle]:
        risk = self.ledger.risk
        context = rules.DeskContext(risk, self.now, self.health.level, None)
        denials = [rule(context, self.book, self.settings.risk) for rule in DESK_RULES if rule in self.applying]
        # Risk names only the halt of a desk that is also paused, and the pause outlasts a reset.
        denials += [rules.halt_or_pause(replace(risk, halt=None))] if risk.halt else []
        for denial in filter(None, denials):
            yield self._degradation(denial) if denial.code == "degraded" else self._denied(denial)
        if not self.traded:
            yield self.obstacle("no_symbols", "the desk has no symbol to trade at present")

    def blocks(self) -> Iterator[Obstacle]:
        risk, blocked, short = self.ledger.risk, defaultdict(list), defaultdict(list)
        for key, block in risk.blocks.items():
            blocked[block].append(key)
        for block, keys in blocked.items():
            symbols = () if any(map(rules.blocks_every_symbol, keys)) else tuple(keys)
            yield obstacle(self.settings.name, block.code, block.message, block.until, symbols)
        for symbol in self.priced:
            if denial := rules.shortfall(risk, self.ledger.instruments[symbol]):
                short[denial].append(symbol)
        yield from (self._denied(denial, symbols) for denial, symbols in short.items())

    def symbols(self) -> Iterator[Obstacle]:
        exchange = self.settings.exchange.id
        for symbol in dict.fromkeys((*self.settings.symbols, *self.traded)):
            if symbol not in self.ledger.risk.blocks and (why := why_no_entry(symbol, self.ledger, self.settings)):
                yield self.obstacle("not_traded", why, [symbol])
        unpriced = [symbol for symbol in self.traded if symbol not in self.priced]
        for code, denials in self._ask(SYMBOL_RULES, self.names[0]).items():
            if code == "stale_data":
                unpriced += denials
            elif code in ROOM_CODES:
                yield self._no_room(denials)
            else:
                yield from (self._denied(denial, [symbol]) for symbol, denial in denials.items())
        if unpriced:
            yield self.obstacle("stale_data", f"the last cycle got no current price from {exchange}", unpriced)

    def strategies(self) -> Iterator[Obstacle]:
        for name in self.names:
            if name in self.health.down:
                error = plain_error(self.health.breakers[name].error)
                yield self.obstacle("strategy_down", f"{name} is down: {error}", (), name)
            for code, denials in self._ask(MANDATE_RULES, name).items():
                if code == "mandate_symbol":
                    yield self.obstacle(code, f"the mandate of {name} leaves out these symbols", list(denials), name)
                elif code in ROOM_CODES:
                    yield self._no_room(denials, name)
                else:
                    yield self._denied(next(iter(denials.values())), (), name)

    def _ask(self, asked: Sequence[rules.Rule], strategy: str) -> dict[str, dict[str, rules.Denial]]:
        """Returns these rules' denials of the strategy's smallest entries, by code and symbol."""
        found: dict[str, dict[str, rules.Denial]] = defaultdict(dict)
        applying = [rule for rule in asked if rule in self.applying]
        for symbol in self.priced:
            entry = self._smallest_entry(symbol, strategy)
            for rule in applying:
                if denial := rule(entry, self.book, self.settings.risk):
                    found[denial.code][symbol] = denial
        return found

    def _smallest_entry(self, symbol: str, strategy: str) -> rules.ProposedEntry:
        instrument, price = self.ledger.instruments[symbol], self.ledger.marks[symbol]
        least = max(instrument.step, instrument.min_quantity, instrument.min_notional / price)
        order = Order("", symbol, "sell" if self.book.quantity(symbol) < 0 else "buy", round_up(least, instrument.step))
        proposal = Proposal(order, "entry", strategy, "signal", self.now, price)
        return proposed_entry(proposal, _CURRENT_CANDLES, self.book, self.now, self.health.level, None)

    def _has_price(self, symbol: str) -> bool:
        return bool(self.ledger.marks.get(symbol)) and self.ledger.instruments[symbol].quote in self.ledger.prices

    def _denied(self, denial: rules.Denial, symbols: Sequence[str] = (), strategy: str | None = None) -> Obstacle:
        found = self.obstacle(denial.code, denial.message, symbols, strategy)
        if denial.code == "cooldown" and found.until:
            return changed(found, reason=f"{self.settings.risk.max_losses_in_a_row} trades in a row were losses")
        return found

    def _no_room(self, denials: dict[str, rules.Denial], strategy: str | None = None) -> Obstacle:
        free = {symbol for symbol in self.priced if symbol not in self.book.holdings} or {*self.priced}
        first, symbols = next(iter(denials.values())), () if free <= denials.keys() else list(denials)
        reason = first.message if first.code == "max_positions" else f"the smallest entry is too much: {first.message}"
        return self.obstacle(first.code, reason, symbols, strategy)

    def _degradation(self, denial: rules.Denial) -> Obstacle:
        exchange, breakers = self.settings.exchange.id, self.health.breakers
        # While the exchange is down, so are its symbols and whatever reads its candles.
        if at_fault := {name: breakers[name] for name in self.health.down if name in ("venue", "market_data")}:
            return self.obstacle("exchange_down", "; ".join(Health(breakers=at_fault).outages(exchange)))
        outages = self.health.outages(exchange)
        return self.obstacle(denial.code, "; ".join((*outages, denial.message)))
