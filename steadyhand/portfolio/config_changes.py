"""Which changes to its config a desk with a ledger can take."""

from steadyhand.config import differences
from steadyhand.model.instrument import assets
from steadyhand.model.money import plain
from steadyhand.model.position import MANUAL
from steadyhand.portfolio.capital import capital_assets
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings

_FIXED = {
    "name": "it names the ledger",
    "mode": "a paper ledger never becomes a live one, nor the other way round",
    "exchange.id": "the ledger's holdings are at that exchange",
    "exchange.demo": "the ledger's holdings are in that account",
    "currency": "profit and the loss limits are measured in it",
    "rebalancing.capital_pct": "the capital was divided when the ledger opened",
    "timeframe": "cycles and what the agents remember are counted in its bars",
    "task_queue": "running workflows wait on it",
}


def config_change_problems(old: Settings, new: Settings, ledger: Ledger) -> list[str]:
    """Returns the reasons why the desk cannot take the new config. `new` has a mandate for each strategy."""
    changed = differences(old, new)
    problems = [
        f"{fixed} cannot change, because {reason}; for that, start a desk with another name"
        for fixed, reason in _FIXED.items()
        if any(key == fixed or key.startswith(f"{fixed}.") for key in changed)
    ]
    if any(key.partition(".")[0] == "capital" for key in changed):
        opening = ", ".join(f"{asset} = {plain(amount)}" for asset, amount in old.capital.items())
        problems.append(
            f"capital cannot change, because it is what the desk opened with; put it back to {{ {opening} }}, and use "
            f"`steadyhand capital add AMOUNT --desk {old.name}` or `capital remove`, which need no change of the config"
        )
    if old.perpetual != new.perpetual:
        problems.append("a desk cannot change between spot and perpetuals; start one with another name")
    busy = {*ledger.positions, *(intent.order.symbol for intent in ledger.intents.values())}
    # A universe goes on managing what is held, if it is quoted in the desk's currency.
    kept = {symbol for symbol in busy if assets(symbol)[1] == new.currency} if new.universe else {*new.symbols}
    problems += [f"{symbol} still has a position or an order; close it first" for symbol in sorted(busy - kept)]
    if new.universe and any(":" not in symbol for symbol in busy if new.perpetual):
        problems.append("a universe names perpetuals like BTC/USDT:USDT; close the positions with other names first")
    traded = {asset for symbol in new.symbols for asset in assets(symbol)}
    problems += [
        f"the core holdings have {asset}, which no symbol would price"
        for asset, amount in ledger.core.items()
        if amount > 0 and asset not in traded
    ]
    problems += [
        f"the desk holds {plain(amount)} {asset}, which no symbol would price; take it out with `capital remove` first"
        for asset, amount in ledger.cash.items()
        if amount > 0 and asset in capital_assets(old) - capital_assets(new)
    ]
    problems += [
        f"{position.strategy} still owns the position in {position.symbol}; close it first, or set its mandate inactive"
        for position in ledger.positions.values()
        if position.strategy not in (MANUAL, *new.mandates)
    ]
    if "risk.leverage" in changed and busy:
        problems.append("risk.leverage cannot change while a position is open")
    return problems
