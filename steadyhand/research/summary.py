"""The figures of a backtest or a replay. Amounts are in the desk's currency; a ratio that is not defined is None."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np

from steadyhand.council.costs import pnl_after_model_costs
from steadyhand.council.llm.calls import Spending
from steadyhand.cycle.outcomes import order_outcome
from steadyhand.model.intent import OrderRole, Proposal
from steadyhand.model.journal import Booking
from steadyhand.model.money import ZERO
from steadyhand.model.orders import Side
from steadyhand.model.outcome import skip_codes
from steadyhand.model.position import Trade
from steadyhand.model.timeframe import Timeframe, epoch
from steadyhand.research.caveats import assumptions, warnings
from steadyhand.research.curve import YEAR, Curve, Performance, buy_and_hold, equity_curve, growth_of_holding, ratio
from steadyhand.research.run import Run


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Share:
    """One symbol's or one strategy's part. `pnl` is of its closed trades and its open positions."""

    name: str
    trades: int
    win_rate_pct: float | None
    profit_factor: float | None
    pnl: Decimal
    fees: Decimal
    hold_return_pct: float | None = None
    """A symbol's own price change."""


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
    pnl_after_models: Decimal | None
    """Less what the language models' replies cost, cached ones too. None if the desk has no price for dollars."""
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
    benchmark: Performance
    by_symbol: list[Share]
    by_strategy: list[Share]
    by_year: list[Year]
    open_positions: list[OpenPosition]
    warnings: list[str]
    assumptions: list[str]
    fills: list[FillRow]


def summarize(run: Run) -> Summary:
    settings, ledger, journal = run.settings, run.ledger, run.journal
    curve = equity_curve(run)
    benchmark = buy_and_hold(run.market, settings.currency, curve)
    trades, positions = journal.trades, _open_positions(run)
    wins, losses = _wins_and_losses(trades)
    pnl = ledger.equity() + ledger.withdrawn - ledger.capital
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
        pnl_after_models=pnl_after_model_costs(pnl, run.spending, ledger),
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
        skipped=_ranked(run.skips + Counter(skip_codes(map(order_outcome, ordered)))),
        cuts=_ranked(Counter(intent.proposal.cut.limit for intent in ordered if intent.proposal.cut)),
        exits=dict(Counter(trade.exit_reason for trade in trades).most_common()),
        halts=events["halt"],
        resets=events["reset"],
        benchmark=benchmark.performance(),
        by_symbol=_by_symbol(run, positions, curve),
        by_strategy=_by_strategy(run, positions),
        by_year=_by_year(curve, benchmark, trades),
        open_positions=positions,
        warnings=warnings(run),
        assumptions=assumptions(run),
        fills=[_fill_row(booking) for booking in journal.bookings],
    )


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


def _fill_row(booking: Booking) -> FillRow:
    fill = booking.fill
    return FillRow(
        fill.time, fill.symbol, fill.side, fill.quantity, fill.price, fill.fee, fill.fee_asset,
        booking.role, booking.strategy,
    )  # fmt: skip


def _open_positions(run: Run) -> list[OpenPosition]:
    ledger = run.ledger
    return [
        OpenPosition(
            symbol,
            p.strategy,
            p.opened,
            p.quantity,
            p.entry_price,
            ledger.marks[symbol],
            p.stop,
            ledger.position_pnl(p),
        )
        for symbol, p in sorted(ledger.positions.items())
    ]


def _time_in_market_pct(run: Run, curve: Curve) -> float:
    # A point tells whether anything was held through the bar before it, which misses the bar in which a stop filled.
    ends = [epoch(point.time) for point in run.journal.equity if point.invested]
    ends += [epoch(trade.closed) + 1 for trade in run.journal.trades if trade.exit_reason in ("stop", "liquidation")]
    invested = np.zeros(len(curve.time) + 1, bool)
    invested[curve.time.searchsorted(ends)] = True
    return float(100 * np.diff(curve.time)[invested[1:-1]].sum() / (curve.time[-1] - curve.time[0]))


def _share(
    name: str, trades: list[Trade], running: Iterable[Decimal], bookings: Iterable[Booking], hold: float | None = None
) -> Share:
    wins, losses = _wins_and_losses(trades)
    pnl = _total(trade.pnl for trade in trades) + _total(running)
    win_rate, factor = ratio(100 * len(wins), len(trades)), ratio(sum(wins), sum(losses))
    return Share(name, len(trades), win_rate, factor, pnl, _fees(bookings), hold)


def _by_symbol(run: Run, positions: list[OpenPosition], curve: Curve) -> list[Share]:
    return [
        _share(
            symbol,
            [trade for trade in run.journal.trades if trade.symbol == symbol],
            (position.pnl for position in positions if position.symbol == symbol),
            (booking for booking in run.journal.bookings if booking.fill.symbol == symbol),
            100 * float(growth_of_holding(candles, curve.time[[0, -1]])[-1] - 1),
        )
        for symbol, candles in run.market.series.items()
    ]


def _by_strategy(run: Run, positions: list[OpenPosition]) -> list[Share]:
    bookings = [booking for booking in run.journal.bookings if booking.role != "rebalance"]
    return [
        _share(
            name,
            [trade for trade in run.journal.trades if trade.strategy == name],
            (position.pnl for position in positions if position.strategy == name),
            (booking for booking in bookings if booking.strategy == name),
        )
        for name in dict.fromkeys([*run.settings.mandates, *(booking.strategy for booking in bookings)])
    ]


def _by_year(curve: Curve, benchmark: Curve, trades: Sequence[Trade]) -> list[Year]:
    closed = Counter(trade.closed.year for trade in trades)
    names, own = curve.returns("Y")
    years = []
    for year, gain, hold in zip(map(int, names), own.tolist(), benchmark.returns("Y")[1].tolist(), strict=True):
        span = [epoch(datetime(number, 1, 1, tzinfo=UTC)) for number in (year, year + 1)]
        fall, hold_fall = (float(each.between(*span).drawdown_pct().max(initial=0)) for each in (curve, benchmark))
        years.append(Year(year, closed[year], 100 * gain, fall, 100 * hold, hold_fall))
    return years
