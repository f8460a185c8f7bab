"""The figures of a backtest or a replay. Amounts are in the desk's currency; a ratio that is not defined is None."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from decimal import Decimal
from operator import attrgetter
from typing import TypeVar

import numpy as np

from steadyhand.council.spending import Spending, pnl_after_model_costs
from steadyhand.cycle.outcomes import order_outcome
from steadyhand.model.intent import Intent, OrderRole, Proposal
from steadyhand.model.journal import Booking
from steadyhand.model.money import ZERO
from steadyhand.model.orders import Side
from steadyhand.model.outcome import skip_codes
from steadyhand.model.position import ProfitParts, Trade, average_entry
from steadyhand.model.records import record
from steadyhand.model.timeframe import Timeframe, epoch
from steadyhand.model.universe_state import Membership
from steadyhand.portfolio.statement import profit_parts
from steadyhand.research.caveats import assumptions, warnings
from steadyhand.research.curve import (
    YEAR,
    Curve,
    Drawdown,
    Performance,
    buy_and_hold,
    equity_curve,
    equity_points,
    growth_of_holding,
    ratio,
)
from steadyhand.research.instructions import InstructionsComparison
from steadyhand.research.run import Run

T = TypeVar("T")


@record
class FillRow:
    time: datetime
    symbol: str
    side: Side
    quantity: Decimal
    price: Decimal
    fee: Decimal
    fee_asset: str
    role: OrderRole
    strategy: str
    tag: str
    """The tag of the signal behind its order."""


@record
class FundingRow:
    time: datetime
    symbol: str
    amount: Decimal


@record
class TradeRow:
    symbol: str
    strategy: str
    direction: int
    """1 for a long, -1 for a short."""
    opened: datetime
    closed: datetime
    quantity: Decimal
    entry_price: Decimal
    exit_price: Decimal
    first_stop: Decimal
    pnl: Decimal
    fees: Decimal
    return_pct: float
    exit_reason: str
    entry_tag: str
    exit_tag: str
    gross_pnl: Decimal
    funding: Decimal
    rate: Decimal


@record
class EquityRow:
    time: datetime
    equity: Decimal


@dataclass(frozen=True, slots=True)
class OpenPosition:
    symbol: str
    strategy: str
    opened: datetime
    quantity: Decimal
    entry_price: Decimal
    price: Decimal
    stop: Decimal
    pnl: Decimal
    pnl_parts: ProfitParts


@dataclass(frozen=True, slots=True)
class Share:
    """A part of the result. A symbol's or a strategy's `pnl` has its open positions too; a tag's has closed trades."""

    name: str
    trades: int
    win_rate_pct: float | None
    profit_factor: float | None
    pnl: Decimal
    fees: Decimal
    hold_return_pct: float | None = None
    """A symbol's own price change over the whole span, less its jumps."""
    funding: Decimal = ZERO


@dataclass(frozen=True, slots=True)
class Year:
    year: int
    trades: int
    return_pct: float
    max_drawdown_pct: float
    benchmark_return_pct: float
    benchmark_max_drawdown_pct: float


@dataclass(frozen=True, slots=True)
class Summary(Performance):
    desk: str
    synthetic: bool
    start: datetime
    end: datetime
    timeframe: Timeframe
    currency: str
    cycles: int
    failed_cycles: int
    agents: list[str]
    errors: dict[str, str]
    """The first error of each agent that had one."""
    capital: Decimal
    equity: Decimal
    pnl: Decimal
    models: Spending
    blind: bool
    """Whether the coins' names, the dates and the price levels were kept from the models."""
    pnl_after_models: Decimal | None
    """Less what the language models' replies cost, cached ones too. None if the desk has no price for dollars."""
    instructions: InstructionsComparison | None
    """A against B, on a desk that has `council.shadow_instructions`."""
    holdings_pnl: Decimal
    """The part of `pnl` that is no trade's: core holdings, capital given in coins, and dust."""
    fees: Decimal
    funding: Decimal
    """Received, or negative when paid."""
    trades: int
    """Round trips: positions that went from flat to flat."""
    win_rate_pct: float | None
    profit_factor: float | None
    win_to_loss: float | None
    """The average win over the average loss."""
    time_in_market_pct: float
    turnover: float
    """The value bought and sold in a year, over the mean equity."""
    vetoes: dict[str, int]
    skipped: dict[str, int]
    """The signals and rebalances that ended in neither a fill nor a veto, by reason."""
    cuts: dict[str, int]
    """The orders that were made smaller, by the limit that did it."""
    exits: dict[str, int]
    halts: int
    resets: int
    worst_drawdown: Drawdown | None
    benchmark: Performance
    by_symbol: list[Share]
    by_strategy: list[Share]
    by_entry_tag: list[Share]
    """Trades without an entry tag have the name ""."""
    by_exit_tag: list[Share]
    """A trade without an exit tag counts under its exit's reason."""
    by_year: list[Year]
    open_positions: list[OpenPosition]
    warnings: list[str]
    assumptions: list[str]
    universe: list[Membership]
    """The members of a `[universe]` at the start, and after each change."""
    fills: list[FillRow]
    payments: list[FundingRow]
    trade_list: list[TradeRow]
    equity_curve: list[EquityRow]
    """A point at each cycle, before that cycle's orders, and one at the end."""


