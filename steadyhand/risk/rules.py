"""The rules of an entry, one function each. All of them judge the position as it would be after the order."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import get_args

from steadyhand.model.instrument import Instrument
from steadyhand.model.intent import EntryTerms, MarketFacts, Proposal
from steadyhand.model.money import HUNDRED, exact, moved, plain, round_down, told_apart
from steadyhand.model.records import record
from steadyhand.model.risk_state import RiskState
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.filters import largest_position, order_obstacle, stop_obstacle
from steadyhand.portfolio.stops import stop_limit
from steadyhand.risk.losses import loss_threshold
from steadyhand.settings.risk import Limits, Mandate, Weekday

_LIQUIDATION_SHARE = Decimal("0.5")
"""A stop is well inside liquidation when it is within this share of the distance to it."""


@record
class Denial:
    code: str
    message: str
    rule: str = field(default="", compare=False)


@dataclass(slots=True)
class DeskContext:
    """What a rule needs that judges the desk, whatever the order."""

    risk: RiskState
    now: datetime
    level: int
    entry_block_reason: str | None
    """The reason why this cycle may open nothing, such as a failed agent."""


@dataclass(slots=True)
class ProposedEntry(DeskContext):
    """An order that adds risk, with what it is judged against. A wider stop is an entry of no quantity."""

    proposal: Proposal
    terms: EntryTerms
    facts: MarketFacts
    symbol: str
    direction: int
    quantity: Decimal
    price: Decimal
    instrument: Instrument
    mandate: Mandate
    risked_from: Decimal
    """The price from which the loss at the stop is measured."""
    held_after: Decimal
    """The size of the position after the order, without its sign."""
    rate: Decimal
    """The price of the symbol's quote currency in the desk's."""


Rule = Callable[[ProposedEntry, Book, Limits], Denial | None]


def desk_running(entry: DeskContext, book: Book, limits: Limits) -> Denial | None:
    return Denial("retired", "the desk is retired") if book.ledger.retired else halt_or_pause(entry.risk)


def halt_or_pause(risk: RiskState) -> Denial | None:
    if risk.halt:
        return Denial("halted", f"the desk was halted by the {risk.halt.by}")
    return Denial("paused", "the desk is paused") if risk.paused else None


def agents_healthy(entry: DeskContext, book: Book, limits: Limits) -> Denial | None:
    if entry.level >= 2:
        return Denial("degraded", f"at degradation level {entry.level} the desk only holds and closes")
    return Denial("agent_failed", entry.entry_block_reason) if entry.entry_block_reason else None


def not_blocked(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    for key, block in entry.risk.blocks.items():
        if key == entry.symbol or blocks_every_symbol(key):
            return Denial(block.code, block.message)
    return shortfall(entry.risk, entry.instrument) if entry.risk.shortfall_since else None


def blocks_every_symbol(key: str) -> bool:
    return "/" not in key


def shortfall(risk: RiskState, instrument: Instrument) -> Denial | None:
    for key in risk.shortfall_since:
        if key in instrument.balance_keys:
            return Denial("shortfall", f"the account shows less {key} than the desk's ledger")
    return None


def symbol_clear(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if other := book.ledger.working(entry.symbol, "entry") or book.ledger.working(entry.symbol, "exit"):
        return Denial("order_in_flight", f"order {other.id} in {entry.symbol} has not ended")
    return None


def fresh_data(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if entry.symbol in book.ledger.unpriced:
        return Denial("stale_data", f"the market gave no current price for {entry.symbol}")
    if entry.facts.bars_behind > 0:
        return Denial("stale_data", f"the candles of {entry.symbol} are {entry.facts.bars_behind} bar(s) behind")
    return None


def own_position(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    held = book.holdings.get(entry.symbol)
    if entry.direction < 0 and not entry.instrument.perpetual:
        return Denial("short_on_spot", "a short needs a perpetual")
    if held and held.quantity * entry.direction < 0:
        return Denial("opposite_position", f"the position in {entry.symbol} has to close first")
    if held and held.strategy != entry.proposal.strategy:
        return Denial("not_owner", f"the position in {entry.symbol} belongs to {held.strategy}")
    position, meant = book.ledger.positions.get(entry.symbol), entry.proposal.position_id
    if meant and not (position and position.entry_id == meant):
        return Denial("no_position", f"the position in {entry.symbol} that it would add to has closed")
    return None


def stop_on_losing_side(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if (entry.price - entry.terms.stop) * entry.direction <= 0:
        stop, price = plain(entry.terms.stop), plain(entry.price)
        return Denial("stop_wrong_side", f"stop {stop} would not protect an entry at {price}")
    return None


def target_on_winning_side(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if (target := entry.terms.target) is not None and (target - entry.price) * entry.direction <= 0:
        return Denial("target_wrong_side", f"target {plain(target)} would close an entry at {plain(entry.price)}")
    return None


def venue_accepts_order(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    instrument = entry.instrument
    if not instrument.tradable(entry.quantity, min(entry.price, entry.proposal.order.price or entry.price)):
        least = (
            f"{plain(instrument.min_quantity)} {instrument.base}, {plain(instrument.min_notional)} {instrument.quote}"
        )
        return Denial("below_minimum", f"{plain(entry.quantity)} is under the venue's minimum ({least})")
    if obstacle := order_obstacle(entry.proposal.order, entry.proposal.price, instrument):
        return Denial("venue_filter", obstacle)
    if (largest := largest_position(instrument, entry.price)) and entry.held_after > largest:
        return Denial("venue_filter", f"the position would be over the venue's largest of {plain(largest)}")
    return None


def venue_accepts_stop(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    instrument = entry.instrument
    limit = stop_limit(entry.terms.stop, entry.direction, instrument)
    # The fee may be taken from the coins.
    held = round_down(moved(entry.held_after, -1, book.settings.costs.fee_pct), instrument.step)
    if limit <= 0 or not (instrument.perpetual or instrument.tradable(held, limit)):
        return Denial("stop_too_small", f"a stop for {plain(held)} at {plain(limit)} is under the venue's minimum")
    if instrument.filters and held:
        # A resting entry fills at its limit, while the band's centre may still be where the market is now.
        obstacle = stop_obstacle(
            entry.direction * held, entry.terms.stop, entry.price, entry.proposal.price, instrument
        )
        return Denial("venue_filter", obstacle) if obstacle else None
    return None


def leverage(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if (entry.terms.leverage or 1) > limits.leverage:
        asked, most = told_apart(entry.terms.leverage or 1, limits.leverage, 6, "g")
        return Denial("leverage", f"leverage {asked} is above the desk's {most}")
    if not entry.instrument.perpetual:
        return None
    distance = abs(entry.risked_from - entry.terms.stop) / entry.risked_from
    if distance > _LIQUIDATION_SHARE / limits.leverage:
        return Denial("stop_near_liquidation", f"a stop {distance:.1%} away is too near liquidation")
    return None


def risk_per_trade(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    loss = entry.held_after * abs(entry.risked_from - entry.terms.stop) * entry.rate
    return _over("risk_per_trade", "the loss at the stop", loss, limits.risk_per_trade_pct, book)


def position_size(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    return _over("position_limit", "the position", _value(entry, entry.held_after), limits.max_position_pct, book)


def max_positions(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if book.has_place_for(entry.symbol):
        return None
    return Denial("max_positions", f"{len(book.holdings)} positions are open, and the most is {limits.max_positions}")


def total_exposure(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    exposure = book.exposure(entry.symbol, entry.direction * _value(entry, entry.quantity))
    return _over("exposure_limit", "all positions", exposure, limits.max_exposure_pct, book)


def enough_cash(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    cost, power = entry.quantity * max(entry.price, entry.proposal.order.price or 0), book.buying_power(entry.symbol)
    if cost > power:
        needed, free = told_apart(float(cost), float(power), 8, "g")
        return Denial("no_cash", f"it needs {needed} {entry.instrument.quote}, and {free} is free")
    return None


def liquidity(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if entry.quantity * 100 > entry.facts.bar_volume * limits.max_bar_volume_pct:
        volume = plain(entry.facts.bar_volume)
        return Denial(
            "illiquid", f"the order is over {limits.max_bar_volume_pct}% of the last bar's volume of {volume}"
        )
    return None


def capped_price(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    cap = entry.proposal.order.price
    if cap is None or (cap - entry.price) * entry.direction * 100 > entry.price * limits.price_cap_pct:
        return Denial("price_cap", f"an entry may pay at most {limits.price_cap_pct}% more than {plain(entry.price)}")
    return None


def correlation(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if len(held := book.correlated(entry.facts.correlated, entry.direction)) >= 2:
        return Denial("correlated", f"{entry.symbol} moves with {' and '.join(held)}, which are held")
    return None


def daily_loss(entry: DeskContext, book: Book, limits: Limits) -> Denial | None:
    marks = entry.risk.book
    if marks.day_lost or book.equity <= loss_threshold(marks.day_start, limits.daily_loss_pct):
        return Denial("daily_loss", f"the book has lost {limits.daily_loss_pct}% today")
    return None


def weekly_loss(entry: DeskContext, book: Book, limits: Limits) -> Denial | None:
    marks = entry.risk.book
    if marks.week_lost or book.equity <= loss_threshold(marks.week_start, limits.weekly_loss_pct):
        return Denial("weekly_loss", f"the book has lost {limits.weekly_loss_pct}% this week")
    return None


def drawdown(entry: DeskContext, book: Book, limits: Limits) -> Denial | None:
    line = min(limits.close_only_drawdown_pct, limits.max_drawdown_pct)
    if book.equity <= loss_threshold(entry.risk.book.peak, line):
        return Denial("drawdown", f"the book is {line}% or more below its peak")
    return None


def confident_enough(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if entry.terms.confidence < (least := entry.mandate.least_confidence or 0) - 1e-9:
        return Denial("low_confidence", "confidence {} is under {}".format(*told_apart(entry.terms.confidence, least)))
    return None


def reward_to_risk(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    target, least = entry.terms.target, entry.mandate.least_reward_to_risk or 0
    if target is None:
        return Denial("no_target", f"a reward to risk of {least:g} needs a target") if least else None
    reward, risk = (target - entry.price) * entry.direction, abs(entry.price - entry.terms.stop)
    if least and reward < exact(least) * risk:
        return Denial("poor_reward", f"target {plain(target)} gains {reward:.8g} for a risk of {risk:.8g}")
    return None


def within_mandate(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    mandate, strategy = entry.mandate, entry.proposal.strategy
    if not mandate.active:
        return Denial("mandate_paused", f"the mandate of {strategy} is paused")
    if not mandate.allows(entry.symbol):
        return Denial("mandate_symbol", f"{entry.symbol} is not in the mandate of {strategy}")
    return None


def mandate_capital(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if (limit := entry.mandate.capital_pct) is None:
        return None
    used = book.used_by(entry.proposal.strategy) + _value(entry, entry.quantity)
    return _over("mandate_capital", f"the positions of {entry.proposal.strategy}", used, limit, book)


def mandate_position(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    if (limit := entry.mandate.max_position_pct) is None:
        return None
    return _over("mandate_position", "the position", _value(entry, entry.held_after), limit, book)


def mandate_losses(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    strategy = entry.proposal.strategy
    marks = entry.risk.mandates.get(strategy)
    if marks and marks.close_only_since:
        return Denial("mandate_drawdown", f"{strategy} has reached the drawdown of its mandate")
    if marks and marks.day_lost:
        return Denial("mandate_daily_loss", f"{strategy} has reached the daily loss of its mandate")
    return None


def cooled_down(entry: DeskContext, book: Book, limits: Limits) -> Denial | None:
    if (until := entry.risk.cooldown_until) and entry.now < until:
        return Denial("cooldown", f"{limits.max_losses_in_a_row} losses in a row: no entries until {until:%F %H:%M}")
    # The last loss may be this cycle's own exit, which the guard has not yet turned into a cooldown.
    if 0 < limits.max_losses_in_a_row <= entry.risk.losses_in_a_row:
        return Denial("cooldown", f"{limits.max_losses_in_a_row} losses in a row: a pause begins")
    return None


def entry_interval(entry: ProposedEntry, book: Book, limits: Limits) -> Denial | None:
    last = entry.risk.last_entry.get(entry.symbol)
    if last and entry.now - last < timedelta(minutes=limits.entry_interval_minutes):
        return Denial("too_soon", f"{entry.symbol} was entered under {limits.entry_interval_minutes} minutes ago")
    return None


def entries_per_day(entry: DeskContext, book: Book, limits: Limits) -> Denial | None:
    if entry.risk.entries_today + book.entries >= limits.max_entries_per_day:
        return Denial("too_many_entries", f"there have been {limits.max_entries_per_day} entries today")
    return None


def trading_hours(entry: DeskContext, book: Book, limits: Limits) -> Denial | None:
    if not in_trading_hours(entry.now, limits):
        return Denial("outside_hours", f"{entry.now:%A %H:%M} UTC is outside the trading hours")
    return None


def in_trading_hours(time: datetime, limits: Limits) -> bool:
    (first, end), hour = limits.trading_hours, time.hour
    inside = first <= hour < end if first <= end else hour >= first or hour < end
    return inside and _WEEKDAYS[time.weekday()] in limits.trading_days


def _value(entry: ProposedEntry, quantity: Decimal) -> Decimal:
    return quantity * entry.price * entry.rate


def _over(code: str, what: str, amount: Decimal, percent: Decimal, book: Book) -> Denial | None:
    if amount * HUNDRED > book.equity * percent:
        found, most = told_apart(amount, book.equity * percent / 100)
        return Denial(code, f"{what} would be {found} {book.ledger.currency}, over {percent}% of equity ({most})")
    return None


_WEEKDAYS = get_args(Weekday)

CORE_RULES: tuple[Rule, ...] = (desk_running, not_blocked, fresh_data, liquidity)
MANUAL_RULES: tuple[Rule, ...] = (
    *CORE_RULES,
    agents_healthy,
    symbol_clear,
    own_position,
    max_positions,
    stop_on_losing_side,
    target_on_winning_side,
    venue_accepts_order,
    venue_accepts_stop,
    leverage,
    risk_per_trade,
    position_size,
    total_exposure,
    enough_cash,
    capped_price,
    correlation,
    daily_loss,
    weekly_loss,
    drawdown,
)
STRATEGY_RULES: tuple[Rule, ...] = (
    *MANUAL_RULES,
    confident_enough,
    reward_to_risk,
    within_mandate,
    mandate_capital,
    mandate_position,
    mandate_losses,
    cooled_down,
    entry_interval,
    entries_per_day,
    trading_hours,
)
WIDER_STOP_RULES: tuple[Rule, ...] = (
    desk_running,
    not_blocked,
    fresh_data,
    agents_healthy,
    stop_on_losing_side,
    venue_accepts_stop,
    leverage,
    risk_per_trade,
    daily_loss,
    weekly_loss,
    drawdown,
    within_mandate,
    mandate_losses,
)
