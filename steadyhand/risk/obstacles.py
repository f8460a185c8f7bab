"""The reasons why a desk opens no position, each with its title, its end and what the owner can do about it."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from steadyhand.model.records import record
from steadyhand.model.text import config_command, desk_command
from steadyhand.model.timeframe import DAY, utc
from steadyhand.portfolio.ledger import Ledger
from steadyhand.risk.rules import in_trading_hours
from steadyhand.settings.desk import Settings

Severity = Literal["severe", "warning", "routine"]
"""A `routine` obstacle is the config at work, such as full `max_positions`, and needs nobody's attention."""
Scope = Literal["desk", "symbol", "strategy"]
_MOST_NAMED = 6
_HOURS_IN_A_WEEK = 168


@record
class Obstacle:
    """One reason why entries are refused at present."""

    code: str
    """Risk's veto code, where risk is what refuses."""
    severity: Severity
    title: str
    reason: str
    advice: str
    until: datetime | None = None
    """When it ends at the latest, if time alone ends it."""
    scope: Scope = "desk"
    symbols: tuple[str, ...] = ()
    """The symbols that it stops, if not all."""
    strategy: str | None = None
    """The strategy that it stops, if not all."""

    def stops(self, symbol: str, strategy: str) -> bool:
        return self.strategy in (None, strategy) and (not self.symbols or symbol in self.symbols)

    @property
    def heading(self) -> str:
        """The title, with the strategy and the symbols that it is limited to."""
        more = [f"{len(self.symbols) - _MOST_NAMED} more"] * (len(self.symbols) > _MOST_NAMED)
        symbols = ", ".join((*self.symbols[:_MOST_NAMED], *more))
        whom = " in ".join(filter(None, (self.strategy, symbols)))
        return f"{self.title} ({whom})" if whom else self.title

    @property
    def explanation(self) -> str:
        """The reason and the end, as sentences."""
        first, rest = self.reason.rstrip(".").partition(" ")[::2]
        sentence = f"{first.capitalize() if first in ('the', 'a', 'no', 'there', 'order') else first} {rest}".strip()
        return f"{sentence}. Until {self.until:%F %H:%M} UTC." if self.until else f"{sentence}."

    def __str__(self) -> str:
        return f"{self.heading}: {self.explanation} {self.advice}"


class Kind(NamedTuple):
    severity: Severity
    title: str
    advice: str


