"""A time limit for users' code that runs in this process, as it does in a backtest."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable
from math import inf
from time import monotonic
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
    """Interrupts with SIGALRM, which also ends a sleep or a regex. Another thread than the main one has no signals."""

    def __enter__(self) -> Self:
        self._overdue: _OutOfTime | None = None
        self._watchdog = None if threading.current_thread() is threading.main_thread() else _Watchdog()
        if not self._watchdog:
            self._other_timer = signal.setitimer(signal.ITIMER_REAL, 0)
            self._other_handler = signal.signal(signal.SIGALRM, self._interrupt)
        return self

    def __exit__(self, *error: object) -> None:
        if self._watchdog:
            self._watchdog.close()
        else:
            signal.signal(signal.SIGALRM, self._other_handler)
            signal.setitimer(signal.ITIMER_REAL, *self._other_timer)

    def call(self, work: Callable[[], T], seconds: float) -> T:
        """Runs `work`. A timeout or `sys.exit` raises `AgentFailed`, and ordinary exceptions pass as they are."""
        try:
            if self._watchdog:
                return self._watchdog.call(work, seconds)
            try:
                signal.setitimer(signal.ITIMER_REAL, seconds, _REPEAT_SECONDS)
                return work()
            finally:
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


class _Watchdog:
    """Raises `_OutOfTime` in the thread that made it, which takes effect when that thread next runs Python code."""

    def __init__(self) -> None:
        self._target, self._deadline, self._has_fired = ctypes.c_ulong(threading.get_ident()), inf, False
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def call(self, work: Callable[[], T], seconds: float) -> T:
        self._has_fired = False
        try:
            self._deadline = monotonic() + seconds
            return work()
        finally:
            self._deadline = inf
            with self._lock:
                monotonic()  # An interrupt that is on its way arrives at this call, and not in the caller's code.
            if self._has_fired and not isinstance(sys.exception(), _OutOfTime):
                raise _OutOfTime

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._closed.wait(_REPEAT_SECONDS):
            with self._lock:
                if monotonic() > self._deadline:
                    self._has_fired = True
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(self._target, ctypes.py_object(_OutOfTime))


def whole_history_seconds(timeout: float, window_seconds: float, windows: float) -> float:
    """Returns the time limit for a history that is `windows` lookbacks long, given how long one lookback took."""
    return timeout + 10 * window_seconds * windows
