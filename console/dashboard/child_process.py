"""Runs the dashboard of `run` or `demo` in a child process, so that no page can slow or stop trading."""

import logging
import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from console.dashboard.listener import listen, url_of
from console.terminal import note
from steadyhand.errors import UserError

_NICENESS = 5
_POLL_SECONDS = 1
_MAX_BACKOFF_SECONDS = 60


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
        stopping = threading.Event()
        supervisor = threading.Thread(target=_keep_running, args=(listener, stopping), daemon=True)
        supervisor.start()
        try:
            yield url_of(listener)
        finally:
            stopping.set()
            supervisor.join()


def _keep_running(listener: socket.socket, stopping: threading.Event) -> None:
    """Restarts the child when it dies. This process keeps the socket, so a request waits for the restart."""
    backoff = 1
    while True:
        try:
            with _start(listener) as process:
                while process.poll() is None:
                    if stopping.wait(_POLL_SECONDS):
                        process.kill()
                        return
            cause = f"ended with status {process.returncode}"
        except OSError as error:
            cause = f"did not start ({error})"
        note(f"The dashboard {cause}. It starts again in {backoff} s, and the desk goes on.", logging.WARNING)
        if stopping.wait(backoff):
            return
        backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)


def _start(listener: socket.socket) -> subprocess.Popen[bytes]:
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        # -P keeps a user's own console.py, in the working folder, from being taken for this package.
        [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
        env=os.environ | {"PYTHONPATH": path},
        start_new_session=True,
    )


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _main(listener: socket.socket) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Until somebody visits, the web server and its libraries take no time or memory.
    select.select([listener], [], [])
    os.nice(_NICENESS)
    from console.dashboard.app import serve

    serve(listener)


if __name__ == "__main__":
    _main(socket.socket(fileno=int(sys.argv[1])))
