"""Keeping the local services up, in the foreground, for a service manager."""

import os
import signal
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from workers import services

_CHECK_SECONDS = 3


def supervise(home: Path, note: Callable[[str], None]) -> None:
    """Restarts whichever server has died, and returns on SIGTERM or Ctrl-C."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    services.up(home, note)
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1", f"\0{address[1:]}" if address.startswith("@") else address)
    while not stop.wait(_CHECK_SECONDS):
        services.up(home, note)
