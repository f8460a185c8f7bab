"""An agent's own code runs on a thread that can be given up, so one that raises or hangs costs only its own answer."""

import asyncio
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass
from typing import TypeVar

from temporalio.exceptions import ApplicationError

from activities.messages import AGENT_TIMEOUT
from steadyhand.errors import agent_failure

T = TypeVar("T")

_MOST_STUCK = 3
"""Threads of one agent that are blocked for good. With this many, it fails without being run."""
_stuck: dict[str, list[threading.Thread]] = {}


class _GivenUp(BaseException):
    pass


@dataclass(frozen=True, slots=True)
class Isolated:
    key: str
    seconds: float

    async def __call__(self, work: Callable[[], T]) -> T:
        stuck = [thread for thread in _stuck.pop(self.key, []) if thread.is_alive()]
        if stuck:
            _stuck[self.key] = stuck
        if len(stuck) >= _MOST_STUCK:
            raise ApplicationError("its earlier runs have still not returned", type=AGENT_TIMEOUT, non_retryable=True)
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()
        # A daemon, unlike a pool's thread, cannot keep the worker from exiting.
        thread = threading.Thread(target=copy_context().run, args=(_run, work, result), daemon=True)
        thread.start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(result), self.seconds)
        except TimeoutError:
            message = f"no answer within {self.seconds:g} s"
            raise ApplicationError(message, type=AGENT_TIMEOUT, non_retryable=True) from None
        finally:
            if not result.done() and thread.ident:
                # Ends a busy loop at once, and a blocking call when it returns.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(_GivenUp))
                _stuck.setdefault(self.key, []).append(thread)


def _run(work: Callable[[], T], result: "Future[T]") -> None:
    try:
        try:
            result.set_result(work())
        except (Exception, SystemExit) as error:
            failure = ApplicationError(agent_failure(error)[:500], type="AgentError", non_retryable=True)
            result.set_exception(failure.with_traceback(error.__traceback__))
    except _GivenUp:
        pass
