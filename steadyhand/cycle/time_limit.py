"""A time limit for users' code that runs in this process, as it does in a backtest."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import NoReturn, Self, TypeVar

from steadyhand.cycle.log import AgentFailed
from steadyhand.errors import agent_failure

T = TypeVar("T")
_REPEAT_SECONDS = 0.05
"""The interrupt comes again this often, in case the user's code has caught it."""


class _OutOfTime(BaseException):
    """It is no `Exception`, so that the user's own `except Exception` lets it through."""


class TimeLimit:
    """Interrupts with SIGALRM, which also ends a sleep or a regex. Python has signals only on the main thread."""

    def __enter__(self) -> Self:
        self._overdue: _OutOfTime | None = None
        self._has_signals = threading.current_thread() is threading.main_thread()
        if self._has_signals:
            self._other_timer = signal.setitimer(signal.ITIMER_REAL, 0)
            self._other_handler = signal.signal(signal.SIGALRM, self._interrupt)
        return self

    def __exit__(self, *error: object) -> None:
        if self._has_signals:
            signal.signal(signal.SIGALRM, self._other_handler)
            signal.setitimer(signal.ITIMER_REAL, *self._other_timer)

    def call(self, work: Callable[[], T], seconds: float) -> T:
        """Runs `work`. A timeout or `sys.exit` raises `AgentFailed`, and ordinary exceptions pass as they are."""
        try:
            try:
                if self._has_signals:
                    signal.setitimer(signal.ITIMER_REAL, seconds, _REPEAT_SECONDS)
                return work()
            finally:
                if self._has_signals:
                    signal.setitimer(signal.ITIMER_REAL, 0)
                if self._overdue:  # The user's code may have caught it, and then returned or raised something else.
                    raise self._overdue
        except _OutOfTime as error:
            self._overdue, place = None, agent_failure(error).partition(": ")[2]
            raise AgentFailed(f"no answer within {seconds:.3g} s{place}", timed_out=True) from None
        except (Exception, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise AgentFailed(agent_failure(error)) from None

    def _interrupt(self, number: int, frame: FrameType | None) -> NoReturn:
        self._overdue = _OutOfTime()
        raise self._overdue


def whole_history_seconds(timeout: float, window_seconds: float, windows: float) -> float:
    """Returns the time limit for a history that is `windows` lookbacks long, given how long one lookback took."""
    return timeout + 10 * window_seconds * windows
