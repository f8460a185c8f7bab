"""Errors, grouped by what the caller should do next."""

import sys
from dataclasses import FrozenInstanceError
from pathlib import Path
from traceback import walk_tb

_NOT_THE_USERS = {"steadyhand", "activities", *sys.stdlib_module_names}


class UserError(Exception):
    """The user has to change something. The message names the cause; the command line prints it and exits."""


class DeskRetired(UserError):
    """A retired desk was asked to run. The command exits 3, which tells a service manager not to try again."""


class Unavailable(Exception):
    """An outside service gave no usable answer. A read can be repeated; a write may or may not have happened."""


class Unlisted(UserError, Unavailable):
    """The exchange has no such market: a mistake in a new config, and one symbol's outage to a desk that runs."""


class WrongAccount(Unavailable):
    """The key opens another account than the ledger's, so nothing may be done with it."""


class Refused(Exception):
    """The venue said no, so the request certainly had no effect."""

    def __init__(self, reason: str, *, transient: bool = False) -> None:
        super().__init__(reason)
        self.transient = transient
        """Whether the same request may pass in a moment, as after a rate limit, a stale timestamp or a used nonce."""


class Delisted(Refused):
    """The venue does not have the market, so no order rests there and none can be read."""


class TimestampRefused(Refused):
    """The venue did not accept the request's timestamp, deadline or nonce."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, transient=True)


class Throttled(Refused):
    """A rate limit or a ban turned the request away, which says nothing about the order itself."""

    def __init__(self, reason: str, seconds: float) -> None:
        super().__init__(reason, transient=True)
        self.seconds = seconds


def agent_failure(error: BaseException) -> str:
    """Describes an agent's exception, with the line in the user's own file, since no traceback is shown."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
    ]
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, FrozenInstanceError):
        text += "; what a strategy is given cannot be changed, so work on a copy, such as `candles.frame()`"
    if not lines:
        return text
    file = lines[0][0]
    return f"{text} ({Path(file).name}, line {dict(lines)[file]})"
