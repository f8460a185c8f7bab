"""The dashboard beside `run` or `demo`, in a process of its own so that no page can slow or stop trading."""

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

from console.dashboard.listening import listen, url_of
from console.terminal import note
from steadyhand.errors import UserError

_NICENESS = 5
_LOOK_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60


@contextmanager
def dashboard_beside() -> Iterator[str | None]:
    """Yields its address, or None if there is no dashboard."""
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
        ending = threading.Event()
        keeper = threading.Thread(target=_keep_up, args=(listener, ending), daemon=True)
        keeper.start()
        try:
            yield url_of(listener)
        finally:
            ending.set()
            keeper.join()


def _keep_up(listener: socket.socket, ending: threading.Event) -> None:
    """The socket stays open in this process, so the address holds and a visitor waits for the next start."""
    pause = 1
    while True:
        try:
            with _start(listener) as process:
                while process.poll() is None:
                    if ending.wait(_LOOK_SECONDS):
                        process.kill()
                        return
            cause = f"ended with status {process.returncode}"
        except OSError as error:
            cause = f"did not start ({error})"
        note(f"The dashboard {cause}. It starts again in {pause} s, and the desk goes on.", logging.WARNING)
        if ending.wait(pause):
            return
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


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


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _main(listener: socket.socket) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    # Until somebody visits, the web server and its libraries take no time or memory.
    select.select([listener], [], [])
    os.nice(_NICENESS)
    from console.dashboard.app import serve

    serve(listener)


if __name__ == "__main__":
    _main(socket.socket(fileno=int(sys.argv[1])))
