"""Postgres with pgvector, on loopback, behind a password."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from steadyhand.errors import UserError
from workers.services.ports import LOOPBACK
from workers.services.programs import Programs
from workers.services.server import Server, write_private

ROLE = DATABASE = "steadyhand"


class Postgres(Server):
    title = "Postgres"
    variable = "DATABASE_URL"
    programs = Programs("postgres-18", ("postgresql 18.*", "pgvector >=0.8,<1"))
    first_ports = (7432,)

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self.data = self.folder / "data"
        self.password = self.folder / "password"

    def address(self) -> str:
        return f"postgresql://{ROLE}:{self.password.read_text().strip()}@{LOOPBACK}:{self.ports()[0]}/{DATABASE}"

    def _cluster_name(self) -> str:
        """Returns the name in the title of every Postgres process. It follows a moved home and differs for a copy."""
        folder = self.data.stat()
        return f"steadyhand-{folder.st_dev}-{folder.st_ino}"

    def _owns(self, process: psutil.Process) -> bool:
        if process.name() != "postgres" or not self.data.exists():
            return False
        name, words = self._cluster_name(), " ".join(process.cmdline()).split()
        is_named = f"--cluster_name={name}" in words or f"{name}:" in words
        return is_named and process.uids().real == self.data.stat().st_uid

    def _is_main(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return f"--cluster_name={self._cluster_name()}" in process.cmdline()
        return False

    def _is_intact(self) -> bool:
        return self.password.exists()

    def _prepare(self) -> None:
        if not self.data.exists():
            self._create_cluster()
        _set_owner_and_mode(self.data)
        # Nothing is using the data, but Postgres would believe the file if its process id had been reused.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        if not self.password.exists():
            password = secrets.token_hex(24)
            self._execute(self.data, f"ALTER ROLE {ROLE} PASSWORD '{password}'")
            write_private(self.password, password)
        self.password.chmod(0o600)

    def _create_cluster(self) -> None:
        for interrupted in self.folder.glob("draft-*"):
            shutil.rmtree(interrupted, ignore_errors=True)
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=self.folder))
        _set_owner_and_mode(draft)
        self._run("initdb", draft, [f"--username={ROLE}", "--auth=reject", "--encoding=UTF8", "--no-locale"])
        (draft / "pg_hba.conf").write_text(f"host all all {LOOPBACK}/32 scram-sha-256\n")
        self._execute(draft, f"CREATE DATABASE {DATABASE}")
        self.password.unlink(missing_ok=True)
        draft.rename(self.data)

    def _execute(self, data: Path, statement: str) -> None:
        """Runs a statement with no server listening, and keeps its text out of the log even if it fails."""
        quiet = ["--log_min_error_statement=panic", "--log_statement=none", "--log_min_duration_statement=-1"]
        self._run("postgres", data, [*quiet, "--exit_on_error=on", "postgres"], single=f"{statement}\n")

    def _run(self, program: str, data: Path, options: list[str], single: str = "") -> None:
        with self._spawn([program, "--single"] if single else [program], data, options) as child:
            child.communicate(single.encode())
        if child.returncode != 0:
            raise self._failure("could not set up its database")

    def _launch(self, ports: Sequence[int]) -> subprocess.Popen[bytes]:
        options = [f"--cluster_name={self._cluster_name()}", f"--listen_addresses={LOOPBACK}", f"--port={ports[0]}"]
        # A socket's path is limited to about 100 bytes, which a home can exceed.
        child = self._spawn(["postgres"], self.data, [*options, "--unix_socket_directories="])
        assert child.stdin
        child.stdin.close()
        return child

    def _spawn(self, command: list[str], data: Path, options: list[str]) -> subprocess.Popen[bytes]:
        account = _postgres_user()
        # The child enters the folder while it is still root. Through /proc it then reaches its data without passing
        # the folders above, which `nobody` may not enter, so the data can stay in the home.
        location = "/proc/self/cwd" if account else data
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [self.programs.path(command[0]), *command[1:], "-D", location, *options],
                cwd=data,
                env=self._environment(),
                user=account.pw_uid if account else None,
                group=account.pw_gid if account else None,
                extra_groups=[] if account else None,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _finish_starting(self, pid: int, ports: Sequence[int]) -> bool:
        # The eighth line of this file is the server's state; pg_ctl waits on it too.
        with suppress(FileNotFoundError):
            lines = (self.data / "postmaster.pid").read_bytes().splitlines()
            return len(lines) >= 8 and lines[7].strip() == b"ready"
        return False


def _postgres_user() -> pwd.struct_passwd | None:
    """Returns the user that Postgres runs as, if not the present one: it refuses to run as root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("nobody")
    except KeyError:
        raise UserError("Postgres cannot run as root, and there is no user `nobody`. Run as another user.") from None


def _set_owner_and_mode(data: Path) -> None:
    """Gives the folder the owner and the mode that Postgres insists on. A copied home has lost them."""
    data.chmod(0o700)
    account = _postgres_user()
    if account and data.stat().st_uid != account.pw_uid:
        for path in (*data.rglob("*"), data):
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
