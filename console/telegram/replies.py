"""What the bot answers, before it is made into Telegram's messages."""

from collections.abc import Awaitable, Callable, Iterator

from rich.console import ConsoleRenderable, RenderHook
from rich.table import Table

from console.desk_client import DeskClient
from console.terminal import stdout
from steadyhand.model.records import record

Action = Callable[[DeskClient], Awaitable["Reply"]]


@record
class Choice:
    """A button, and what a press of it does to each of these desks."""

    label: str
    desks: tuple[str, ...]
    action: Action


@record
class Reply:
    text: str = ""
    view: str = ""
    """What one of the command line's views printed. It may quote a model or a feed, so nothing in it can be tapped."""
    picture: bytes | None = None
    choices: tuple[Choice, ...] = ()


def printed(show: Callable[[], None]) -> str:
    """Returns what a view prints, with a paragraph for each row of a table, since a phone has no room for columns."""
    lines: list[str] = []

    class Collector(RenderHook):
        def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
            for each in renderables:
                lines.extend(_rows(each) if isinstance(each, Table) else [str(each)])
            return []

    stdout().push_render_hook(Collector())
    try:
        show()
    finally:
        stdout().pop_render_hook()
    return "\n".join(lines).strip()


def _rows(table: Table) -> Iterator[str]:
    for first, *others in zip(*(column.cells for column in table.columns), strict=True):
        yield f"\n{first}"
        yield from (
            f"  {column.header}: {cell}" for column, cell in zip(table.columns[1:], others, strict=True) if cell
        )
    yield ""
