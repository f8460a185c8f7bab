"""The commands of the chat. None of them opens a position."""

from collections.abc import Awaitable, Callable
from typing import Literal

from console.telegram import controls, reports
from console.telegram.equity_picture import equity
from console.telegram.replies import Reply
from steadyhand.model.records import record


@record
class Command:
    action: Callable[..., Awaitable[Reply]]
    """It is given a `DeskClient`, and a `symbol` if the user names one."""
    summary: str
    several_desks: Literal["all", "ask or all", "ask"]
    """Which desk it acts on when the user has several and names none."""
    takes_symbol: bool = False


COMMANDS = {
    "status": Command(reports.status, "The desk's state, and whether it may open a position", "all"),
    "positions": Command(reports.positions, "The open positions and their stops", "all"),
    "profit": Command(reports.profit, "Profit and return", "all"),
    "explain": Command(reports.explain, "The last decision, or one symbol's part of it", "ask", takes_symbol=True),
    "equity": Command(equity, "A picture of equity against buy and hold", "ask or all"),
    "pause": Command(controls.pause, "Open nothing new", "ask or all"),
    "resume": Command(controls.resume, "End a pause", "ask"),
    "halt": Command(controls.halt, "Cancel entries, and open nothing until a reset", "ask or all"),
    "flatten": Command(controls.ask_to_flatten, "Halt and close every position; asks first", "ask or all"),
    "close": Command(controls.ask_to_close, "Close one position; asks first", "ask", takes_symbol=True),
    "reset": Command(controls.ask_to_reset, "Lift a halt; asks first", "ask"),
}
HELP = "\n".join(
    [
        *(f"/{name}: {command.summary}" for name, command in COMMANDS.items()),
        "",
        "A desk's name may follow a command, and then a symbol, as in “/close main BTC”. No command opens a position.",
    ]
)