_row_fields = attrgetter(*(field.name for field in fields(TradeRow)))
LONG_LISTS = ("universe", "fills", "payments", "trade_list", "equity_curve")


def summarize(run: Run, *, brief: bool = False, with_curve: bool = True) -> Summary:
    """Returns a run's figures. A brief summary leaves the `LONG_LISTS` empty. Only JSON and frames need the curve."""
    settings, ledger, journal = run.settings, run.ledger, run.journal
    curve = equity_curve(run)
    benchmark = buy_and_hold(run.market, settings.currency, curve)
    trades, positions = journal.trades, _open_positions(run)
    wins, losses = _wins_and_losses(trades)
    pnl = ledger.profit()
    traded = float(_total(booking.fill.value * booking.rate for booking in journal.bookings))
    events = Counter(event.kind for event in journal.events)
    ordered = [intent for intent in journal.intents.values() if _is_from_a_cycle(intent.proposal)]
    return Summary(
        **asdict(curve.performance()),
        desk=settings.name,
        synthetic=run.synthetic,
        start=run.start,
        end=run.end,
        timeframe=settings.timeframe,
        currency=settings.currency,
        cycles=run.cycles,
        failed_cycles=run.failed_cycles,
        agents=run.agents,
        errors=run.errors,
        capital=ledger.capital,
        equity=ledger.equity(),
        pnl=pnl,
        models=run.spending,
        blind=settings.council.blind,
        pnl_after_models=pnl_after_model_costs(pnl, run.spending, ledger),
        instructions=InstructionsComparison.of(run.comparison) if run.comparison else None,
        holdings_pnl=pnl - _total(trade.pnl for trade in trades) - _total(position.pnl for position in positions),
        fees=_fees(journal.bookings),
        funding=_total(payment.amount for payment in journal.payments),
        trades=len(trades),
        win_rate_pct=ratio(100 * len(wins), len(trades)),
        profit_factor=ratio(sum(wins), sum(losses)),
        win_to_loss=ratio(sum(wins) * len(losses), sum(losses) * len(wins)),
        time_in_market_pct=_time_in_market_pct(run, curve),
        turnover=ratio(traded * YEAR, float(curve.value.mean()) * (run.end - run.start).total_seconds()) or 0.0,
        vetoes=_ranked(run.vetoes + Counter(code for intent in ordered for code in intent.vetoes)),
        skipped=_ranked(run.skips + Counter(skip_codes(order_outcome(each) for each in ordered if not each.filled))),
        cuts=_ranked(Counter(intent.proposal.cut.limit for intent in ordered if intent.proposal.cut)),
        exits=dict(Counter(trade.exit_reason for trade in trades).most_common()),
        halts=events["halt"],
        resets=events["reset"],
        worst_drawdown=curve.worst_drawdown(),
        benchmark=benchmark.performance(),
        by_symbol=_by_symbol(run, positions, curve),
        by_strategy=_by_strategy(run, positions),
        by_entry_tag=_by_tag(trades, lambda trade: trade.entry_tag),
        by_exit_tag=_by_tag(trades, lambda trade: trade.exit_tag or trade.exit_reason),
        by_year=_by_year(curve, benchmark, trades),
        open_positions=positions,
        warnings=warnings(run),
        assumptions=assumptions(run),
        universe=[] if brief else run.memberships,
        fills=[] if brief else [_fill_row(booking, journal.intents) for booking in journal.bookings],
        payments=[] if brief else [FundingRow(each.time, each.symbol, each.amount) for each in journal.payments],
        trade_list=[] if brief else [_trade_row(trade) for trade in trades],
        equity_curve=[EquityRow(*point) for point in equity_points(run)] if with_curve and not brief else [],
    )


def without_long_lists(summary: Summary) -> dict[str, object]:
    return {key: value for key, value in asdict(summary).items() if key not in LONG_LISTS}


def _is_from_a_cycle(proposal: Proposal) -> bool:
    return proposal.role == "rebalance" or (proposal.reason == "signal" and not proposal.fallbacks)


