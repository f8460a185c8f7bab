"""Runs a coroutine to its end from ordinary code, even where an event loop is running, as in a notebook."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from contextlib import ExitStack
from typing import TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[object, None, T]) -> T:
    """Runs `work` on a new loop in the calling thread, while that thread's own loop is set aside.

    Another thread would get neither Ctrl-C nor the signal that ends a hanging strategy. `asyncio.run` would unset the
    thread's loop, and turn Ctrl-C into a cancellation, which a backtest never notices since it never waits.
    """
    with ExitStack() as restore:
        if outer := asyncio._get_running_loop():
            if task := asyncio.current_task():
                asyncio._leave_task(outer, task)
                restore.callback(asyncio._enter_task, outer, task)
            asyncio._set_running_loop(None)
            restore.callback(asyncio._set_running_loop, outer)
            if threading.current_thread() is threading.main_thread():
                restore.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.get_loop().run_until_complete(work)
