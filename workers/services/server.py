"""Finding, starting and stopping a server that runs detached from this process."""

import os
import signal
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import psutil

from steadyhand.errors import UserError
from workers.services.ports import choose_ports, is_free
from workers.services.programs import Programs

START_SECONDS = 120
STOP_SECONDS = 30
ATTEMPTS = 4


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def write_private(path: Path, text: str) -> None:
    """Writes a file that only its owner can read, and that is either whole or absent."""
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class Server(ABC):
    """A local server. It is recognised by its data, never by a stored process id, which may have been reused."""

    title: ClassVar[str]
    variable: ClassVar[str]
    """The environment variable that points to the user's own server."""
    programs: ClassVar[Programs]
    first_ports: ClassVar[tuple[int, ...]]

    def __init__(self, home: Path) -> None:
        self.home = home.resolve()
        self.folder = self.home / "services" / self.title.lower()
        self.log = self.folder / "server.log"
        self._ports = self.folder / "ports"
        self._ready = self.folder / "ready"

    @abstractmethod
    def address(self) -> str: ...

    @abstractmethod
    def _owns(self, process: psutil.Process) -> bool:
        """Whether this is the server or one of its children."""

    @abstractmethod
    def _is_intact(self) -> bool:
        """Whether the files that a running server needs are still there."""

    @abstractmethod
    def _prepare(self) -> None:
        """Makes the data fit to start on. No process is using it."""

    @abstractmethod
    def _launch(self, ports: Sequence[int]) -> subprocess.Popen[bytes]: ...

    @abstractmethod
    def _finish_starting(self, pid: int, ports: Sequence[int]) -> bool:
        """Whether the launched process, and not another on its ports, can be used. It is polled until then."""

    def ports(self) -> list[int]:
        with suppress(FileNotFoundError, ValueError):
            ports = [int(word) for word in self._ports.read_text().split()]
            if len(set(ports)) == len(ports) == len(self.first_ports) and all(0 < port < 65536 for port in ports):
                return ports
        return list(self.first_ports)

    def save_ports(self, ports: Sequence[int]) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(self._ports, " ".join(map(str, ports)) + "\n")

    def process(self) -> psutil.Process | None:
        return next((process for process in self._processes() if self._is_main(process)), None)

    def is_ready(self) -> bool:
        return self._ready.exists() and self._ports.exists() and self._is_intact() and self.process() is not None

    def start(self, note: Callable[[str], None]) -> None:
        self.programs.install(note)
        note(f"Starting {self.title}")
        self.stop()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        wanted = self.ports()
        if self._ports.exists():
            # A killed server holds its ports for a moment, and running workers know only those.
            wait_until(lambda: all(map(is_free, wanted)), 2)
        # Another program can take a port, one of Temporal's internal ones too, between the check and the bind.
        for _ in range(ATTEMPTS):
            ports = choose_ports(wanted)
            if self._start_on(ports):
                for old, new in zip(wanted, ports, strict=True):
                    if old != new:
                        note(f"Port {old} is taken, so {self.title} uses {new}")
                self.save_ports(ports)
                self._ready.touch()
                return
        raise self._failure("stopped while starting")

    def stop(self) -> bool:
        """Stops the server and any children that outlived it, and returns whether it was running."""
        self._ready.unlink(missing_ok=True)
        main = self.process()
        if main:
            # Postgres answers SIGTERM by waiting for its clients; SIGINT stops both servers cleanly.
            _signal([main], signal.SIGINT)
        _signal(self._processes(), signal.SIGKILL)
        return main is not None

    def _start_on(self, ports: Sequence[int]) -> bool:
        if self.log.exists():
            self.log.replace(self.folder / "previous.log")
        self._prepare()
        child = self._launch(ports)
        # Collects the exit status, so that a long-lived caller is left with no zombie.
        threading.Thread(target=child.wait, daemon=True).start()
        if not wait_until(
            lambda: child.returncode is not None or self._finish_starting(child.pid, ports), START_SECONDS
        ):
            self.stop()
            raise self._failure(f"was not ready after {START_SECONDS} seconds")
        return child.returncode is None

    def _is_main(self, process: psutil.Process) -> bool:
        return True

    def _processes(self) -> list[psutil.Process]:
        """Returns the server's processes, oldest first."""
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if self._owns(process):
                    found.append((process.create_time(), pid, process))
        return [process for _, _, process in sorted(found)]

    def _environment(self) -> dict[str, str]:
        # Exchange keys stay out of the servers, and the user's PG* and TEMPORAL_* settings cannot redirect them.
        return {"PATH": os.defpath, "HOME": str(self.folder), "LC_ALL": "C", "TZ": "UTC"}

    def _failure(self, what: str) -> UserError:
        last_lines = "\n".join(self.log.read_text(errors="replace").strip().splitlines()[-6:])
        return UserError(f"{self.title} {what}. The end of {self.log}:\n{last_lines}")


def _signal(processes: Sequence[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    wait_until(lambda: all(map(_has_ended, processes)), STOP_SECONDS)


def _has_ended(process: psutil.Process) -> bool:
    try:
        # In a container whose first process collects no orphans, an ended server stays a zombie.
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
