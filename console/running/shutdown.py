"""Ending a long-running command in good order."""

import asyncio
import signal


def stop_request() -> asyncio.Event:
    """Set by Ctrl-C or SIGTERM. A second one ends the process at once."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def request() -> None:
        stop.set()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, request)
    return stop
