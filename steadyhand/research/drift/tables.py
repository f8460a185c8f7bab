"""A desk's drift as sentences and tables, which the terminal, the overview and the alert share."""

from collections.abc import Iterator

from steadyhand.model.money import money_for, plain
from steadyhand.research.drift.result import CAUSES, CostRate, Drift, SignalCause
from steadyhand.research.tables import Table, gain, number, price

_ROWS = 10
_SIGNAL_CAUSES: dict[SignalCause, str] = {
    "position": "only one side held the symbol",
    "candle": "a candle changed after the decision",
    "agent_failed": "an agent failed on the desk",
    "signal": "no cause is known",
}


def headline(drift: Drift) -> str:
    money, span = money_for(drift.equity), f"{drift.start:%F %H:%M} to {drift.end:%F %H:%M} UTC"
    cause, amount = drift.largest_part
    if not amount:
        return f"From {span} the desk and its backtest both made {money(drift.desk_profit, True)} {drift.currency}."
    share = gain(drift.gap_pct) if abs(drift.gap_pct) >= 0.01 else "under 0.01%"
    return (
        f"From {span} the desk made {money(drift.desk_profit, True)} {drift.currency} and its backtest "
        f"{money(drift.backtest_profit, True)}: a gap of {money(drift.gap, True)}, or {share} of equity. "
        f"The largest part, {money(amount, True)}, comes from {CAUSES[cause]}."
    )


def tables(drift: Drift) -> Iterator[Table]:
    if any(drift.parts.values()):
        yield parts_table(drift)
    money, orders, signals = money_for(drift.equity), drift.orders, drift.signals
    costs = [_cost_row("Fee", drift.fee), _cost_row("Slippage", drift.slippage)]
    if drift.desk_funding or drift.backtest_funding:
        costs.append(["Funding", money(drift.backtest_funding, True), money(drift.desk_funding, True), ""])
    yield Table(["Costs", "Backtest", "Desk", "Fills"], costs)
    yield Table(
        ["Counts", "Both alike", "Different"],
        [
            ["Signals", f"{signals.compared - signals.differing:,}", f"{signals.differing:,}"],
            ["Orders", f"{orders.matched:,}", f"{orders.missed:,} missed, {orders.extra:,} extra"],
        ],
    )
    if orders.latest:
        yield Table(
            ["Latest orders that differ", "Desk's", "Order", "Price", "Cause"],
            [
                [
                    f"{each.time:%F %H:%M}", each.kind, f"{each.side} {plain(each.quantity)} {each.symbol}",
                    price(each.price), CAUSES[each.cause] + f" ({each.detail})" * bool(each.detail),
                ]
                for each in orders.latest[-_ROWS:]
            ],
        )  # fmt: skip
    if signals.latest:
        yield Table(
            ["Latest signals that differ", "Strategy", "Symbol", "Desk", "Backtest", "Cause"],
            [
                [f"{s.time:%F %H:%M}", s.strategy, s.symbol, s.desk, s.backtest, _SIGNAL_CAUSES[s.cause]]
                for s in signals.latest[-_ROWS:]
            ],
        )


def parts_table(drift: Drift) -> Table:
    """Lists the parts, largest first. The remainder also takes up their rounding, so that the column adds up."""
    money = money_for(drift.equity)
    decimals = len(money(drift.equity).partition(".")[2])
    shown = {cause: round(amount, decimals) for cause, amount in drift.parts.items() if cause != "remainder"}
    rows = [
        [CAUSES[cause].capitalize(), money(amount, True)]
        for cause, amount in sorted(shown.items(), key=lambda part: -abs(part[1]))
        if amount
    ]
    rows.append(["Remainder and rounding", money(round(drift.gap, decimals) - sum(shown.values()), True)])
    return Table(["Where the gap comes from", drift.currency], [*rows, ["Gap", money(drift.gap, True)]])


def _cost_row(name: str, rate: CostRate) -> list[str]:
    return [name, number(rate.assumed_pct, ".4f", "%"), number(rate.measured_pct, "z.4f", "%"), f"{rate.fills:,}"]
