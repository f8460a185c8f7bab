"""Temporal's development server on a SQLite file, with its Web UI."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

from workers.services.ports import LOOPBACK
from workers.services.programs import Programs
from workers.services.server import Server

DATABASE = "temporal.db"
RETENTION = f"{30 * 24}h"
SEARCH_ATTRIBUTES = ("Desk", "Outcome")

# At the default polling rates every step of a workflow waits for the server, and short timers fire up to 1 s late.
SPEED = (
    "history.transferProcessorMaxPollRPS=1000",
    "history.timerProcessorMaxPollRPS=1000",
    "history.visibilityProcessorMaxPollRPS=1000",
    'history.timerProcessorMaxTimeShift="10ms"',
)


class Temporal(Server):
    title = "Temporal"
    variable = "TEMPORAL_ADDRESS"
    programs = Programs("temporal-1", ("temporalio-cli >=1.7,<2",))
    first_ports = (7233, 8233)

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self.cli = self.programs.path("temporal")
        self.database = self.folder / DATABASE
        # Temporal writes its schema only into a missing file, so a half-written one would never open again.
        self._unfinished = self.folder / "unfinished"

    def address(self) -> str:
        return f"{LOOPBACK}:{self.ports()[0]}"

    def ui_url(self) -> str:
        return f"http://{LOOPBACK}:{self.ports()[1]}"

    def _owns(self, process: psutil.Process) -> bool:
        return (
            process.cmdline()[1:3] == ["server", "start-dev"]
            and process.uids().real == os.geteuid()
            and process.cwd() == str(self.folder)
        )

    def _is_intact(self) -> bool:
        return self.database.exists()

    def _prepare(self) -> None:
        if self._unfinished.exists() or not self.database.exists():
            self._unfinished.touch()
            for suffix in ("", "-wal", "-shm", "-journal"):
                (self.folder / f"{DATABASE}{suffix}").unlink(missing_ok=True)

    def _launch(self, ports: Sequence[int]) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [
                    *(self.cli, "server", "start-dev"),
                    *(f"--ip={LOOPBACK}", f"--port={ports[0]}", f"--ui-port={ports[1]}"),
                    # Relative, because the name becomes part of a URL, where a home's `?` or `#` would cut it short.
                    f"--db-filename={DATABASE}",
                    "--sqlite-pragma=journal_mode=WAL",
                    *(f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES),
                    *(f"--dynamic-config-value={setting}" for setting in SPEED),
                ],
                cwd=self.folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _finish_starting(self, pid: int, ports: Sequence[int]) -> bool:
        try:
            sockets = psutil.Process(pid).net_connections("tcp")
        except psutil.Error:
            return False
        if not {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}.issuperset(ports):
            return False
        command = [str(self.cli), "operator", "namespace", "update", "--namespace=default", f"--retention={RETENTION}"]
        command += [f"--address={LOOPBACK}:{ports[0]}", "--command-timeout=10s"]
        with self.log.open("ab") as log:
            update = subprocess.run(
                command, env=self._environment(), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log
            )
        if update.returncode != 0:
            return False
        self._unfinished.unlink(missing_ok=True)
        return True
