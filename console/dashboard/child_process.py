"""Runs the dashboard of `run` or `demo` in a child process, so that no page can slow or stop trading."""

import os
import select
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from console.dashboard.listener import listen, url_of
from console.running.child_process import child_process, exit_with_parent
from console.terminal import note
from steadyhand.errors import UserError

_NICENESS = 5


@contextmanager
def dashboard_process() -> Iterator[str | None]:
    """Runs the dashboard during the block. Yields its URL, or None if it cannot listen."""
    try:
        listener = listen()
    except UserError as error:
        note(f"Going on without the dashboard: {error}")
        listener = None
    if listener is None:
        yield None
        return
    with listener:
        note(f"The dashboard is at {url_of(listener)}")
        # This process keeps the socket, so a request waits for a restart of the child.
        with child_process("The dashboard", __name__, [str(listener.fileno())], [listener.fileno()]):
            yield url_of(listener)


def _main(listener: socket.socket) -> None:
    exit_with_parent()
    # Until somebody visits, the web server and its libraries take no time or memory.
    select.select([listener], [], [])
    os.nice(_NICENESS)
    from console.dashboard.app import serve

    serve(listener)


if __name__ == "__main__":
    _main(socket.socket(fileno=int(sys.argv[1])))
