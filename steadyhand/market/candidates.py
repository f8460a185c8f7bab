"""Downloads every pair that a universe could have chosen, and goes on past those that fail."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from steadyhand.errors import Unavailable, UserError
from steadyhand.market.exchange import ExchangeMarket
from steadyhand.market.selection import is_candidate
from steadyhand.settings.universe import Universe

_FAILURES_IN_A_ROW = 10
"""When this many pairs that still trade have failed in a row, the exchange or the folder is at fault."""
_FAILURES_NAMED = 10


@dataclass(slots=True)
class Tally:
    """What became of each pair of a download."""

    source: str
    trading: list[str] = field(default_factory=list)
    delisted: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    untried: int = 0

    def summary(self) -> str:
        saved = len(self.trading) + len(self.delisted)
        text = f"{saved} pairs have bars in the folder"
        text += f", and {len(self.empty)} have none in that span." if self.empty else "."
        if not saved:
            return text
        if self.delisted:
            return (
                f"{text} {len(self.delisted)} of the {saved} no longer trade. A pair that {self.source} has dropped "
                "from its list of markets is still missing."
            )
        return (
            f"{text} They are survivors only: {self.source} gave no bars of a pair that has been delisted. A backtest "
            "on them never holds a coin that died, so it flatters a strategy that buys. "
            "`steadyhand data import` adds files of delisted pairs."
        )

    def failure(self) -> str | None:
        if not self.failed:
            return None
        lines = [f"{symbol}: {error}" for symbol, error in list(self.failed.items())[:_FAILURES_NAMED]]
        untried = f", so {self.untried} more were not tried" if self.untried else ""
        count = "1 pair" if len(self.failed) == 1 else f"{len(self.failed)} pairs"
        return "\n".join([f"{count} failed{untried}. The same command fetches what is missing.", *lines])


async def listed_candidates(market: ExchangeMarket, universe: Universe) -> dict[str, bool]:
    """Returns the exchange's pairs that the universe may choose, and whether each still trades.

    Binance keeps delisted pairs in its list, and serves their candles.
    """
    listed = await market.listed(universe.quote)
    if not (pairs := {symbol: listed[symbol] for symbol in sorted(listed) if is_candidate(symbol, universe)}):
        raise UserError(f"{market.source} has no pairs of coins in {universe.quote}.")
    return pairs


async def download_each(
    source: str, pairs: Mapping[str, bool], fetch: Callable[[str], Awaitable[bool]], warn: Callable[[str], None]
) -> Tally:
    """Fetches the pairs in turn. `fetch` returns whether the folder then has bars of the pair."""
    tally, in_a_row = Tally(source), 0
    for done, (symbol, trading) in enumerate(pairs.items(), 1):
        try:
            has_bars = await fetch(symbol)
        except (Unavailable, UserError) as error:
            tally.failed[symbol] = str(error)
            warn(f"{symbol} failed: {error}")
            in_a_row += trading
            if in_a_row == _FAILURES_IN_A_ROW:
                tally.untried = len(pairs) - done
                break
        else:
            in_a_row = 0
            (tally.empty if not has_bars else tally.trading if trading else tally.delisted).append(symbol)
    return tally
