"""A summary of a ledger, for `status`, the dashboard and the daily alert."""

from dataclasses import KW_ONLY, astuple, dataclass, field
from datetime import datetime
from decimal import Decimal

from steadyhand.model.money import plain
from steadyhand.model.position import Position, ProfitParts, average_entry
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.statement import profit_parts
from steadyhand.portfolio.surplus import surpluses_to_show


@dataclass(frozen=True, slots=True)
class PositionView:
    symbol: str
    strategy: str
    quantity: Decimal
    entry_price: Decimal
    """The average of all its entry fills, before fees."""
    price: Decimal
    stop: Decimal | None
    """The trigger of the stop that rests at the venue, or None while there is none."""
    target: Decimal | None
    value: Decimal
    pnl: Decimal
    opened: datetime
    pnl_parts: ProfitParts | None = None
    """None only in what version 0.1.0 wrote."""


@dataclass(frozen=True, slots=True)
class OrderView:
    client_id: str
    description: str
    state: str
    filled: Decimal


@dataclass(frozen=True, slots=True)
class Snapshot:
    taken: datetime
    currency: str
    equity: Decimal
    pnl: Decimal
    drawdown_pct: float
    """How far the trading book is below its peak since the last reset."""
    paused: bool
    halted_by: str | None
    restrictions: list[str]
    """The reasons, other than a pause or a halt, why entries are blocked at present."""
    positions: list[PositionView]
    orders: list[OrderView]
    """The working orders, apart from stops."""
    cash: dict[str, Decimal]
    core: dict[str, Decimal]
    dust: dict[str, Decimal]
    holdings: dict[str, Decimal]
    """The desk's part of the venue's balances."""
    _: KW_ONLY
    put_in: Decimal | None = None
    """The opening capital and the additions, less the removals. `pnl` is the equity less this."""
    return_pct: float | None = None
    """The return by units, which no transfer moves. Both are None in a snapshot from version 0.1.0."""
    surplus: dict[str, Decimal] = field(default_factory=dict)
    """What a live account holds that no desk claims, where that is worth pointing out."""
    retired: datetime | None = None


def snapshot(ledger: Ledger, taken: datetime) -> Snapshot:
    risk, equity = ledger.risk, ledger.equity()
    peak = risk.book.peak
    return Snapshot(
        taken,
        ledger.currency,
        _normalized(equity),
        _normalized(ledger.profit()),
        max(0.0, float(100 - ledger.book_equity() / peak * 100)) if peak > 0 else 0.0,
        risk.paused,
        risk.halt.by if risk.halt else None,
        _restrictions(ledger),
        [_position(ledger, position) for position in ledger.positions.values()],
        [
            OrderView(intent.id, str(intent.proposal), intent.state, intent.filled)
            for intent in ledger.intents.values()
            if intent.working and intent.proposal.role != "stop"
        ],
        *(_nonzero(amounts) for amounts in (ledger.cash, ledger.core, ledger.dust, ledger.holdings())),
        put_in=_normalized(ledger.put_in()),
        return_pct=ledger.return_pct(),
        surplus=surpluses_to_show(ledger),
        retired=ledger.retired,
    )


def _position(ledger: Ledger, position: Position) -> PositionView:
    stop = ledger.working(position.symbol, "stop")
    return PositionView(
        position.symbol,
        position.strategy,
        _normalized(position.quantity),
        _normalized(average_entry(position)),
        _normalized(ledger.marks[position.symbol]),
        _normalized(stop.order.trigger) if stop and stop.state == "open" and stop.order.trigger else None,
        position.target,
        _normalized(ledger.position_value(position)),
        _normalized(ledger.position_pnl(position)),
        position.opened,
        ProfitParts(*map(_normalized, astuple(profit_parts(ledger, position)))),
    )


def _restrictions(ledger: Ledger) -> list[str]:
    risk, marks = ledger.risk, ledger.risk.book
    states = {
        "closing every position": risk.flattening,
        "the daily loss limit is reached": marks.day_lost,
        "the weekly loss limit is reached": marks.week_lost,
        "close only, for the drawdown": marks.close_only_since,
    }
    for strategy, own in risk.mandates.items():
        states[f"{strategy} has reached a loss limit of its mandate"] = own.day_lost or own.close_only_since
    return [text for text, holds in states.items() if holds] + [block.message for block in risk.blocks.values()]


def _nonzero(amounts: dict[str, Decimal]) -> dict[str, Decimal]:
    return {asset: _normalized(amount) for asset, amount in amounts.items() if amount}


def _normalized(amount: Decimal) -> Decimal:
    return Decimal(plain(amount))
