"""Says which symbols a desk trades at present."""

from collections.abc import Sequence

from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings


def traded_symbols(ledger: Ledger, settings: Settings) -> Sequence[str]:
    """Returns the symbols that a cycle decides on, in the order in which they take their turns."""
    return settings.symbols


def why_no_entry(symbol: str, ledger: Ledger, settings: Settings) -> str | None:
    """Returns why the symbol takes no entries, or None if it does."""
    return None if symbol in settings.symbols else f"{symbol} is not among the desk's symbols"
