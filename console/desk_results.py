"""What `DeskClient` returns and raises for the operator's commands."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from steadyhand.errors import UserError
from steadyhand.model.intent import Intent
from steadyhand.portfolio.ledger import Ledger
from steadyhand.risk.controls import Switch
from steadyhand.risk.obstacles import Obstacle
from steadyhand.store.desks import StoredDesk


class RequestRefused(UserError):
    """The desk received a request and rejected it."""


class Repeated(RequestRefused):
    """The desk has had a request with this id before."""


class Unconfirmed(UserError):
    """A request was sent, and it is not known what became of it."""


class NotDelivered(UserError):
    """Neither Postgres nor Temporal took a command."""

    def __init__(self, desk: str, command: Switch, problems: str) -> None:
        super().__init__(f"the {command} was not delivered to the desk {desk}: {problems}")
        self.problems = problems


@dataclass(frozen=True, slots=True)
class CommandResult:
    """What became of a pause, resume, halt or flatten. It holds if it was stored or signalled."""

    desk: str
    command: Switch
    stored: bool
    signalled: bool = False
    problems: str = ""
    paused: bool | None = None
    """This and the next fields are the desk's state afterwards, or None if it was not read from Postgres."""
    halted: bool | None = None
    open_symbols: list[str] | None = None
    resting_entries: list[str] | None = None
    """The symbols with an entry order that has not ended."""
    repeated: bool = False
    """Whether a request with the same id came before, so that this one changed nothing."""
    worker_answers: bool | None = None
    """Only a flatten that has positions to close asks for this."""
    obstacles: tuple[Obstacle, ...] = ()
    """What still stops entries after a resume."""


@dataclass(frozen=True, slots=True)
class OrderResult:
    desk: str
    intent: Intent
    detail: str | None
    succeeded: bool
    """Whether an entry got a fill and its saga ended well, or a close left no position."""


@dataclass(frozen=True, slots=True)
class StopResult:
    """What became of a move of a position's stop."""

    desk: str
    symbol: str
    moved: bool
    detail: str | None
    stop: Decimal | None
    """The position's stop afterwards, or None if the position has closed."""
    resting: Decimal | None
    """The trigger of the stop order that rests at the venue, if one does."""

    @property
    def succeeded(self) -> bool:
        return self.moved and self.stop is not None and self.resting == self.stop


@dataclass(frozen=True, slots=True)
class ResetResult:
    desk: str
    agent: str | None
    was_halted: bool
    obstacles: tuple[Obstacle, ...]
    """What stops entries afterwards, if that could be read."""


@dataclass(frozen=True, slots=True)
class PresentHalt:
    id: str
    """Given to `DeskClient.reset`, it makes sure that no later halt is lifted."""
    by: str
    since: datetime


@dataclass(frozen=True, slots=True)
class RetireResult:
    desk: StoredDesk
    ledger: Ledger
    repeated: bool
    """Whether the desk was retired before."""
    problem: str | None
    """Why its workflow could not be ended, if it could not."""