def _ranked(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _total(amounts: Iterable[Decimal]) -> Decimal:
    return sum(amounts, ZERO)


def _fees(bookings: Iterable[Booking]) -> Decimal:
    return _total(booking.fill.fee_value * booking.rate for booking in bookings)


def _wins_and_losses(trades: Sequence[Trade]) -> tuple[list[float], list[float]]:
    profits = [float(trade.pnl) for trade in trades]
    return [profit for profit in profits if profit > 0], [-profit for profit in profits if profit < 0]


def _fill_row(booking: Booking, intents: Mapping[str, Intent]) -> FillRow:
    fill, intent = booking.fill, intents.get(booking.fill.client_id)
    return FillRow(
        fill.time, fill.symbol, fill.side, fill.quantity, fill.price, fill.fee, fill.fee_asset,
        booking.role, booking.strategy, intent.proposal.tag if intent else "",
    )  # fmt: skip


def _trade_row(trade: Trade) -> TradeRow:
    return TradeRow(*_row_fields(trade))


def _open_positions(run: Run) -> list[OpenPosition]:
    ledger = run.ledger
    return [
        OpenPosition(
            symbol,
            p.strategy,
            p.opened,
            p.quantity,
            average_entry(p),
            ledger.marks[symbol],
            p.stop,
            ledger.position_pnl(p),
            profit_parts(ledger, p),
        )
        for symbol, p in sorted(ledger.positions.items())
    ]


def _time_in_market_pct(run: Run, curve: Curve) -> float:
    # A point tells whether anything was held through the bar before it, which misses the bar in which a stop filled.
    points = run.journal.equity
    stops = [epoch(trade.closed) + 1 for trade in run.journal.trades if trade.exit_reason in ("stop", "liquidation")]
    invested = np.zeros(len(curve.time) + 1, bool)
    invested[curve.time.searchsorted(np.array(points.seconds).astype(np.int64)[np.array(points.invested, bool)])] = True
    invested[curve.time.searchsorted(stops)] = True
    return float(100 * np.diff(curve.time)[invested[1:-1]].sum() / (curve.time[-1] - curve.time[0]))


def _share(
    name: str, trades: list[Trade], held: Sequence[OpenPosition], fees: Decimal, hold: float | None = None
) -> Share:
    wins, losses = _wins_and_losses(trades)
    pnl = _total(trade.pnl for trade in trades) + _total(position.pnl for position in held)
    funding = _total(trade.funding for trade in trades) + _total(position.pnl_parts.funding for position in held)
    win_rate, factor = ratio(100 * len(wins), len(trades)), ratio(sum(wins), sum(losses))
    return Share(name, len(trades), win_rate, factor, pnl, fees, hold, funding)


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> defaultdict[str, list[T]]:
    groups: defaultdict[str, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _by_symbol(run: Run, positions: list[OpenPosition], curve: Curve) -> list[Share]:
    trades = _grouped(run.journal.trades, lambda trade: trade.symbol)
    bookings = _grouped(run.journal.bookings, lambda booking: booking.fill.symbol)
    held = _grouped(positions, lambda position: position.symbol)
    return [
        _share(
            symbol,
            trades[symbol],
            held[symbol],
            _fees(bookings[symbol]),
            100 * float(growth_of_holding(run.market, symbol, curve.time[[0, -1]])[-1] - 1),
        )
        for symbol in dict.fromkeys([*run.symbols, *bookings])
    ]


def _by_strategy(run: Run, positions: list[OpenPosition]) -> list[Share]:
    trades = _grouped(run.journal.trades, lambda trade: trade.strategy)
    bookings = _grouped((b for b in run.journal.bookings if b.role != "rebalance"), lambda booking: booking.strategy)
    return [
        _share(name, trades[name], [p for p in positions if p.strategy == name], _fees(bookings[name]))
        for name in dict.fromkeys([*run.settings.mandates, *bookings])
    ]


def _by_tag(trades: Sequence[Trade], tag_of: Callable[[Trade], str]) -> list[Share]:
    """Returns a share for each tag, the most frequent first."""
    shares = [_share(tag, own, (), _total(t.fees for t in own)) for tag, own in _grouped(trades, tag_of).items()]
    return sorted(shares, key=lambda share: (-share.trades, share.name))


def _by_year(curve: Curve, benchmark: Curve, trades: Sequence[Trade]) -> list[Year]:
    closed = Counter(trade.closed.year for trade in trades)
    names, own = curve.returns("Y")
    years = []
    for year, gain, hold in zip(map(int, names), own.tolist(), benchmark.returns("Y")[1].tolist(), strict=True):
        span = [epoch(datetime(number, 1, 1, tzinfo=UTC)) for number in (year, year + 1)]
        fall, hold_fall = (float(each.between(*span).drawdown_pct().max(initial=0)) for each in (curve, benchmark))
        years.append(Year(year, closed[year], 100 * gain, fall, 100 * hold, hold_fall))
    return years
