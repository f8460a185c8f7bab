"""Keeps a part of `run` going in a child process, so that it can neither slow nor stop trading."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from console.terminal import note

_POLL_SECONDS = 1
_MAX_BACKOFF_SECONDS = 60


@contextmanager
def child_process(title: str, module: str, arguments: Sequence[str], pass_fds: Sequence[int] = ()) -> Iterator[None]:
    """Runs the module during the block, and starts it again whenever it ends."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    start = partial(
        subprocess.Popen,
        # -P keeps a user's own console.py, in the working folder, from being taken for this package.
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        pass_fds=pass_fds,
        env=os.environ | {"PYTHONPATH": path},
        start_new_session=True,
    )
    stopping = threading.Event()

    def keep_running() -> None:
        backoff = 1
        while True:
            try:
                with start() as process:
                    while process.poll() is None:
                        if stopping.wait(_POLL_SECONDS):
                            process.kill()
                            return
                cause = f"ended with status {process.returncode}"
            except OSError as error:
                cause = f"did not start ({error})"
            note(f"{title} {cause}. It starts again in {backoff} s, and the desk goes on.", logging.WARNING)
            if stopping.wait(backoff):
                return
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)

    supervisor = threading.Thread(target=keep_running, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def exit_with_parent() -> None:
    """Makes the child end when its parent does, even one that is killed."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
