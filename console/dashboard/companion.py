"""The dashboard beside `run` or `demo`, in a process of its own so that no page can slow or stop trading."""

import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from console.dashboard.listening import listen, url_of
from console.terminal import note
from steadyhand.errors import UserError

_NICENESS = 5


@contextmanager
def dashboard_beside() -> Iterator[str | None]:
    """Yields its address, or None if there is no dashboard."""
    with ExitStack() as stack:
        try:
            with listen() as listener:
                # -P keeps a user's own console.py, in the working folder, from being taken for this package.
                command = [sys.executable, "-P", "-m", __name__, str(listener.fileno())]
                path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                    env=os.environ | {"PYTHONPATH": path},
                    start_new_session=True,
                )
                stack.enter_context(process)
                stack.callback(process.kill)
                url = url_of(listener)
            note(f"The dashboard is at {url}")
        except (UserError, OSError) as error:
            note(f"Going on without the dashboard: {error}")
            url = None
        yield url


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