_NO_RESET = "Nothing needs doing, and a reset does not lift it."
_NOT_MANUAL = "This limit does not apply to manual orders."
_ROOM = "It passes when a position closes or shrinks."
KINDS = {
    "unknown": Kind("severe", "State unknown", "Ask again with {status}."),
    "finished": Kind("routine", "Finished", "A replay that has ended never trades again."),
    "retired": Kind("routine", "Retired", "It never trades again, and claims no money. Its records stay."),
    "no_worker": Kind(
        "severe", "No worker is guarding this desk", "Start {run}. If it runs, `steadyhand doctor` says what fails."
    ),
    "flatten_stuck": Kind(
        "severe", "Flatten is stuck", "{status} shows the orders. If it stays, close the positions at the exchange."
    ),
    "flattening": Kind("warning", "Flatten is under way", "The desk stays halted afterwards."),
    "halted": Kind("severe", "Halted", "The stops stay. {reset} lifts the halt."),
    "paused": Kind("warning", "Paused", "It opens nothing new until {resume}. The guard, stops and exits go on."),
    "exchange_down": Kind(
        "severe", "Exchange outage", "Entries resume when it answers again. If that takes long, ask {doctor}."
    ),
    "degraded": Kind("severe", "Degraded", "Entries resume when the agents work again. Ask {doctor}."),
    "daily_loss": Kind("warning", "Daily loss limit", _NO_RESET),
    "weekly_loss": Kind("warning", "Weekly loss limit", _NO_RESET),
    "drawdown": Kind(
        "warning", "Close only", "It ends when equity recovers, or with {reset}, which measures drawdown afresh."
    ),
    "cooldown": Kind("warning", "Cooldown", "{reset} ends it sooner, and measures drawdown afresh."),
    "too_many_entries": Kind("warning", "The day's entries are used", _NOT_MANUAL),
    "outside_hours": Kind("routine", "Outside the trading hours", _NOT_MANUAL),
    "max_positions": Kind("routine", "No place for another position", "It passes when a position closes."),
    "exposure_limit": Kind("routine", "Exposure is at its limit", _ROOM),
    "no_cash": Kind("routine", "No free cash", "It passes when the trading book has more of that currency free."),
    "no_symbols": Kind("warning", "No symbols", "It passes when a cycle has found a symbol to trade."),
    "preflight": Kind("severe", "Preflight failed", "Remove the cause, and restart {run}."),
    "out_of_step": Kind("severe", "Clock out of step", "Set this machine's clock. The guard then lifts the block."),
    "stops_failing": Kind("severe", "Stops are failing", "It ends once a stop is placed, or with {reset}."),
    "shortfall": Kind(
        "severe",
        "The account holds too little",
        "Read the account's history at the exchange. It ends if the amount shows again; {reset} accepts a write-down.",
    ),
    "order_unknown": Kind("warning", "An order's outcome is unknown", "It ends sooner if the order is found."),
    "delisted": Kind("warning", "Delisted", "It ends if the exchange lists the symbol again."),
    "not_traded": Kind("warning", "Not traded", "Stops and exits go on while the market is open."),
    "stale_data": Kind("warning", "No price", "Each cycle asks for the price again."),
    "order_in_flight": Kind("routine", "An order is working", "It passes when the order ends."),
    "too_soon": Kind("routine", "Entered a moment ago", _NOT_MANUAL),
    "strategy_down": Kind("warning", "Strategy is down", "It is tried again by itself. The worker's log has more."),
    "mandate_paused": Kind("routine", "Mandate paused", "Set `active = true` in its mandate, and run {reconfigure}."),
    "mandate_symbol": Kind("routine", "Outside the mandate", "The mandate's `symbols` says which it may enter."),
    "mandate_capital": Kind("routine", "Mandate's capital is used", _ROOM),
    "mandate_daily_loss": Kind("warning", "Mandate's daily loss limit", _NO_RESET),
    "mandate_drawdown": Kind("warning", "Mandate's drawdown limit", "{reset} lifts it, and measures drawdown afresh."),
}
"""Every code that an obstacle can have, in the order in which they are shown."""
_OTHER_BLOCK = Kind("warning", "Entries are blocked", "{reset} lifts it.")
"""This describes a block that another version has stored."""


def obstacle(
    desk: str,
    code: str,
    reason: str,
    until: datetime | None = None,
    symbols: tuple[str, ...] = (),
    strategy: str | None = None,
) -> Obstacle:
    kind = KINDS.get(code, _OTHER_BLOCK)
    commands = {word: desk_command(desk, word) for word in ("reset", "resume", "status")}
    commands |= {word: config_command(desk, word) for word in ("run", "doctor", "reconfigure")}
    scope: Scope = "strategy" if strategy else "symbol" if symbols else "desk"
    advice = kind.advice.format_map(commands)
    return Obstacle(code, kind.severity, kind.title, reason, advice, until, scope, symbols, strategy)


def end_of(
    code: str, ledger: Ledger, settings: Settings, now: datetime, symbol: str = "", strategy: str = ""
) -> datetime | None:
    """Returns when time alone ends the veto with this code, if it ever does."""
    risk, limits = ledger.risk, settings.risk
    match code:
        case "daily_loss" | "mandate_daily_loss" | "too_many_entries":
            return utc((risk.day + 1) * DAY)
        case "weekly_loss":
            return utc((risk.day + 7 - utc(risk.day * DAY).weekday()) * DAY)
        case "halted" | "drawdown" if risk.halt:
            return _auto_reset(risk.halt.since, settings) if risk.halt.by == "drawdown" else None
        case "drawdown":
            return _auto_reset(risk.book.close_only_since or now, settings)
        case "mandate_drawdown":
            return _auto_reset(risk.mandates[strategy].close_only_since or now, settings)
        case "cooldown" if risk.cooldown_until and now < risk.cooldown_until:
            return risk.cooldown_until
        case "too_soon":
            return risk.last_entry[symbol] + timedelta(minutes=limits.entry_interval_minutes)
        case "outside_hours":
            hour = now.replace(minute=0, second=0, microsecond=0)
            later = (hour + timedelta(hours=count) for count in range(1, _HOURS_IN_A_WEEK + 1))
            return next((time for time in later if in_trading_hours(time, limits)), None)
    return None


def _auto_reset(since: datetime, settings: Settings) -> datetime | None:
    return since + timedelta(days=days) if (days := settings.risk.auto_reset_days) else None
